import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { PassThrough } from 'node:stream';
import { runCtl } from '../../src/ctl/run.js';

/** Gives each test of the suite an empty directory. */
export function scratchDir() {
  const scratch = { dir: '', path: (...parts) => path.join(scratch.dir, ...parts) };
  beforeEach(async () => (scratch.dir = await mkdtemp(path.join(tmpdir(), 'ctl-'))));
  afterEach(() => rm(scratch.dir, { recursive: true }));
  return scratch;
}

/** Starts the ctl in this process, blind to any daemon on this host. With `typed` or `tty` it has a terminal. */
export function startCtl(line, { typed = undefined, tty = false, env = {}, commands = undefined } = {}) {
  const stdin = Object.assign(new PassThrough().end(typed), { isTTY: typed !== undefined });
  const [stdout, stderr] = [0, 1].map(() => Object.assign(new PassThrough(), { isTTY: tty }));
  const interrupt = new AbortController();
  const seen = { stdout: '', stderr: '' };
  stdout.on('data', (chunk) => (seen.stdout += chunk));
  stderr.on('data', (chunk) => (seen.stderr += chunk));
  const words = (line.match(/"[^"]*"|[^ ]+/g) ?? []).map((word) => word.replace(/^"(.*)"$/, '$1'));
  const args = /runtime-dir|completion|--version/.test(line)
    ? words
    : ['--runtime-dir=/nonexistent', ...words];
  const terminal = { stdin, stdout, stderr, env, interrupted: () => interrupt.signal };
  return {
    interrupt: () => interrupt.abort(),
    async printed(text: string | RegExp) {
      const isIn = (all) => (typeof text === 'string' ? all.includes(text) : text.test(all));
      while (!isIn(seen.stdout + seen.stderr)) await new Promise((resolve) => setTimeout(resolve, 5));
    },
    result: runCtl(args, terminal, commands).then(async (exit) => {
      await new Promise(setImmediate);
      return { exit, ...seen };
    }),
  };
}

export const ctl = (line, options = {}) => startCtl(line, options).result;

export const tooWide = (text) => text.split('\n').filter((line) => line.length > 80);
