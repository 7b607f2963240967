import { MUTATIONS, pluginOf } from './mutations.js';
import { runSeeds } from './pool.js';

/** Breaks each rule in turn, and reports the first seed that catches it. False if any goes unnoticed. */
export async function mutate(matching: string, range: { first: number; count: number; jobs: number }) {
  const chosen = MUTATIONS.filter(({ breaks, title }) => `${breaks}: ${title}`.includes(matching));
  let caught = 0;
  for (const mutation of chosen) {
    // Under a broken safety rule, a cluster that merely fails to settle shows nothing.
    const counts = ({ check }) =>
      check !== 'exception' && (check !== 'convergence' || mutation.breaks === check);
    const isEnough = ({ failures }) => failures.some(counts);
    const { failures, seeds } = await runSeeds({
      ...range,
      only: mutation.only,
      isEnough,
      plugin: pluginOf(mutation),
    });
    const failure = failures.find(counts);
    console.log(`${mutation.breaks}: ${mutation.title}`);
    console.log(
      failure ? `  seed ${failure.seed}, ${failure.check}: ${failure.message}` : `  MISSED by ${seeds} seeds`,
    );
    if (!failure) continue;
    const unchanged = await runSeeds({ first: failure.seed, count: 1, jobs: 1 });
    if (unchanged.failures.length === 0) caught += 1;
    else console.log('  NOT CAUGHT: that seed fails without the mutation too');
  }
  console.log(`${caught} of ${chosen.length} mutations caught`);
  return chosen.length > 0 && caught === chosen.length;
}
