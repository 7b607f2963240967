// Each job at its largest size, beside the same job at a tenth of it. BENCH_SCALE=0.1 shrinks both.
// BENCH_PARTS=lone,bytes,keys chooses among them. The lone member needs 45 GB of disk.
import { rmSync } from 'node:fs';
import path from 'node:path';
import { DEFAULT_ETCD, etcdVersion } from '../../test/parts/programs.js';
import { TestCluster, type ClusterOptions } from '../harness/cluster.js';
import { fill, fillWhile } from './shared/fill.js';
import {
  AT_LENGTH,
  ctl,
  LARGE,
  peaksOf,
  startFilled,
  timeRestore,
  untilRestorable,
} from './shared/operator.js';
import { secondsOf } from './shared/statistics.js';
import { printResults, type Row } from './shared/table.js';

const SCALE = Number(process.env.BENCH_SCALE ?? 1);
if (!(SCALE > 0)) throw new Error('BENCH_SCALE must be a number above 0');
const SMALL_VALUE_BYTES = 200;

interface Figures {
  seconds: Record<string, number>;
  peakMb: number;
}

async function withCluster(options: ClusterOptions, work: (cluster: TestCluster) => Promise<Figures>) {
  const cluster = await TestCluster.create({ ...options, ...LARGE });
  try {
    const figures = await work(cluster);
    if (process.env.SHOW_LOGS) console.error(cluster.logs());
    return figures;
  } catch (error) {
    console.error(cluster.logs());
    throw error;
  } finally {
    await cluster.close();
  }
}

async function mustHold(host: TestCluster['hosts'][0], keyCount: number): Promise<void> {
  const held = await host.client().countKeys();
  if (held < keyCount) throw new Error(`${host.name} has ${held} of ${keyCount} keys`);
}

function loneMember(sizeBytes: number): Promise<Figures> {
  return withCluster({ hosts: 1, version: '3.5.16' }, async (cluster) => {
    const [host] = cluster.hosts;
    const keyCount = await startFilled(cluster, (client) => fill(client, sizeBytes));
    await untilRestorable(cluster);
    let name: string;
    const backup = await secondsOf(async () => ({ name } = await ctl(cluster, 'backup', 'create')));
    const drill = await secondsOf(() => ctl(cluster, 'backup', 'verify', name));
    const { restore, lockedOut } = await timeRestore(cluster, name);
    rmSync(path.join(host.dataDir, 'data-trashcan'), { recursive: true });
    await untilRestorable(cluster);
    const upgrade = await secondsOf(() => ctl(cluster, 'upgrade', etcdVersion('3.5'), '--yes'));
    await mustHold(host, keyCount);
    const seconds = { backup, drill, restore, 'of that, locked out': lockedOut, upgrade };
    return { seconds, peakMb: Math.max(...peaksOf(cluster)) };
  });
}

function repair(fillCluster: (client) => Promise<number>): Promise<Figures> {
  return withCluster({}, async (cluster) => {
    const keyCount = await startFilled(cluster, fillCluster);
    const { backups } = await untilRestorable(cluster);
    const host = cluster.hosts.findLast(({ name }) => name !== backups.archivist);
    await host.wipe();
    const writer = cluster.writer({ everyMs: 20 });
    await writer.progress();
    const isWhole = ({ members }) =>
      members.filter(({ role, healthy }) => role === 'voter' && healthy).length === 3;
    const seconds = await secondsOf(
      () => (host.start(), cluster.until('three healthy voters', isWhole, AT_LENGTH)),
    );
    await writer.verify();
    await mustHold(host, keyCount);
    // A join that ran out of time would be tried again, and end well.
    const [, failure] = /(did not join.*)/.exec(cluster.hosts.map((each) => each.log()).join()) ?? [];
    if (failure) throw new Error(failure);
    return { seconds: { 'blank disk to three voters': seconds }, peakMb: Math.max(...peaksOf(cluster)) };
  });
}

const PARTS = {
  lone: { size: 8000, unit: 'MB', run: (mb: number) => loneMember(mb * 1e6) },
  bytes: { size: 2500, unit: 'MB', run: (mb: number) => repair((client) => fill(client, mb * 1e6)) },
  keys: {
    size: 1e6,
    unit: 'keys',
    run: (keys: number) => repair((client) => fillWhile(client, (count) => count < keys, SMALL_VALUE_BYTES)),
  },
};
const asked = process.env.BENCH_PARTS?.split(',') ?? Object.keys(PARTS);
if (!asked.every((name) => name in PARTS)) throw new Error('BENCH_PARTS must be among lone, bytes and keys');

for (const name of asked) {
  const { size, unit, run } = PARTS[name];
  const [tenth, whole] = [size / 10, size].map((amount) => Math.round(amount * SCALE));
  const [small, large] = [await run(tenth), await run(whole)];
  const rows = Object.entries<number>(large.seconds).flatMap(([job, seconds]): Row[] => [
    { what: `${tenth} ${unit}: ${job}`, samples: [small.seconds[job]], unit: 's' },
    { what: `${whole} ${unit}: ${job}`, samples: [seconds], unit: 's' },
    { what: 'For ten times the data', samples: [seconds / small.seconds[job]], unit: '×', target: 10 },
  ]);
  const peak = { what: "The daemons' peak memory", samples: [large.peakMb], unit: 'MB', target: 150 };
  printResults([...rows, peak], `etcd ${DEFAULT_ETCD}, on loopback with TLS, one disk, a file store`);
}
