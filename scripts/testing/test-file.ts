import { spawn } from 'node:child_process';
import { once, setMaxListeners } from 'node:events';
import { chmod, mkdir, mkdtemp, open, readFile, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { CHECKOUT } from '../command.js';
import type { Failure } from './failure.js';

/** Of a file that did not finish, the end of its output is all there is to show. */
const LAST_OUTPUT_CHARS = 1200;

export interface Outcome {
  passed: number;
  failed: Failure[];
  leftOut: string[];
}

export interface FileResult extends Outcome {
  file: string;
  output: string;
  elapsedMs: number;
}

export interface FileOptions {
  grep: string | undefined;
  limitMs: number;
  signal: AbortSignal;
}

/** Aborts on a signal, or when the reader of the output has gone. Dying of either would leave the tests running. */
export function interruption(): AbortSignal {
  const interrupt = new AbortController();
  setMaxListeners(0, interrupt.signal);
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interrupt.abort());
  for (const output of [process.stdout, process.stderr]) output.on('error', () => interrupt.abort());
  return interrupt.signal;
}

/**
 * Runs a test file in a process and a temporary folder of its own. Whether it passes, crashes or
 * hangs, this returns within the limit and ends the processes that the file left behind.
 */
export async function runTestFile(file: string, { grep, limitMs, signal }: FileOptions): Promise<FileResult> {
  const startedMs = performance.now();
  const dir = await mkdtemp(path.join(tmpdir(), 'em-'));
  const [temp, outputFile, outcomeFile] = [`${dir}/t`, `${dir}/output`, `${dir}/outcome`];
  await mkdir(temp);
  await Promise.all([chmod(dir, 0o755), chmod(temp, 0o1777)]);

  // A file, since a process that outlives the test would hold a pipe open.
  const log = await open(outputFile, 'a');
  const args = [
    '--import=tsx',
    // Else mocha loads the file with `require`, and a dynamic import makes second copies of its modules.
    '--no-experimental-require-module',
    'scripts/testing/run-file.ts',
    file,
    temp,
    outcomeFile,
    ...(grep ? [grep] : []),
  ];
  const child = spawn(process.execPath, args, {
    cwd: CHECKOUT,
    stdio: ['ignore', log.fd, log.fd],
    detached: true,
  });
  let trouble = 'ended before its tests did';
  const stop = (why: string): void => {
    trouble = why;
    child.kill('SIGKILL');
  };
  const timer = setTimeout(stop, limitMs, `was stopped after ${limitMs / 1000} s`);
  const interrupt = (): void => stop('was interrupted');
  signal.addEventListener('abort', interrupt);
  if (signal.aborted) interrupt();
  await once(child, 'exit');
  clearTimeout(timer);
  signal.removeEventListener('abort', interrupt);
  await log.close();

  const output = await readFile(outputFile, 'utf8');
  const { finished, ...outcome }: Outcome & { finished: boolean } = await readFile(outcomeFile, 'utf8')
    .then(JSON.parse)
    .catch(() => ({ finished: false, passed: 0, failed: [], leftOut: [] }));
  if (!finished)
    outcome.failed.push({
      title: `the file ${trouble}`,
      message: output.slice(-LAST_OUTPUT_CHARS),
      frames: [],
    });
  await cleanUp(child.pid!, dir);
  return { ...outcome, file, output, elapsedMs: performance.now() - startedMs };
}

async function cleanUp(group: number, dir: string): Promise<void> {
  // etcd leaves its parent's process group, but its command line or environment names the folder.
  const strays = [-group];
  for (const pid of (await readdir('/proc')).filter((name) => /^\d+$/.test(name))) {
    const read = (name: string) => readFile(`/proc/${pid}/${name}`, 'utf8').catch(() => '');
    if (((await read('cmdline')) + (await read('environ'))).includes(`${dir}/t`)) strays.push(Number(pid));
  }
  for (const pid of strays) {
    try {
      process.kill(pid, 'SIGKILL');
    } catch {
      // It has already gone.
    }
  }
  // Deleting through a mount that was left behind could reach files outside the folder.
  if ((await readFile('/proc/self/mountinfo', 'utf8')).includes(`${dir}/`)) {
    console.error(`warning: something is still mounted under ${dir}`);
    return;
  }
  await rm(dir, { recursive: true, force: true, maxRetries: 5 }).catch((error: Error) =>
    console.error(`warning: ${error.message}`),
  );
}
