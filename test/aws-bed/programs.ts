// Starts the bed's programs on a machine and follows what they say.
import { once } from 'node:events';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { until } from '../../e2e/harness/until.js';
import { type BedInstance, SELECTOR } from './bed.js';

/** One file that starts in a moment and needs no node_modules. */
export async function bundle(name: string, directory: string): Promise<string> {
  const outfile = path.join(directory, `${name}.mjs`);
  await build({
    entryPoints: [fileURLToPath(new URL(`${name}.ts`, import.meta.url))],
    outfile,
    ...{
      bundle: true,
      minify: true,
      keepNames: true,
      format: 'esm',
      platform: 'node',
      target: 'node20',
      mainFields: ['module', 'main'],
    },
    banner: {
      js: "import { createRequire as require_ } from 'node:module'; const require = require_(import.meta.url), __filename = '';",
    },
  });
  return outfile;
}

/** As `until`, with what the programs have said in the error. */
export function untilOrExplain<T>(
  what: string,
  probe: () => T | Promise<T>,
  said: () => string,
  everyMs = 20,
) {
  return until(what, probe, { everyMs }).catch((cause) => {
    throw new Error(`${cause.message} (${cause.cause?.message ?? 'no error'})\n${said()}`, { cause });
  });
}

export function startAcquirer(program: string, instance: BedInstance, options = {}, wrapper: string[] = []) {
  const { machine, env } = instance;
  const child = machine.spawn(
    [...wrapper, process.execPath, program, JSON.stringify({ ...SELECTOR, ...options })],
    env,
  );
  const events = [];
  createInterface(child.stdout).on('line', (line) => events.push(JSON.parse(line)));
  createInterface(child.stderr).on('line', (stderr) => events.push({ stderr }));
  const next = (what, probe) => untilOrExplain(what, probe, () => JSON.stringify(events, null, 1));
  return {
    events,
    volume: () => next('the volume', () => events.find((event) => event.volume)?.volume),
    waitsFor: (reason: RegExp) =>
      next(reason, () => events.find(({ waiting }) => reason.test(waiting))?.waiting),
    logs: (line: RegExp) => next(line, () => events.find(({ log }) => line.test(log))),
    verify() {
      const seen = events.length;
      process.kill(machine.programPid(child), 'SIGHUP');
      return next('a verdict', () => events.slice(seen).find((event) => event.verified)?.verified);
    },
    kill: () => Promise.all([once(child, 'exit'), process.kill(machine.programPid(child), 'SIGKILL')]),
  };
}
