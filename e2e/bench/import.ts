// Imports a busy legacy 3.4 cluster of 250 MB into three members, and times the pause of the cut-over.
import { startPlainEtcd } from '../../test/parts/plain-etcd.js';
import { TestCluster } from '../harness/cluster.js';
import { ctlJson } from '../harness/restoring.js';
import { Writer } from '../harness/writer.js';
import { fill } from './shared/fill.js';
import { runCount, sample, secondsOf } from './shared/statistics.js';
import { printResults } from './shared/table.js';

async function measure() {
  const [legacy, cluster] = await Promise.all([startPlainEtcd({ version: '3.4.23' }), TestCluster.create()]);
  const targets = () => cluster.hosts.map((host) => host.client());
  let writer: Writer | undefined;
  try {
    await Promise.all([fill(legacy.client, 250e6), cluster.start()]);
    // On an error it tries the next, so it reaches the new cluster as soon as that lets it in.
    let isStarted = false;
    writer = new Writer(() => [legacy.client, ...(isStarted ? targets() : [])], { everyMs: 20 });
    const start = await secondsOf(() => ctlJson(cluster, 'import', 'start', '--from', legacy.url, '--yes'));
    isStarted = true;
    const sinceMs = performance.now();
    await ctlJson(cluster, 'import', 'cutover', '--freeze', '--yes');
    await writer.verify(targets());
    return { start, pause: writer.longestGapMs(sinceMs) / 1000 };
  } finally {
    await writer?.stop();
    await Promise.all([legacy.stop(), cluster.close()]);
  }
}

const runs = await sample(measure, runCount(3));
printResults(
  [
    { what: '`import start`, to a verified copy', samples: runs.map(({ start }) => start), unit: 's' },
    {
      what: 'Writes paused by `import cutover --freeze`',
      samples: runs.map(({ pause }) => pause),
      unit: 's',
      target: 5,
    },
  ],
  '250 MB, etcd 3.4.23 into three members',
);
