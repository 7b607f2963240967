// Three members on loopback: how soon they form and heal, what a daemon's restart costs, and an idle daemon.
// Usage: npm run bench -- lifecycle. BENCH_RUNS sets the runs, and IDLE_SECONDS the idle time.
import { spawn } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { StatusServiceService as STATUS } from '../../src/generated/etcdmanager/v1/status.js';
import { DEFAULT_ETCD } from '../../test/parts/programs.js';
import { TestCluster } from '../harness/cluster.js';
import type { TestHost } from '../harness/host.js';
import { CLEAN_ENV, run as runProgram } from '../harness/programs.js';
import { until } from '../harness/until.js';
import { Writer } from '../harness/writer.js';
import { cpuSeconds, residentMb } from './shared/process-usage.js';
import { sample, secondsOf } from './shared/statistics.js';
import { printResults } from './shared/table.js';

const IDLE_SECONDS = Number(process.env.IDLE_SECONDS ?? 60);
/** The supervisor pauses before it restarts an etcd that twice lived for under 10 s. */
const STEADY_MS = 11_000;
/** etcd adds no member until its peers have been connected for 5 s. */
const SETTLED_MS = 6000;
/** What any program must load to speak gRPC over TLS. */
const LOAD_MODULES = "for (const name of ['crypto', 'dns', 'fs/promises', 'http2', 'tls']) require(name);";

let cluster: TestCluster | undefined;

/** Asks over one connection, since a handshake for each look would slow what is measured. */
async function untilStatus(host: TestHost, what: string, check): Promise<void> {
  let channel = host.channel();
  const look = async () => {
    if (channel.state === 'failed') {
      channel.close();
      channel = host.channel();
    }
    return check(await channel.call(STATUS.getStatus, { local: true }, { timeoutMs: 15_000 }));
  };
  await until(what, look, { everyMs: 100 }).finally(() => channel.close());
}

const untilThreeVoters = (host: TestHost) =>
  untilStatus(
    host,
    'three healthy voters',
    ({ members }) => members.filter(({ role, healthy }) => role === 'voter' && healthy).length === 3,
  );

async function form(): Promise<number> {
  await cluster?.close();
  cluster = await TestCluster.create({ firstBoot: true });
  return secondsOf(() => untilThreeVoters(cluster.hosts.map((host) => host.start())[0]));
}

async function killEtcd(host: TestHost): Promise<number> {
  await delay(STEADY_MS / cluster.hosts.length);
  const pid = host.etcdPid();
  const serves = () => {
    // A new connection each time, so that no back-off of the client's is measured.
    host.closeClient();
    return host.client().linearizableRevision({ timeoutMs: 5000 });
  };
  process.kill(pid, 'SIGKILL');
  return secondsOf(async () => {
    await until('another etcd', () => (host.etcdPid() ?? pid) !== pid, { everyMs: 20 });
    await until('it to serve', serves, { everyMs: 50 });
  });
}

async function killLeadersHost(): Promise<number> {
  const leader = await cluster.leader();
  const others = cluster.hosts.filter((host) => host !== leader);
  const marks = others.map((host) => host.log().length);
  // Status would first wait for the dead host and for etcd's own election.
  const follows = (host: TestHost, index: number) =>
    new RegExp(`following (?!${leader.name})`).test(host.log().slice(marks[index]));
  const seconds = await secondsOf(async () => {
    await leader.powerOff();
    await until('a new leader', () => others.some(follows), { everyMs: 20 });
  });
  await cluster.start();
  return seconds;
}

async function blankDisk(host: TestHost, afterMs = 0): Promise<number> {
  await delay(afterMs);
  await host.wipe();
  const seconds = await secondsOf(() => untilThreeVoters(host.start()));
  await cluster.untilHealthy();
  return seconds;
}

async function writesMissedInRestart(signal: NodeJS.Signals): Promise<number> {
  const host = await cluster.leader();
  const writer = new Writer(() => [host.client()], { everyMs: 10, timeoutMs: 1000 });
  await writer.progress();
  const failuresBefore = writer.failures;
  await host.stop(signal);
  await cluster.start();
  await writer.verify();
  return writer.failures - failuresBefore;
}

async function idle() {
  await cluster.until('the first backup', ({ backups }) => backups?.newest);
  await delay((IDLE_SECONDS * 1000) / 2);
  const pids = cluster.hosts.map(({ daemon }) => daemon.pid);
  const before = pids.map(cpuSeconds);
  await delay(IDLE_SECONDS * 1000);
  return {
    memory: pids.map((pid) => residentMb(pid)),
    own: pids.map((pid) => residentMb(pid, 'own')),
    cpu: pids.map((pid, index) => ((cpuSeconds(pid) - before[index]) / IDLE_SECONDS) * 100),
  };
}

async function idleNodeMb(script: string): Promise<number> {
  const node = spawn('node', ['-e', `${script} setTimeout(() => {}, 60_000)`], { env: CLEAN_ENV });
  await delay(2000);
  const mb = residentMb(node.pid);
  node.kill();
  return mb;
}

async function baseline(what: string, script: string) {
  const start = () => secondsOf(() => runProgram('node', ['-e', `${script} 0`]));
  return {
    memory: { what: `${what}: memory`, samples: await sample(() => idleNodeMb(script)), unit: 'MB' },
    start: { what: `${what}: start and exit`, samples: await sample(start), unit: 's' },
  };
}

async function ctlStatus(): Promise<void> {
  const { code, stdout } = await cluster.ctl('status');
  if (code !== 0) throw new Error(`the cluster is not healthy:\n${stdout}`);
}

try {
  const inTurn = (run: number) => cluster.hosts[run % cluster.hosts.length];
  const formed = await sample(form);
  const { memory, own, cpu } = await idle();
  const asked = await sample(() => secondsOf(ctlStatus));
  const bare = await baseline('Bare Node', '');
  const loaded = await baseline('Node with its TLS and HTTP/2 modules', LOAD_MODULES);
  const restarted = await sample((run) => killEtcd(inTurn(run)));
  const elected = await sample(killLeadersHost);
  const healed = await sample((run) => blankDisk(inTurn(run)));
  const healedSettled = await sample((run) => blankDisk(inTurn(run), SETTLED_MS));
  const missed = await sample((run) => writesMissedInRestart(run % 2 ? 'SIGKILL' : 'SIGUSR2'));
  printResults(
    [
      { what: 'Start to three healthy voters', samples: formed, unit: 's', target: 5 },
      { what: 'etcd killed, to serving again', samples: restarted, unit: 's', target: 1.5 },
      { what: "Leader's host killed, to a new leader", samples: elected, unit: 's', target: 3 },
      {
        what: 'Blank disk just after a change, to three healthy voters',
        samples: healed,
        unit: 's',
        target: 8,
      },
      {
        what: 'Blank disk on a settled cluster, to three healthy voters',
        samples: healedSettled,
        unit: 's',
        target: 8,
      },
      { what: 'Writes missed while a daemon restarts', samples: missed, target: 0 },
      { what: 'Idle daemon: memory', samples: memory, unit: 'MB', target: 70 },
      { what: "Of that, its own and not Node's files", samples: own, unit: 'MB' },
      bare.memory,
      loaded.memory,
      { what: 'Idle daemon: share of a core', samples: cpu, unit: '%', target: 1 },
      { what: 'etcd-manager-ctl status', samples: asked, unit: 's', target: 0.2 },
      bare.start,
      loaded.start,
    ],
    `etcd ${DEFAULT_ETCD}, idle for ${IDLE_SECONDS} s`,
  );
} catch (error) {
  console.error(cluster?.logs());
  throw error;
} finally {
  await cluster?.close();
}
