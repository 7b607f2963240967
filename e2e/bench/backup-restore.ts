// Backs up and restores three members, beside the same jobs by hand. BENCH_SIZES_MB=250,2500 chooses the sizes.
import { execFile } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { partPath } from '../../test/parts/programs.js';
import { TestCluster } from '../harness/cluster.js';
import { CLEAN_ENV, CTL } from '../harness/programs.js';
import { fill } from './shared/fill.js';
import { residentMb } from './shared/process-usage.js';
import { median, runCount, sample, secondsOf } from './shared/statistics.js';
import { printResults, type Row } from './shared/table.js';

const SIZES_MB = (process.env.BENCH_SIZES_MB ?? '250,2500').split(',').map(Number);
if (!SIZES_MB.every((size) => size > 0)) throw new Error('BENCH_SIZES_MB must be like 250,2500');

const exec = promisify(execFile);

/** With no time limit, unlike the stories' own. */
async function ctl({ hosts, pkiDir }: TestCluster, ...args: string[]) {
  const reach = [`--endpoint=${hosts[0].endpoint}`, `--pki-dir=${pkiDir}`];
  return JSON.parse((await exec(CTL, [...reach, ...args, '-o', 'json'], { env: CLEAN_ENV })).stdout);
}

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
  const restoreOne = async ({ name }) => {
    await exec('sh', ['-c', 'gunzip < "$0" > "$1"', file('db.gz'), file(`${name}.db`)]);
    await exec(partPath('etcdutl', 'etcdutl'), [
      'snapshot',
      'restore',
      file(`${name}.db`),
      `--data-dir=${file(name)}`,
    ]);
  };
  const restore = await secondsOf(() => Promise.all(cluster.hosts.map(restoreOne)));
  rmSync(dir, { recursive: true });
  return { backup, restore };
}

async function measure(cluster: TestCluster) {
  // Each epoch begins with a backup, which must not run beside what is timed.
  await cluster.until('the first backup', ({ journal }) => journal?.restorableFrom, { timeoutMs: 900_000 });
  for (const { dataDir } of cluster.hosts)
    rmSync(path.join(dataDir, 'data-trashcan'), { recursive: true, force: true });
  const hand = await byHand(cluster);
  let name: string;
  const backup = await secondsOf(async () => ({ name } = await ctl(cluster, 'backup', 'create')));

  const writer = cluster.writer({ everyMs: 20 });
  await writer.progress();
  const startMs = performance.now();
  const { outcome } = await ctl(cluster, 'restore', name, '--yes');
  await writer.progress();
  await writer.stop();
  const began = BigInt(/started at revision (\d+)/.exec(outcome.message)[1]);
  const restore = (writer.acknowledged.find(({ revision }) => revision > began).atMs - startMs) / 1000;
  return { hand, backup, restore, lockedOut: writer.longestGapMs(startMs) / 1000 };
}

async function measureSize(sizeMb: number) {
  const cluster = await TestCluster.create({ flags: ['--quota-backend-bytes=8GiB'] });
  try {
    for (const host of cluster.hosts) host.flags = ['--journal-interval=0'];
    await fill((await cluster.start()).hosts[0].client(), sizeMb * 1e6);
    // New daemons, with the journal on, so that their peak is not the filling's.
    await Promise.all(cluster.hosts.map((host) => host.stop('SIGUSR2')));
    for (const host of cluster.hosts) host.flags = [];
    await ctl(await cluster.start(), 'backup', 'create');
    const runs = await sample(() => measure(cluster), runCount(sizeMb > 1000 ? 1 : 3));
    return { sizeMb, runs, peaks: cluster.hosts.map(({ daemon }) => residentMb(daemon.pid, 'peak')) };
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
    row('restore against by hand', (run) => run.restore / run.hand.restore, '×', 3),
    row('clients locked out', (run) => run.lockedOut, 's', sizeMb <= 250 ? 5 : undefined),
    { what: `${sizeMb} MB: each daemon's peak memory`, samples: peaks, unit: 'MB', target: 200 },
  ];
});
const [first, last] = [results[0], results.at(-1)];
for (const job of first === last ? [] : (['backup', 'restore'] as const)) {
  const perMb = ({ sizeMb, runs }: typeof first) => median(runs.map((run) => run[job])) / sizeMb;
  const what = `Time for each MB of a ${job}, ${last.sizeMb} MB against ${first.sizeMb} MB`;
  rows.push({ what, samples: [perMb(last) / perMb(first)], unit: '×', target: 1 });
}
printResults(rows, 'three hosts on loopback with TLS, one disk, a file store, 8 kB values');
