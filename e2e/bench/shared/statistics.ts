export function median(samples: number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

/** How long the work took. */
export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return (performance.now() - startMs) / 1000;
}

/** How often each measurement is taken: `BENCH_RUNS`, or else the benchmark's own choice. */
export function runCount(usual = 5): number {
  const runs = Number(process.env.BENCH_RUNS ?? usual);
  if (!Number.isInteger(runs) || runs < 1) throw new Error('BENCH_RUNS must be a whole number above 0');
  return runs;
}

/** Takes the measurement several times, one after another. */
export async function sample<T>(measure: (run: number) => Promise<T>, runs = runCount()): Promise<T[]> {
  const samples: T[] = [];
  for (let run = 0; run < runs; run += 1) samples.push(await measure(run));
  return samples;
}
