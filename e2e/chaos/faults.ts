import { existsSync, readdirSync, rmSync, statfsSync } from 'node:fs';
import path from 'node:path';
import { Chance } from '../../test/simulator/chance.js';
import { damage } from '../harness/damage.js';
import { PORTS, type TestHost } from '../harness/host.js';
import { until } from '../harness/until.js';
import type { StoreFault } from './failing-store.js';
import { pick } from './schedule.js';
import { DISK_BYTES, execute, type World } from './world.js';

/** Faults overlap, so healing one must be harmless whatever the others have done. */
export type Heal = () => unknown;

export interface FaultKind {
  /** It ends the host's daemon, so it never hits the elder. */
  endsDaemon?: boolean;
  /** It destroys a member's data, which the cluster survives only so often at once. */
  destroys?: boolean;
  inject(host: TestHost, world: World, chance: number): Promise<Heal> | Heal;
}

function signal(pid: number | undefined, name: NodeJS.Signals): void {
  try {
    if (pid) process.kill(pid, name);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

const daemonPid = (host: TestHost) => (host.isUp ? host.daemon.pid : undefined);

function freezing(pidsOf: (host: TestHost) => (number | undefined)[]): FaultKind {
  return {
    inject(host) {
      const pids = pidsOf(host);
      for (const pid of pids) signal(pid, 'SIGSTOP');
      return () => pids.forEach((pid) => signal(pid, 'SIGCONT'));
    },
  };
}

function ending(end: (host: TestHost, world: World, chance: number) => Promise<unknown>): FaultKind {
  return {
    endsDaemon: true,
    async inject(host, world, chance) {
      const { ended } = world;
      ended.add(host);
      await end(host, world, chance);
      return () => ended.delete(host) && host.start();
    },
  };
}

function stopping(name: NodeJS.Signals): FaultKind {
  return ending(async (host) => {
    signal(daemonPid(host), name);
    signal(daemonPid(host), 'SIGCONT');
    await until(`${host.name}'s daemon to end on ${name}`, () => !host.isUp, { everyMs: 20 });
  });
}

/** A power cut that harms the member's files. A spare has none, and only loses power. */
function damaging(part: 'log' | 'database', harm: 'flipped' | 'missing'): FaultKind {
  const kind = ending(async (host, { damaged }, chance) => {
    await host.powerOff();
    if (!existsSync(path.join(host.dataDir, 'data'))) return;
    damage(host, part, harm, new Chance(chance * 2 ** 32));
    damaged.add(host);
  });
  return { ...kind, destroys: true };
}

let tables = 0;

/** Drops packets at one host. `matchesOf` gives the nftables matches for what arrives and what leaves. */
function cutting(
  matchesOf: (others: string[], chance: number) => { input?: string[]; output?: string[] },
): FaultKind {
  return {
    async inject(host, { cluster }, chance) {
      const others = cluster.hosts.filter((other) => other !== host).map(({ address }) => address);
      const table = `inet cut${++tables}`;
      const chains = Object.entries(matchesOf(others, chance)).map(([hook, matches]) => {
        const rules = matches.map((match) => `${match} drop;`).join(' ');
        return `chain ${hook} { type filter hook ${hook} priority 0; ${rules} };`;
      });
      const nft = (script: string) => execute(...host.wrapper, 'nft', script);
      await nft(`table ${table} { ${chains.join(' ')} }`);
      return () => nft(`delete table ${table}`);
    },
  };
}

const from = (addresses: string[]) => `ip saddr { ${addresses.join()} }`;
const to = (addresses: string[]) => `ip daddr { ${addresses.join()} }`;
const onPort = (port: number) => (others: string[]) => ({
  input: [`${from(others)} tcp dport ${port}`, `${from(others)} tcp sport ${port}`],
  output: [`${to(others)} tcp dport ${port}`, `${to(others)} tcp sport ${port}`],
});

function failing(which: keyof World['fronts'], mode: StoreFault['mode']): FaultKind {
  return {
    inject: ({ address }, { fronts }, chance) =>
      fronts[which].fail({ mode, address: (chance * 100) % 1 < 0.3 ? address : undefined }),
  };
}

/** Shrinks the file system to what it holds, and takes up whatever is freed meanwhile. */
async function fillDisk({ dataDir }: TestHost): Promise<Heal> {
  const resize = (bytes: number) => execute('mount', '-n', '-o', `remount,size=${bytes}`, dataDir);
  const shrink = async () => {
    const { blocks, bfree, bsize } = statfsSync(dataDir);
    return bfree === 0 || resize(Math.max(1, blocks - bfree) * bsize);
  };
  await until('the disk to be full', shrink, { everyMs: 10 });
  let shrinking: Promise<unknown> = Promise.resolve();
  const timer = setInterval(() => (shrinking = shrinking.then(shrink).catch(() => {})), 500);
  return async () => {
    clearInterval(timer);
    await shrinking;
    await resize(DISK_BYTES);
  };
}

export const FAULTS: Record<string, FaultKind> = {
  'kill-daemon': ending((host) => host.stop('SIGKILL')),
  'stop-daemon': stopping('SIGTERM'),
  'swap-daemon': stopping('SIGUSR2'),
  'power-off': ending((host) => host.powerOff()),
  'wipe-disk': {
    ...ending(async (host) => {
      await host.powerOff();
      for (const entry of readdirSync(host.dataDir))
        rmSync(path.join(host.dataDir, entry), { recursive: true });
    }),
    destroys: true,
  },
  'flip-log': damaging('log', 'flipped'),
  'lose-database': damaging('database', 'missing'),
  'fill-disk': { inject: fillDisk },
  'kill-etcd': {
    inject(host) {
      signal(host.etcdPid(), 'SIGKILL');
      return () => {};
    },
  },
  'freeze-daemon': freezing((host) => [daemonPid(host)]),
  'freeze-etcd': freezing((host) => [host.etcdPid()]),
  'freeze-host': freezing((host) => [daemonPid(host), host.etcdPid()]),
  isolate: cutting((others) => ({ input: [from(others)], output: [to(others)] })),
  'cut-link': cutting((others, chance) => ({ input: [from([pick(others, (chance * 100) % 1)])] })),
  // TCP needs packets both ways, so a one-way cut is one of the calls that a side makes.
  'cut-calls-in': cutting((others) => ({
    input: [`${from(others)} tcp dport { ${PORTS.grpc}, ${PORTS.peer} }`],
  })),
  'cut-calls-out': cutting((others) => ({
    output: [`${to(others)} tcp dport { ${PORTS.grpc}, ${PORTS.peer} }`],
  })),
  'cut-daemons': cutting(onPort(PORTS.grpc)),
  'cut-etcds': cutting(onPort(PORTS.peer)),
  'store-refuses': failing('store', 'refuse'),
  'store-hangs': failing('store', 'hang'),
  'store-denies-writes': failing('store', 'deny-writes'),
  'store-loses-replies': failing('store', 'lose-replies'),
  'mirror-refuses': failing('mirror', 'refuse'),
  'mirror-hangs': failing('mirror', 'hang'),
  'mirror-loses-replies': failing('mirror', 'lose-replies'),
};
