import { simulate } from './scenario.js';

/** The bundle's entry point. It is given batches of seeds, and answers each with what they showed. */
export interface Batch {
  first: number;
  count: number;
  trace: boolean;
  only: string[];
}

export interface Tally {
  /** Those that ran. */
  seeds: number;
  simulatedMs: number;
  cpuMs: number;
  writes: number;
  seen: Record<string, number>;
  failures: { seed: number; check: string; message: string }[];
  trace: string[];
}

process.on('message', async ({ first, count, trace, only }: Batch) => {
  // Most errors are operating errors, whose stacks cost much and say nothing.
  Error.stackTraceLimit = trace ? 10 : 0;
  const tally: Tally = {
    seeds: 0,
    simulatedMs: 0,
    cpuMs: 0,
    writes: 0,
    seen: {},
    failures: [],
    trace: [],
  };
  const before = process.cpuUsage();
  for (let seed = first; seed < first + count; seed += 1) {
    const outcome = await simulate(seed, only, trace ? (line) => tally.trace.push(line) : undefined);
    if (!outcome) continue;
    tally.seeds += 1;
    tally.simulatedMs += outcome.simulatedMs;
    tally.writes += outcome.writes;
    for (const what of outcome.seen) tally.seen[what] = (tally.seen[what] ?? 0) + 1;
    if (outcome.failure) tally.failures.push({ seed, ...outcome.failure });
  }
  const { user, system } = process.cpuUsage(before);
  process.send({ ...tally, cpuMs: (user + system) / 1000 });
});
