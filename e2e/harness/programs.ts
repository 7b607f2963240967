import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';

/** The stories run the built programs, as users do. */
export const DAEMON = fileURLToPath(new URL('../../dist/etcd-manager.js', import.meta.url));
export const CTL = fileURLToPath(new URL('../../dist/etcd-manager-ctl.js', import.meta.url));

/** Nothing that a story starts inherits credentials, proxies or a way to real instance metadata. */
export const CLEAN_ENV = { PATH: process.env.PATH, AWS_EC2_METADATA_DISABLED: 'true', NO_COLOR: '1' };

export interface Ran {
  code: number;
  stdout: string;
  stderr: string;
}

/** Runs a program to its end. A non-zero exit is a result, not an error. */
export function run(program: string, args: string[], { env = {}, timeoutMs = 150_000 } = {}): Promise<Ran> {
  return new Promise((resolve, reject) => {
    const options = { env: { ...CLEAN_ENV, ...env }, timeout: timeoutMs, maxBuffer: 64 << 20 };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (error && typeof error.code !== 'number')
        reject(new Error(`${error.message}\n${stdout}`, { cause: error }));
      else resolve({ code: Number(error?.code ?? 0), stdout, stderr });
    });
    child.stdin.end();
  });
}
