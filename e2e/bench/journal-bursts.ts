// What Kubernetes' largest bursts cost the journal. BENCH_KEYS=100000 and BENCH_LEASES=10000 choose their sizes.
import { setTimeout as delay } from 'node:timers/promises';
import { listEntries } from '../../src/journal/entries.js';
import { grantedTtl } from '../../src/journal/lease-ttls.js';
import { numbered, putMany } from '../../test/archive/workbench.js';
import { DEFAULT_ETCD } from '../../test/parts/programs.js';
import { TestCluster } from '../harness/cluster.js';
import { Keyspace } from '../harness/keyspace.js';
import { ctlJson } from '../harness/restoring.js';
import { until } from '../harness/until.js';
import { fill } from './shared/fill.js';
import { cpuSeconds, residentMb } from './shared/process-usage.js';
import { runCount, sample, secondsOf } from './shared/statistics.js';
import { printResults } from './shared/table.js';

const KEYS = Number(process.env.BENCH_KEYS ?? 100_000);
const LEASES = Number(process.env.BENCH_LEASES ?? 10_000);
const CLIENTS = 64;
const DAY_SECONDS = 86_400;
const PREFIX = '/registry/events/default/';

async function withCluster<T>(interval: string, work: (cluster: TestCluster) => Promise<T>): Promise<T> {
  const cluster = await TestCluster.create({ flags: [`--journal-interval=${interval}`] });
  try {
    await cluster.start();
    await cluster.until('the first backup', ({ backups, journal }) =>
      interval === '0' ? backups?.newest : journal?.restorableFrom,
    );
    return await work(cluster);
  } finally {
    if (process.env.SHOW_LOGS) console.error(cluster.logs());
    await cluster.close();
  }
}

const etcdCpu = ({ hosts }: TestCluster) => hosts.reduce((sum, host) => sum + cpuSeconds(host.etcdPid()), 0);
const peakMb = ({ hosts }: TestCluster) =>
  Math.max(...hosts.map(({ daemon }) => residentMb(daemon.pid, 'peak')));

async function stored({ store }: TestCluster, revision: bigint): Promise<void> {
  const isStored = async () => (await listEntries(store, undefined)).some(({ last }) => last >= revision);
  await until(`revision ${revision} to be stored`, isStored, { timeoutMs: 600_000 });
}

const restoreSeconds = (cluster: TestCluster, revision: bigint) =>
  secondsOf(() => ctlJson(cluster, 'restore', '--to-revision', String(revision), '--yes'));

async function bulkDelete(cluster: TestCluster, journalled: boolean) {
  const keys = new Keyspace(cluster);
  await putMany(keys.client, numbered(`${PREFIX}pod-5d8f7c9b6-x2x9z.17f3a9c2b1e`, KEYS));
  if (journalled) await stored(cluster, await keys.client.linearizableRevision());
  await delay(1000);
  const before = etcdCpu(cluster);
  const revision = await keys.deletePrefix(PREFIX);
  const waited = journalled ? await secondsOf(() => stored(cluster, revision)) : 0;
  await Promise.all(cluster.hosts.map((host) => host.client().linearizableRevision({ timeoutMs: 60_000 })));
  if (!journalled) await delay(1000);
  const costs = { cpu: etcdCpu(cluster) - before, waited, peak: peakMb(cluster) };
  return { ...costs, restore: journalled ? await restoreSeconds(cluster, revision) : 0 };
}

async function leaseBurst(cluster: TestCluster) {
  const keys = new Keyspace(cluster);
  const inParallel = (work: () => Promise<void>) => Promise.all(Array.from({ length: CLIENTS }, work));
  const leases: string[] = [];
  let wanted = LEASES;
  await inParallel(async () => {
    while (wanted-- > 0) leases.push(await keys.grant(DAY_SECONDS));
  });
  for (let at = 0; at < LEASES; at += 128) {
    const put = (lease: string) => ({ request_put: { key: Buffer.from(PREFIX + lease), lease } });
    await keys.client.raw.kv.txn({ success: leases.slice(at, at + 128).map(put) });
  }
  const revision = await keys.client.linearizableRevision();
  const waited = await secondsOf(() => stored(cluster, revision));
  const peak = peakMb(cluster);
  const restore = await restoreSeconds(cluster, revision);
  await keys.put('/serving');
  let wrong = 0;
  await inParallel(async () => {
    while (leases.length > 0)
      if ((await grantedTtl(keys.client, BigInt(leases.pop()))) !== DAY_SECONDS) wrong++;
  });
  return { waited, peak, restore, wrong };
}

/** etcd sends all that was written while the daemons stood still as one response. */
async function catchUp(cluster: TestCluster) {
  const { client } = new Keyspace(cluster);
  for (const host of cluster.hosts) await host.stop('SIGUSR2');
  await fill(client, 250e6);
  const revision = await client.linearizableRevision();
  for (const host of cluster.hosts) host.start();
  return { waited: await secondsOf(() => stored(cluster, revision)), peak: peakMb(cluster) };
}

const runs = <T>(interval: string, work: (cluster: TestCluster) => Promise<T>) =>
  sample(() => withCluster(interval, work), runCount(3));
const bare = await runs('0', (cluster) => bulkDelete(cluster, false));
const deletes = await runs('1s', (cluster) => bulkDelete(cluster, true));
const bursts = await runs('1s', leaseBurst);
const catchUps = await runs('1s', catchUp);
const row = (what: string, from: object[], field: string, unit: string, target?: number) => ({
  what,
  samples: from.map((run) => run[field]),
  unit,
  target,
});
printResults(
  [
    row(`One delete of ${KEYS} keys: etcd's CPU, journal off`, bare, 'cpu', 's'),
    row("etcd's CPU, journal on", deletes, 'cpu', 's'),
    row('From the delete to the store', deletes, 'waited', 's'),
    row("The daemon's peak memory", deletes, 'peak', 'MB', KEYS === 100_000 ? 200 : undefined),
    row('Restore to that revision', deletes, 'restore', 's'),
    row(`${LEASES} new leases: restored with a wrong TTL`, bursts, 'wrong', '', 0),
    row('From the last write to the store', bursts, 'waited', 's'),
    row("The daemon's peak memory", bursts, 'peak', 'MB', 200),
    row('Restore to that revision', bursts, 'restore', 's'),
    row("250 MB of missed writes: from the daemons' start to the store", catchUps, 'waited', 's'),
    row("The daemon's peak memory", catchUps, 'peak', 'MB', 200),
  ],
  `etcd ${DEFAULT_ETCD}, three hosts on loopback with TLS, a file store, a journal interval of 1 s`,
);
