// What the journal loses, and what it costs.
import { randomBytes } from 'node:crypto';
import { statSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { listEntries } from '../../src/journal/entries.js';
import { DEFAULT_ETCD as version } from '../../test/parts/programs.js';
import { TestCluster } from '../harness/cluster.js';
import { Keyspace } from '../harness/keyspace.js';
import { ctlJson } from '../harness/restoring.js';
import { until } from '../harness/until.js';
import { cpuSeconds, residentMb } from './shared/process-usage.js';
import { runCount, sample } from './shared/statistics.js';
import { printResults } from './shared/table.js';

/** The default of `--journal-interval`. */
const INTERVAL_SECONDS = 5;
const WRITES_A_SECOND = 2000;
const CLIENTS = 128;
const VALUES = Array.from({ length: 1000 }, () => Buffer.from(randomBytes(128).toString('hex')));

async function withCluster<T>(
  work: (cluster: TestCluster) => Promise<T>,
  seconds = INTERVAL_SECONDS,
): Promise<T> {
  const cluster = await TestCluster.create({ flags: [`--journal-interval=${seconds}s`] });
  try {
    await cluster.start();
    await cluster.until('the first backup', ({ backups, journal }) =>
      seconds ? journal?.restorableFrom : backups?.newest,
    );
    return await work(cluster);
  } finally {
    if (process.env.SHOW_LOGS) console.error(cluster.logs());
    await cluster.close();
  }
}

/** Destroys every host at the worst moment, just before a segment is due, and restores onto new ones. */
async function secondsLost(cluster: TestCluster): Promise<number> {
  const writer = cluster.writer({ everyMs: 5 });
  const [segment] = await until('a segment', async () => {
    const entries = await listEntries(cluster.store, undefined);
    return entries.length > 0 && entries;
  });
  await delay(segment.timeMs + INTERVAL_SECONDS * 1000 - Date.now() - 20);
  await Promise.all([...cluster.hosts.map((host) => host.wipe()), writer.stop()]);
  for (const host of cluster.hosts) host.start();
  await cluster.leader();
  await ctlJson(cluster, 'restore', 'latest', '--yes');
  const lost = new Set(await writer.lostOn(cluster.hosts[0].client()));
  const times = writer.acknowledged.filter(({ key }) => lost.has(key)).map(({ atMs }) => atMs);
  return times.length > 0 ? (times.at(-1) - times[0]) / 1000 : 0;
}

/** Puts of 256 bytes at the given rate, or as fast as etcd takes them. */
async function load({ hosts }: TestCluster, seconds: number, rate = Infinity) {
  const acknowledgedMs = new Map<bigint, number>();
  const startMs = Date.now();
  const etcdCpu = () => hosts.reduce((sum, host) => sum + cpuSeconds(host.etcdPid()), 0);
  const cpuBefore = etcdCpu();
  let sent = 0;
  const client = async (index: number) => {
    const { kv } = hosts[index % hosts.length].client().raw;
    while (Date.now() - startMs < seconds * 1000) {
      const serial = sent++;
      const earlyMs = startMs + (serial * 1000) / rate - Date.now();
      if (earlyMs > 0) await delay(earlyMs);
      const key = Buffer.from(`/load/${serial % 10_000}`);
      const { header } = await kv.put({ key, value: VALUES[serial % VALUES.length] });
      acknowledgedMs.set(BigInt(header.revision), Date.now());
    }
  };
  await Promise.all(Array.from({ length: CLIENTS }, (_, index) => client(index)));
  const writes = acknowledgedMs.size;
  return {
    acknowledgedMs,
    rate: (writes * 1000) / (Date.now() - startMs),
    cpu: (etcdCpu() - cpuBefore) / writes,
  };
}

/** For each segment, how long its first write waited to be stored. It asks for a little more than the target rate. */
async function keepingUp(cluster: TestCluster) {
  const keys = new Keyspace(cluster);
  // The clients are still compiling at first.
  await load(cluster, INTERVAL_SECONDS);
  await keys.untilJournalled(await keys.client.linearizableRevision());
  const { acknowledgedMs, rate } = await load(cluster, 4 * INTERVAL_SECONDS, WRITES_A_SECOND * 1.02);
  await keys.untilJournalled([...acknowledgedMs.keys()].reduce((a, b) => (a > b ? a : b)));
  const lags = (await listEntries(cluster.store, undefined))
    .filter(({ first }) => acknowledgedMs.has(first))
    .map(
      ({ key, first }) =>
        (statSync(path.join(cluster.storeDir, key)).mtimeMs - acknowledgedMs.get(first)) / 1000,
    );
  return { rate, lags, peaks: cluster.hosts.map(({ daemon }) => residentMb(daemon.pid, 'peak')) };
}

/** Two clusters, one with no journal, take the load in turns, so that the machine's drift falls on both alike. */
async function cost(on: TestCluster, off: TestCluster) {
  // A turn is a little longer than the interval, so that it includes the storing of a segment.
  const turn = (cluster: TestCluster) => load(cluster, INTERVAL_SECONDS + 0.5);
  const pair = async (run: number) => {
    const [first, second] = run % 2 ? [off, on] : [on, off];
    const results = new Map([[first, await turn(first)]]);
    await delay(1000);
    results.set(second, await turn(second));
    await delay(1000);
    return { on: results.get(on), off: results.get(off) };
  };
  // New daemons and clients are still compiling.
  await sample(pair, 2);
  return sample(pair, runCount(10));
}

const lost = await sample(() => withCluster(secondsLost), runCount(2));
const steady = await withCluster(keepingUp);
const costs = await withCluster((on) => withCluster((off) => cost(on, off), 0));
const percent = (of: (run: (typeof costs)[0]) => number) => costs.map((run) => 100 * of(run));
printResults(
  [
    { what: 'Writes lost with every host', samples: lost, unit: 's', target: INTERVAL_SECONDS + 1 },
    {
      what: 'Steady writes a second',
      samples: [steady.rate],
      target: WRITES_A_SECOND,
      higherIsBetter: true,
    },
    {
      what: 'At that rate, from a write to the store',
      samples: steady.lags,
      unit: 's',
      target: INTERVAL_SECONDS + 1,
    },
    { what: "At that rate, the daemon's peak memory", samples: steady.peaks, unit: 'MB' },
    {
      what: 'Most writes a second, journal off',
      samples: costs.map(({ off }) => off.rate),
      higherIsBetter: true,
    },
    {
      what: 'Most writes a second, journal on',
      samples: costs.map(({ on }) => on.rate),
      higherIsBetter: true,
    },
    {
      what: 'Throughput that the journal costs',
      samples: percent(({ on, off }) => 1 - on.rate / off.rate),
      unit: '%',
      target: 10,
    },
    {
      what: "etcd's added CPU for each write",
      samples: percent(({ on, off }) => on.cpu / off.cpu - 1),
      unit: '%',
    },
  ],
  `etcd ${version}, three hosts and their clients on loopback with TLS, a file store`,
);
