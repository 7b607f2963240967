import { execFile, type ExecFileOptions } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { messageOf } from '../src/runtime/errors.js';

export const CHECKOUT = fileURLToPath(new URL('..', import.meta.url));

/** Long enough for a download on a slow link, and short enough that a stalled one ends. */
const COMMAND_TIMEOUT_MS = 15 * 60_000;

/** Runs a program quietly and returns its output. A failure carries what it wrote to standard error. */
export async function run(program: string, args: string[], options: ExecFileOptions = {}): Promise<string> {
  const limits = { timeout: COMMAND_TIMEOUT_MS, maxBuffer: 64 * 1024 * 1024 };
  const { stdout } = await promisify(execFile)(program, args, { ...limits, ...options, encoding: 'utf8' });
  return stdout;
}

export async function inTempDir<T>(work: (dir: string) => Promise<T>, parent = tmpdir()): Promise<T> {
  const dir = await mkdtemp(path.join(parent, '.work-'));
  try {
    return await work(dir);
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}

/** Ends a script that fails with its message instead of a stack. */
export async function script(main: () => Promise<void>): Promise<void> {
  try {
    await main();
  } catch (error) {
    console.error(`error: ${messageOf(error).trim()}`);
    process.exitCode = 1;
  }
}
