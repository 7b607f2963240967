// This daemon and kOps' Go etcd-manager in turns, each as shipped, on the same hosts, etcd, data and clocks.
// Usage: PEER_BIN=DIR npm run bench -- beside-go. BENCH_RUNS sets the runs, and BENCH_SIZE_MB the database.
import { statSync } from 'node:fs';
import { loadavg } from 'node:os';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { listBackupNames } from '../../src/archive/catalog.js';
import { backupKey } from '../../src/archive/names.js';
import { Serial } from '../../src/runtime/serial.js';
import { DEFAULT_ETCD } from '../../test/parts/programs.js';
import type { TestHost } from '../harness/host.js';
import { put } from '../harness/restoring.js';
import { until } from '../harness/until.js';
import { goPrograms, refuse } from '../interop/go-programs.js';
import { MixedHosts, SLOWLY } from '../interop/mixed-hosts.js';
import { goDaemon, ourDaemon, type Contender } from './shared/contenders.js';
import { fill, fillWhile } from './shared/fill.js';
import { residentMb } from './shared/process-usage.js';
import { median, runCount, secondsOf } from './shared/statistics.js';
import { figure, printTable } from './shared/table.js';

if (!process.env.PEER_BIN) {
  console.log("Left out: kOps' Go etcd-manager, since PEER_BIN does not name the folder of its programs.");
  process.exit(0);
}
const PROGRAMS = goPrograms();
const SIZE_MB = Number(process.env.BENCH_SIZE_MB ?? 250);
if (!(SIZE_MB > 0)) refuse('BENCH_SIZE_MB must be a number above 0');
const CLOSELY = { ...SLOWLY, everyMs: 100 };
const PROBE = '/probe';
/** etcd adds no member for five seconds after a peer has connected. */
const SETTLED_MS = 6000;

/** The first cluster is filled to the size, and each later one with as many keys. */
let keyCount: number | undefined;

/** A linearizable read, which no learner answers. On a new connection, so that no client's back-off is measured. */
async function probeOn(host: TestHost): Promise<string> {
  host.closeClient();
  const { kvs } = await host
    .client()
    .raw.kv.range({ key: Buffer.from(PROBE) }, { deadline: Date.now() + 5000 });
  return String(kvs[0]?.value ?? 'nothing');
}

const untilServing = (host: TestHost, pace = CLOSELY) =>
  until(`${host.name} to serve`, () => probeOn(host), pace);

/** Looking often at a cluster that waits would take CPU time from the one whose turn it is. */
const healingPace = (side: Contender) => (side.healsOnTimers ? SLOWLY : CLOSELY);

async function untilThreeVoters(hosts: TestHost[], pace = CLOSELY): Promise<void> {
  for (const host of hosts) await untilServing(host, pace);
  const voters = async () => (await hosts[0].client().members()).filter(({ isLearner }) => !isLearner);
  await until('three voters', async () => (await voters()).length === 3, pace);
}

async function killEtcd(side: Contender, host: TestHost): Promise<number> {
  const pid = side.pidOf(host, 'etcd');
  process.kill(pid, 'SIGKILL');
  return secondsOf(async () => {
    await until('another etcd', () => (side.pidOf(host, 'etcd') ?? pid) !== pid, { everyMs: 20 });
    await untilServing(host);
  });
}

async function killLeadersHost(side: Contender, hosts: TestHost[]): Promise<number> {
  const leader = await side.leader();
  const others = hosts.filter((host) => host !== leader);
  const marks = others.map((host) => side.log(host).length);
  const hasAnother = (host: TestHost, index: number) =>
    side.succession(leader).test(side.log(host).slice(marks[index]));
  const seconds = await secondsOf(async () => {
    await side.powerOff(leader);
    await until('a new leader', () => others.some(hasAnother), healingPace(side));
  });
  side.start(leader);
  await untilThreeVoters(hosts, healingPace(side));
  return seconds;
}

async function blankDisk(side: Contender, host: TestHost): Promise<number> {
  await side.powerOff(host);
  await host.wipe();
  return secondsOf(() => (side.start(host), untilThreeVoters(host.cluster.hosts, healingPace(side))));
}

/** The Go daemon has no command for it, so the clock runs from etcd's first byte to the backup's being listed. */
async function backUp(side: Contender, { cluster, hosts }: MixedHosts) {
  const newest = async () => (await listBackupNames(cluster.store)).at(-1);
  const before = await newest();
  await side.askForBackup();
  await until('a backup', async () => (await newest()) !== before, CLOSELY);
  const name = await newest();
  const beginnings = hosts
    .flatMap((host) => side.etcdLog(host).match(/^\{.*"sending database snapshot to client".*/gm) ?? [])
    .map((line) => Date.parse(JSON.parse(line).ts));
  if (beginnings.length === 0) throw new Error(`etcd ${DEFAULT_ETCD} logged no snapshot`);
  const listedMs = statSync(path.join(cluster.storeDir, backupKey(name, 'meta'))).mtimeMs;
  return { name, seconds: (listedMs - Math.max(...beginnings)) / 1000 };
}

async function restore(side: Contender, { cluster, hosts }: MixedHosts, backup: string) {
  await put(hosts[0], PROBE, 'later');
  const writer = cluster.writer({ everyMs: 20 });
  await writer.progress();
  const startMs = performance.now();
  const restored = async () => {
    for (const host of hosts)
      await until(
        `${host.name} to hold the backup`,
        async () => (await probeOn(host)) === 'backed up',
        CLOSELY,
      );
  };
  const [seconds] = await Promise.all([secondsOf(restored), side.askForRestore(backup)]);
  await writer.progress();
  await writer.stop();
  for (const host of hosts)
    if ((await host.client().countKeys()) < keyCount) throw new Error(`${host.name} lacks restored keys`);
  return { seconds, lockedOut: writer.longestGapMs(startMs) / 1000 };
}

/**
 * One run at a time has the machine. Go's healing is mostly timers, so it gives the machine up meanwhile. That nearly
 * halves the time that the whole takes.
 */
const machine = new Serial();

async function measure(mixed: MixedHosts, side: Contender) {
  const { hosts } = mixed;
  const loads: number[] = [];
  const atRest = async <T>(work: () => Promise<T>) => {
    await side.rest();
    loads.push(loadavg()[0]);
    return work();
  };
  const follower = async () => {
    const leader = await side.leader();
    return hosts.findLast((host) => host !== leader);
  };
  const memory = (which: 'now' | 'peak') =>
    Math.max(...hosts.map((host) => residentMb(side.pidOf(host, 'etcd-manager'), which)));

  async function form() {
    for (const host of hosts) await mixed.place(host);
    const formed = await secondsOf(() => (hosts.forEach(side.start), untilThreeVoters(hosts)));
    return { formed, idleMb: await atRest(async () => memory('now')) };
  }
  async function heal() {
    const healedAtOnce = await blankDisk(side, await follower());
    const settling = delay(SETTLED_MS);
    const healedLater = await atRest(async () => (await settling, blankDisk(side, await follower())));
    return { healedAtOnce, healedLater, elected: await atRest(() => killLeadersHost(side, hosts)) };
  }
  async function work() {
    const restarted = await atRest(async () => killEtcd(side, await follower()));
    const client = hosts[0].client();
    keyCount = await (keyCount
      ? fillWhile(client, (count) => count < keyCount)
      : fill(client, SIZE_MB * 1e6));
    await put(hosts[0], PROBE, 'backed up');
    const backup = await atRest(() => backUp(side, mixed));
    const earlierPeakMb = memory('peak');
    const restored = await atRest(() => restore(side, mixed, backup.name));
    return { restarted, backup, restored, peakMb: Math.max(earlierPeakMb, memory('peak')), loads };
  }
  return side.healsOnTimers
    ? { ...(await machine.run(form)), ...(await heal()), ...(await machine.run(work)) }
    : machine.run(async () => ({ ...(await form()), ...(await heal()), ...(await work()) }));
}

type Run = Awaited<ReturnType<typeof measure>>;

const LINES: [what: string, unit: string, of: (run: Run) => number][] = [
  ['Start to three healthy voters', 's', (run) => run.formed],
  ['etcd killed, to serving again', 's', (run) => run.restarted],
  ["Leader's host killed, to a new leader", 's', (run) => run.elected],
  ['Blank disk just after forming, to three voters', 's', (run) => run.healedAtOnce],
  ['Blank disk on a settled cluster, to three voters', 's', (run) => run.healedLater],
  [`${SIZE_MB} MB: backup, from the first byte to the store`, 's', (run) => run.backup.seconds],
  [`${SIZE_MB} MB: restore, from the command to serving`, 's', (run) => run.restored.seconds],
  [`${SIZE_MB} MB: clients locked out`, 's', (run) => run.restored.lockedOut],
  ['Largest daemon once formed', 'MB', (run) => run.idleMb],
  ["Largest daemon's peak, with the filling", 'MB', (run) => run.peakMb],
];

function loadOf(runs: Run[]): string {
  const loads = runs.flatMap((run) => run.loads);
  return `${median(loads).toFixed(1)} (at most ${Math.max(...loads).toFixed(1)})`;
}

/** The whole takes half an hour, so each run's figures are shown as it ends, and a run that fails stops no other. */
async function runOn(mixed: MixedHosts, side: Contender, title: string): Promise<Run[]> {
  try {
    const run = await measure(mixed, side);
    const figures = LINES.map(([, unit, of]) => figure(of(run), unit));
    console.log(`${title}, in the table's order: ${figures.join(', ')}; load ${loadOf([run])}`);
    return [run];
  } catch (error) {
    console.error(mixed.logs(), error);
    console.log(`${title} FAILED`);
    process.exitCode = 1;
    return [];
  } finally {
    await mixed.close();
  }
}

const newHosts = () => MixedHosts.create(PROGRAMS, DEFAULT_ETCD, { asShipped: true });
const ours: Run[] = [];
const goRuns: Promise<Run[]>[] = [];
for (let turn = 1; turn <= runCount(); turn++) {
  const our = await newHosts();
  ours.push(...(await runOn(our, ourDaemon(our), `Ours, run ${turn}`)));
  const their = await newHosts();
  goRuns.push(runOn(their, goDaemon(their), `Go, run ${turn}`));
}
const go = (await Promise.all(goRuns)).flat();

console.log();
printTable(
  [
    ['', 'Ours, median', 'Worst', 'Go, median', 'Worst', 'Go against ours'],
    ...LINES.map(([what, unit, of]) => {
      const [our, their] = [ours.map(of), go.map(of)];
      const values = [our, their].flatMap((samples) => [median(samples), Math.max(...samples)]);
      return [what, ...values.map((value) => figure(value, unit)), figure(median(their) / median(our), '×')];
    }),
  ],
  `Runs: ${ours.length} of ours and ${go.length} of Go; etcd ${DEFAULT_ETCD}, three hosts in namespaces with TLS, a file store, ` +
    `${keyCount} keys of 8 kB; load before a step ${loadOf(ours)} for ours and ${loadOf(go)} for Go`,
);
