import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import semver from 'semver';
import { specProblem } from '../../src/cluster/spec.js';
import { Binaries } from '../../src/etcd/binaries.js';
import { ETCD_BIN_DIR, partPath } from '../../test/parts/programs.js';
import type { TestHost } from './host.js';

/** Makes one `--etcd-bin-dir` of several, and gives the versions in it that a spec may name, oldest first. */
export async function gatherEtcds(folders: string[], into: string): Promise<string[]> {
  const found = new Map<string, string>();
  for (const folder of folders)
    for (const version of await new Binaries({ binDir: folder, path: '' }).versions())
      if (!specProblem({ memberCount: 1, etcdVersion: version })) found.set(version, folder);
  for (const [version, folder] of found)
    symlinkSync(path.join(folder, `etcd-v${version}`), path.join(into, `etcd-v${version}`));
  return semver.sort([...found.keys()]);
}

/** An `--etcd-bin-dir` of one host's own, from its next start on, whose versions a story can change. */
export class EtcdFolder {
  readonly #dir: string;

  constructor(host: TestHost, versions: string[]) {
    this.#dir = path.join(host.cluster.dir, `bin-${host.name}`);
    mkdirSync(this.#dir);
    for (const version of versions) this.install(version);
    host.flags.push(`--etcd-bin-dir=${this.#dir}`);
  }

  install(version: string, { actually = version } = {}): void {
    this.remove(version);
    symlinkSync(path.join(ETCD_BIN_DIR, `etcd-v${actually}`), this.#folder(version));
  }

  /** It gives its version as the real one does, and exits whenever it is started as a server. */
  installFailing(version: string): void {
    this.remove(version);
    mkdirSync(this.#folder(version));
    const real = partPath(`etcd ${version}`, 'etcd');
    const script = `#!/bin/sh\n[ "$1" = --version ] && exec '${real}' --version\necho 'panic: out of luck' >&2\nexit 2\n`;
    writeFileSync(path.join(this.#folder(version), 'etcd'), script, { mode: 0o755 });
  }

  remove(version: string): void {
    rmSync(this.#folder(version), { recursive: true, force: true });
  }

  #folder(version: string): string {
    return path.join(this.#dir, `etcd-v${version}`);
  }
}
