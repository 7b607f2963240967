import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import type { Plugin } from 'esbuild';
import { bundle } from './bundle.js';
import type { Batch, Tally } from './worker.js';

export interface PoolOptions {
  first: number;
  count: number;
  jobs: number;
  trace?: boolean;
  /** Skips the seeds whose setting and plot lack any of these texts. */
  only?: string[];
  /** No more batches are handed out once this says so. */
  isEnough?: (tally: Tally) => boolean;
  /** Changes the source as it is bundled. */
  plugin?: Plugin;
}

const BATCH_SEEDS = 50;
/** Nearly everything that a seed allocates dies young. */
const NODE_FLAGS = ['--min-semi-space-size=8', '--max-semi-space-size=8', '--single-threaded-gc'];

/** Bundles the simulator with the product, and runs the seeds in processes side by side. */
export async function runSeeds(options: PoolOptions) {
  const { first, count, jobs, trace = false, only = [], isEnough, plugin } = options;
  const directory = await mkdtemp(path.join(tmpdir(), 'simulator-'));
  const file = path.join(directory, 'worker.cjs');
  const total: Tally = { seeds: 0, simulatedMs: 0, cpuMs: 0, writes: 0, seen: {}, failures: [], trace: [] };
  let next = first;

  async function work(): Promise<void> {
    const child = fork(file, { execArgv: NODE_FLAGS });
    const exited = once(child, 'exit');
    while (next < first + count && !isEnough?.(total)) {
      const batch: Batch = { first: next, count: Math.min(BATCH_SEEDS, first + count - next), trace, only };
      next += batch.count;
      child.send(batch);
      const [tally] = await Promise.race([once(child, 'message'), exited]);
      if (!tally?.failures)
        throw new Error(`the simulator died within ${batch.count} seeds of ${batch.first}`);
      add(total, tally);
    }
    child.disconnect();
    await exited;
  }

  try {
    await bundle(file, plugin);
    await Promise.all(Array.from({ length: Math.min(jobs, Math.ceil(count / BATCH_SEEDS)) }, work));
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
  total.failures.sort((a, b) => a.seed - b.seed);
  return total;
}

function add(total: Tally, tally: Tally): void {
  for (const key of ['seeds', 'simulatedMs', 'cpuMs', 'writes'] as const) total[key] += tally[key];
  for (const [what, seeds] of Object.entries(tally.seen)) total.seen[what] = (total.seen[what] ?? 0) + seeds;
  total.failures.push(...tally.failures);
  total.trace = total.trace.concat(tally.trace);
}
