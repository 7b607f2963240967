import { execFile } from 'node:child_process';
import path from 'node:path';
import { hasCode, ManagerError } from '../runtime/errors.js';

export interface CommandResult {
  status: number;
  stdout: string;
  stderr: string;
}

/** Generous, because it also bounds a file system check. */
const COMMAND_LIMIT_MS = 30 * 60_000;
const SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** The machine's files and programs, reached directly or, from a container, through `/rootfs`. */
export class HostSystem {
  readonly #root: string;

  constructor(
    readonly containerized: boolean,
    private readonly searchPath?: string,
  ) {
    this.#root = containerized ? '/rootfs' : '/';
  }

  /** Where this process sees one of the host's paths. */
  path(...hostPath: string[]): string {
    return path.join(this.#root, ...hostPath);
  }

  /** This process's own view, which in a container differs from the host's. */
  own(): HostSystem {
    return new HostSystem(false, this.searchPath);
  }

  /** The program's output. Any exit status but 0 throws. */
  async run(program: string, ...args: string[]): Promise<string> {
    const outcome = await this.attempt(program, ...args);
    if (outcome.status === 0) return outcome.stdout;
    throw new ManagerError('failed', `${[program, ...args].join(' ')} failed: ${complaint(outcome)}`);
  }

  /** It takes no signal: a format or a repair that has begun is safer finished than stopped. */
  attempt(program: string, ...args: string[]): Promise<CommandResult> {
    const [file, argv] = this.containerized
      ? ['nsenter', [`--mount=${this.path('/proc/1/ns/mnt')}`, '--', program, ...args]]
      : [program, args];
    const env = { PATH: [this.searchPath, SYSTEM_PATH].filter(Boolean).join(':'), LC_ALL: 'C' };
    return new Promise((resolve, reject) => {
      const child = execFile(file, argv, { env, timeout: COMMAND_LIMIT_MS }, (cause, stdout, stderr) => {
        const status = cause ? cause.code : 0;
        if (typeof status === 'number') return resolve({ status, stdout, stderr });
        const why = hasCode(cause, 'ENOENT')
          ? 'is not installed'
          : `did not finish (${cause?.signal ?? status})`;
        reject(new ManagerError('failed', `${file} ${why}`, { cause }));
      });
      child.stdin?.end();
    });
  }
}

/** What a program said, on one line. */
export function complaint({ status, stdout, stderr }: CommandResult): string {
  return `${stderr} ${stdout}`.replace(/\s+/g, ' ').trim().slice(0, 400) || `exit status ${status}`;
}
