// From the start of a member whose files are damaged to three healthy voters, with nobody asked.
import { DEFAULT_ETCD } from '../../test/parts/programs.js';
import { Chance } from '../../test/simulator/chance.js';
import { TestCluster } from '../harness/cluster.js';
import { damage, filesOf } from '../harness/damage.js';
import { sample, secondsOf } from './shared/statistics.js';
import { printResults } from './shared/table.js';

/** A cluster for each run, since one disk is healed only once a day. */
async function heal(run: number, part: 'log' | 'database', harm: 'flipped' | 'cut'): Promise<number> {
  const cluster = await TestCluster.create();
  try {
    await cluster.start();
    const writer = cluster.writer({ everyMs: 0 });
    await writer.progress(200);
    await writer.stop();
    const host = cluster.hosts[run % cluster.hosts.length];
    await host.stop();
    damage(host, part, harm, new Chance(run));
    const seconds = await secondsOf(() => {
      host.start();
      return cluster.until(
        'three healthy voters',
        ({ members }) =>
          members.length === cluster.hosts.length &&
          members.every(
            ({ role, healthy, setAside, name }) =>
              role === 'voter' && healthy && (name !== host.name || setAside.length > 0),
          ),
      );
    });
    if (filesOf(host, part, 'data-trashcan').length === 0 || (await writer.lostOn(host.client())).length > 0)
      throw new Error(`${host.name} was not healed`);
    return seconds;
  } finally {
    if (process.env.SHOW_LOGS) console.error(cluster.logs());
    await cluster.close();
  }
}

const log = await sample((run) => heal(run, 'log', 'flipped'));
const database = await sample((run) => heal(run, 'database', 'cut'));
printResults(
  [
    { what: 'Damaged log, to three healthy voters', samples: log, unit: 's', target: 10 },
    { what: 'Damaged database, to three healthy voters', samples: database, unit: 's', target: 10 },
  ],
  `etcd ${DEFAULT_ETCD}, 200 keys`,
);
