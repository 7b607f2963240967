// Rolling changes under a client that writes every 20 ms and moves to another member on an error.
import { etcdVersion } from '../../test/parts/programs.js';
import { change } from '../harness/changes.js';
import { TestCluster, type ClusterOptions } from '../harness/cluster.js';
import { sample, secondsOf } from './shared/statistics.js';
import { printResults } from './shared/table.js';

/** From the start of the command to its end, and the longest time without an acknowledged write. */
async function measure(options: ClusterOptions, command: string[]) {
  const cluster = await TestCluster.create(options);
  try {
    await cluster.start();
    const writer = cluster.writer({ everyMs: 20 });
    await writer.progress(25);
    const startMs = performance.now();
    const seconds = await secondsOf(() => change(cluster, command));
    await writer.verify();
    return { seconds, gap: writer.longestGapMs(startMs) / 1000 };
  } finally {
    if (process.env.SHOW_LOGS) console.error(cluster.logs());
    await cluster.close();
  }
}

const oneHop = await sample(() => measure({ version: '3.4.23' }, ['upgrade', '3.5.16']));
const twoHops = await sample(() => measure({ version: '3.3.15' }, ['upgrade', '3.5.16']));
const patch = await sample(() => measure({ version: '3.5.16' }, ['upgrade', etcdVersion('3.5')]));
const growth = await sample(() => measure({ version: '3.5.16', memberCount: 1 }, ['resize', '3']));

const rowsOf = (what: string, runs: typeof growth, target?: number) => [
  { what, samples: runs.map(({ seconds }) => seconds), unit: 's', target },
  { what: `${what}: longest write gap`, samples: runs.map(({ gap }) => gap), unit: 's', target: 0.3 },
];
printResults(
  [
    ...rowsOf('One hop, 3.4 to 3.5', oneHop, 15),
    ...rowsOf('Two minors up, 3.3 to 3.5', twoHops),
    ...rowsOf('One hop within 3.5', patch, 15),
    ...rowsOf('One member to three', growth, 10),
  ],
  'three hosts on loopback with TLS, a file store, an empty database',
);
