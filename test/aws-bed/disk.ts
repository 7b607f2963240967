import { execFileSync } from 'node:child_process';
import { closeSync, openSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import path from 'node:path';

const MIB = 2 ** 20;

/** A loop device over a sparse file. The kernel frees it once this process and every mount have let go. */
export class Disk {
  readonly device: string;
  /** `major:minor`. */
  readonly number: string;
  readonly #held: number;

  constructor(
    readonly file: string,
    sizeMib: number,
  ) {
    writeFileSync(file, '');
    truncateSync(file, sizeMib * MIB);
    this.device = execFileSync('losetup', ['--find', '--show', file], { encoding: 'utf8' }).trim();
    this.#held = openSync(this.device, 'r');
    execFileSync('losetup', ['--detach', this.device]);
    this.number = readFileSync(`/sys/block/${path.basename(this.device)}/dev`, 'utf8').trim();
  }

  /** Runs a program, such as mkfs, with the device as its last argument. */
  apply(program: string, ...args: string[]): string {
    return execFileSync(program, [...args, this.device], { encoding: 'utf8', stdio: 'pipe' });
  }

  resize(sizeMib: number): void {
    truncateSync(this.file, sizeMib * MIB);
    this.apply('losetup', '--set-capacity');
  }

  digest(): string {
    return this.apply('cksum');
  }

  close(): void {
    closeSync(this.#held);
  }
}
