import { availableParallelism } from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import { mutate } from './mutate.js';
import { runSeeds } from './pool.js';
import type { Tally } from './worker.js';

const PROGRESS_MS = 30_000;

function count(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1.');
  return Number(text);
}

const options = new Command('npm run simulate --')
  .description('Runs the election, the planner and the members under simulated faults.')
  .option('--seeds <count>', 'how many seeds to run', count, 100_000)
  .option('--from <seed>', 'the first of them', count, 1)
  .option('--seed <seed>', 'replay this one seed and print its trace', count)
  .option('--only <text...>', 'skip the seeds whose first line of trace lacks any of these')
  .option('--jobs <count>', 'processes side by side', count, availableParallelism())
  .option('--mutate [text]', 'break each rule, or those that match the text, and see a seed catch it')
  .parse()
  .opts();

const range = { first: options.from, count: options.seeds, jobs: options.jobs };

let shownMs = performance.now();
function showProgress({ seeds, failures }: Tally): boolean {
  if (performance.now() - shownMs > PROGRESS_MS) {
    shownMs = performance.now();
    const latest = failures.slice(-8).map(({ seed }) => ` ${seed}`);
    console.log(
      `${seeds} of ${options.seeds} seeds, ${failures.length} failed${latest.length > 0 ? ':' : ''}${latest.join('')}`,
    );
  }
  return false;
}

/** One line for each kind of failure, with the first seeds that show it. */
function showFailures({ failures }: Tally): void {
  const kinds = new Map<string, Tally['failures']>();
  for (const failure of failures) {
    const kind = `${failure.check} ${failure.message.replace(/etcd-[a-g]|\bt\w\w?\b|\d+/g, '#').slice(0, 70)}`;
    kinds.set(kind, [...(kinds.get(kind) ?? []), failure]);
  }
  for (const alike of kinds.values()) {
    const seeds = alike.slice(0, 4).map(({ seed }) => seed);
    console.log(`${alike.length} failed (seed ${seeds.join(', ')}): ${alike[0].check}: ${alike[0].message}`);
  }
  if (failures.length > 0) console.log(`replay with: npm run simulate -- --seed ${failures[0].seed}`);
}

async function replay(seed: number): Promise<boolean> {
  const { trace, failures } = await runSeeds({ first: seed, count: 1, jobs: 1, trace: true });
  console.log(trace.join('\n'));
  return failures.length === 0;
}

async function explore(): Promise<boolean> {
  const tally = await runSeeds({ ...range, only: options.only, isEnough: showProgress });
  if (tally.seeds === 0) {
    console.log('no seed matches --only; the first line of any --seed shows what can be matched');
    return false;
  }
  for (const what of Object.keys(tally.seen).sort())
    console.log(`${String(tally.seen[what]).padStart(8)}  ${what}`);
  showFailures(tally);
  const hours = (tally.simulatedMs / 3_600_000).toFixed(1);
  const cost = (tally.cpuMs / tally.seeds).toFixed(1);
  console.log(`${hours} simulated hours, ${tally.writes} acknowledged writes, ${cost} ms of CPU a seed`);
  console.log(`${tally.seeds - tally.failures.length} seeds passed, ${tally.failures.length} failed`);
  return tally.failures.length === 0;
}

const passed = options.mutate
  ? await mutate(options.mutate === true ? '' : options.mutate, range)
  : await (options.seed ? replay(options.seed) : explore());
process.exitCode = passed ? 0 : 1;
