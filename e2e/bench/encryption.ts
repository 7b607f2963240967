// Backs up and restores 250 MB with and without a key, by turns, and then measures how far a mirror is behind.
import { mkdirSync, rmSync } from 'node:fs';
import path from 'node:path';
import { furthest, listEntries } from '../../src/journal/entries.js';
import { createKeyFile } from '../../src/options/key-files.js';
import { openStore } from '../../src/store/open.js';
import { TestCluster } from '../harness/cluster.js';
import { reload } from '../harness/guide.js';
import { Keyspace } from '../harness/keyspace.js';
import { ctlJson } from '../harness/restoring.js';
import { until } from '../harness/until.js';
import { fill } from './shared/fill.js';
import { residentMb } from './shared/process-usage.js';
import { runCount, sample, secondsOf } from './shared/statistics.js';
import { printResults } from './shared/table.js';

const SIZE_BYTES = 250e6;
const JOURNAL_INTERVAL_S = 5;

/** Its daemon is new, so that the peak of its memory is not the filling's. */
async function fillUp(cluster: TestCluster, flags: string[]) {
  await reload(cluster.hosts, [...flags, '--journal-interval=0']);
  await cluster.untilHealthy();
  await fill(cluster.hosts[0].client(), SIZE_BYTES);
  await ctlJson(cluster, 'backup', 'create');
  await reload(cluster.hosts, flags);
}

/** Each epoch begins with a backup, which must not run beside what is timed. */
const untilIdle = (cluster: TestCluster) =>
  cluster.until('the first backup', ({ journal }) => journal?.restorableFrom, { timeoutMs: 900_000 });

async function measure(cluster: TestCluster) {
  await untilIdle(cluster);
  rmSync(path.join(cluster.hosts[0].dataDir, 'data-trashcan'), { recursive: true, force: true });
  let name: string;
  const backup = await secondsOf(async () => ({ name } = await ctlJson(cluster, 'backup', 'create')));
  const restore = await secondsOf(() => ctlJson(cluster, 'restore', name, '--yes'));
  await untilIdle(cluster);
  return { backup, restore };
}

/** From a write to its segment in the mirror. The first writes are made while the backups are being copied. */
async function mirrorLags(cluster: TestCluster, flags: string[]) {
  const dir = path.join(cluster.dir, 'mirror');
  mkdirSync(dir);
  await reload(cluster.hosts, [...flags, `--mirror-store=${dir}`]);
  const mirror = await openStore(dir, { env: {} });
  await untilIdle(cluster);
  return sample(async (run) => {
    const revision = await new Keyspace(cluster).put(`write-${run}`);
    const isThere = async () => furthest(await listEntries(mirror, undefined))?.last >= revision;
    return secondsOf(() => until('the mirror', isThere, { everyMs: 50 }));
  }, 5);
}

const [plain, keyed] = [await TestCluster.create({ hosts: 1 }), await TestCluster.create({ hosts: 1 })];
try {
  const keyFile = path.join(keyed.dir, 'backup.key');
  await createKeyFile(keyFile);
  const flags = [`--backup-key=${keyFile}`];
  await fillUp(plain, []);
  await fillUp(keyed, flags);
  const runs = await sample(
    async () => ({ plain: await measure(plain), keyed: await measure(keyed) }),
    runCount(3),
  );
  const peakOf = ({ hosts }: TestCluster) => residentMb(hosts[0].daemon.pid, 'peak');
  const [plainPeak, keyedPeak] = [peakOf(plain), peakOf(keyed)];
  const lags = await mirrorLags(keyed, flags);
  printResults(
    [
      ...(['backup', 'restore'] as const).flatMap((job) => [
        { what: `A plain ${job}`, samples: runs.map((run) => run.plain[job]), unit: 's' },
        { what: `An encrypted ${job}`, samples: runs.map((run) => run.keyed[job]), unit: 's' },
        {
          what: 'Against plain',
          samples: runs.map((run) => run.keyed[job] / run.plain[job]),
          unit: '×',
          target: 1.1,
        },
      ]),
      { what: 'From a write to the mirror', samples: lags, unit: 's', target: 2 * JOURNAL_INTERVAL_S },
      { what: 'Peak memory, plain', samples: [plainPeak], unit: 'MB' },
      { what: 'Peak memory, with a key', samples: [keyedPeak], unit: 'MB', target: 150 },
      { what: 'Peak memory, filling a mirror', samples: [peakOf(keyed)], unit: 'MB', target: 150 },
    ],
    'one member with 250 MB of 8 kB values, file stores on one disk',
  );
} finally {
  await Promise.all([plain.close(), keyed.close()]);
}
