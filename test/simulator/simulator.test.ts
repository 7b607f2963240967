import { expect } from 'chai';
import { MUTATIONS, pluginOf, sourcesOf } from './mutations.js';
import { runSeeds } from './pool.js';
import { SEEDS_IN_CI } from './setting.js';

describe('the simulator', function () {
  this.timeout(8 * 60_000);

  it('finds every safety rule kept, and the cluster converging, in 1,000 seeds', async () => {
    const { failures, seen, writes } = await runSeeds({ first: 1, count: SEEDS_IN_CI, jobs: 1 });
    const told = failures.map(
      ({ seed, check, message }) => `npm run simulate -- --seed ${seed}: ${check}: ${message}`,
    );
    expect(told).to.eql([]);
    expect(seen['end: converged']).to.be.above(700);
    expect(seen['a damaged member is replaced unasked']).to.be.above(0);
    expect(writes).to.be.above(10_000);
  });

  it('has mutations that still fit the source', () => {
    for (const mutation of MUTATIONS) expect(sourcesOf(mutation).size).to.be.above(0);
  });

  it('catches a broken rule', async () => {
    const plugin = pluginOf(MUTATIONS.find(({ title }) => title === 'a joiner votes at once'));
    const { failures } = await runSeeds({ first: 1, count: 50, jobs: 1, plugin });
    expect(failures.map(({ check }) => check)).to.include('rule 5');
  });

  it('replays a seed exactly, whatever ran before it', async () => {
    const [alone, afterOthers] = await Promise.all([
      runSeeds({ first: 11, count: 5, jobs: 1, trace: true }),
      runSeeds({ first: 1, count: 15, jobs: 1, trace: true }),
    ]);
    expect(alone.trace.length).to.be.above(100);
    expect(afterOthers.trace.slice(-alone.trace.length)).to.eql(alone.trace);
  });
});
