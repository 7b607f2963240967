// Backs up and restores three members, beside the same jobs by hand. BENCH_SIZES_MB=250,2500 chooses the sizes.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { PlainMember, testBinaries } from '../../test/parts/plain-etcd.js';
import { DEFAULT_ETCD, partPath } from '../../test/parts/programs.js';
import { TestCluster } from '../harness/cluster.js';
import { fill } from './shared/fill.js';
import { ctl, exec, LARGE, peaksOf, startFilled, timeRestore, untilRestorable } from './shared/operator.js';
import { median, runCount, sample, secondsOf } from './shared/statistics.js';
import { printResults, type Row } from './shared/table.js';

const SIZES_MB = (process.env.BENCH_SIZES_MB ?? '250,2500').split(',').map(Number);
if (!SIZES_MB.every((size) => size > 0)) throw new Error('BENCH_SIZES_MB must be like 250,2500');

/** The members restore side by side, as they would on hosts of their own. */
async function byHand(cluster: TestCluster) {
  const dir = path.join(cluster.dir, 'by-hand');
  const file = (name: string) => path.join(dir, name);
  mkdirSync(dir);
  const tls = Object.entries(cluster.etcdCredentials)
    .filter(([part]) => ['ca', 'cert', 'key'].includes(part))
    .map(([part, pem]) => {
      writeFileSync(file(part), pem);
      return `--${part === 'ca' ? 'cacert' : part}=${file(part)}`;
    });
  const backup = await secondsOf(async () => {
    const endpoint = `--endpoints=${cluster.hosts[0].clientUrl}`;
    await exec(partPath('etcd', 'etcdctl'), [endpoint, ...tls, 'snapshot', 'save', file('db')]);
    await exec('gzip', [file('db')]);
  });
  const program = await testBinaries.find(DEFAULT_ETCD);
  const options = { size: cluster.hosts.length, variables: { ETCD_QUOTA_BACKEND_BYTES: String(2 ** 33) } };
  const members = cluster.hosts.map(({ name }) => new PlainMember(name, program, dir, options));
  const restoreOne = async ({ name, dataDir, peerUrl }: PlainMember) => {
    await exec('sh', ['-c', 'gunzip < "$0" > "$1"', file('db.gz'), file(`${name}.db`)]);
    await exec(partPath('etcdutl', 'etcdutl'), [
      ...['snapshot', 'restore', file(`${name}.db`), `--name=${name}`, `--data-dir=${dataDir}`],
      `--initial-cluster=${members.map((each) => `${each.name}=${each.peerUrl}`).join()}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
    ]);
  };
  try {
    const restore = await secondsOf(() => Promise.all(members.map(restoreOne)));
    const start = await secondsOf(() => {
      for (const member of members) member.start();
      return Promise.any(members.map((member) => member.untilServing()));
    });
    return { backup, restore, start };
  } finally {
    for (const member of members) member.client.close();
    await Promise.all(members.map((member) => member.kill()));
    rmSync(dir, { recursive: true });
  }
}

async function measure(cluster: TestCluster) {
  await untilRestorable(cluster);
  for (const { dataDir } of cluster.hosts)
    rmSync(path.join(dataDir, 'data-trashcan'), { recursive: true, force: true });
  const hand = await byHand(cluster);
  let name: string;
  const backup = await secondsOf(async () => ({ name } = await ctl(cluster, 'backup', 'create')));
  return { hand, backup, ...(await timeRestore(cluster, name)) };
}

async function measureSize(sizeMb: number) {
  const cluster = await TestCluster.create(LARGE);
  try {
    await startFilled(cluster, (client) => fill(client, sizeMb * 1e6));
    const runs = await sample(() => measure(cluster), runCount(sizeMb > 1000 ? 1 : 5));
    return { sizeMb, runs, peaks: peaksOf(cluster) };
  } finally {
    if (process.env.SHOW_LOGS) console.error(cluster.logs());
    await cluster.close();
  }
}

const results: Awaited<ReturnType<typeof measureSize>>[] = [];
for (const sizeMb of SIZES_MB) results.push(await measureSize(sizeMb));

const rows = results.flatMap(({ sizeMb, runs, peaks }): Row[] => {
  const row = (what: string, of: (run: (typeof runs)[0]) => number, unit: string, target?: number) => ({
    what: `${sizeMb} MB: ${what}`,
    samples: runs.map(of),
    unit,
    target,
  });
  return [
    row('backup', (run) => run.backup, 's'),
    row('backup by hand', (run) => run.hand.backup, 's'),
    row('backup against by hand', (run) => run.backup / run.hand.backup, '×', 0.8),
    row('restore, from the command to serving', (run) => run.restore, 's'),
    row('restore by hand', (run) => run.hand.restore, 's'),
    row('restore against by hand', (run) => run.restore / run.hand.restore, '×', sizeMb > 1000 ? 1.2 : 1.5),
    row("etcd's start by hand", (run) => run.hand.start, 's'),
    row('clients locked out', (run) => run.lockedOut, 's'),
    row("locked out, beyond etcd's start", (run) => run.lockedOut - run.hand.start, 's', 0.5),
    { what: `${sizeMb} MB: each daemon's peak memory`, samples: peaks, unit: 'MB', target: 150 },
  ];
});
const [first, last] = [results[0], results.at(-1)];
for (const job of first === last ? [] : (['backup', 'restore'] as const)) {
  const perMb = ({ sizeMb, runs }: typeof first) => median(runs.map((run) => run[job])) / sizeMb;
  const what = `Time for each MB of a ${job}, ${last.sizeMb} MB against ${first.sizeMb} MB`;
  rows.push({ what, samples: [perMb(last) / perMb(first)], unit: '×', target: 1 });
}
printResults(rows, 'three hosts on loopback with TLS, one disk, a file store, 8 kB values');
