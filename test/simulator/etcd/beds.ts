import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { loopbackAddress, PlainMember, testBinaries } from '../../parts/plain-etcd.js';
import { Chance } from '../chance.js';
import { Scheduler } from '../scheduler.js';
import { Life } from '../seams/life.js';
import { Boot } from './boot.js';
import { SimulatedClient } from './client.js';
import type { EtcdData } from './data.js';
import type { EtcdProcess } from './process.js';
import { Raft } from './raft.js';

/** One etcd, real or simulated, as the contract drives it. */
export interface BedMember {
  name: string;
  /** What it tells the others as it first starts. */
  peerUrl: string;
  client: SimulatedClient | PlainMember['client'];
  start(options?: { cluster?: BedMember[]; state?: 'new' | 'existing'; version?: string }): Promise<void>;
  kill(): Promise<void>;
  /** Has it listen elsewhere from its next start, and returns that URL. */
  moveHouse(): string;
  /** Undefined while it runs; then, its last words. */
  exit(): string | undefined;
  put(): Promise<void>;
  raiseAlarm(memberId: bigint): Promise<void>;
}

export interface Bed {
  newMember(): BedMember;
  sleep(ms: number): Promise<void>;
  nowMs(): number;
  /** Time passes only within this. */
  run(script: () => Promise<void>): Promise<void>;
  close(): Promise<void>;
}

export async function realBed(version: string): Promise<Bed> {
  const directory = await mkdtemp(path.join(tmpdir(), 'contract-'));
  const programs: PlainMember[] = [];
  const newMember = (): BedMember => {
    const variables: Record<string, string> = { ETCD_STRICT_RECONFIG_CHECK: 'true' };
    const plain = new PlainMember(`member-${programs.length}`, '', directory, { size: 3, variables });
    programs.push(plain);
    return {
      name: plain.name,
      peerUrl: plain.peerUrl,
      client: plain.client,
      async start({ cluster, state, version: wanted = version } = {}) {
        Object.assign(plain, { program: await testBinaries.find(wanted) });
        if (!wanted.startsWith('3.3.')) variables.ETCD_PRE_VOTE = 'true';
        plain.start(cluster as unknown as PlainMember[], state);
      },
      kill: () => plain.kill(),
      moveHouse: () => (variables.ETCD_LISTEN_PEER_URLS = `http://${loopbackAddress()}:23800`),
      exit: () => ((plain.process.exitCode ?? plain.process.signalCode) === null ? undefined : plain.log()),
      put: async () => void (await plain.client.raw.put('key').value('value')),
      raiseAlarm: (memberId) => plain.client.raiseAlarm({ memberId, type: 'NOSPACE' }),
    };
  };
  return {
    newMember,
    sleep: (ms) => delay(ms),
    nowMs: () => performance.now(),
    run: (script) => script(),
    async close() {
      for (const { client } of programs) client.close();
      await Promise.all(programs.map((plain) => plain.kill()));
      await rm(directory, { recursive: true, force: true });
    },
  };
}

export async function simulatedBed(version: string): Promise<Bed> {
  const scheduler = new Scheduler();
  const raft = new Raft({ scheduler, chance: new Chance(1), carries: () => true, trace() {} });
  const boot = new Boot(raft);
  const life = new Life(scheduler, { rate: 1, wallOffsetMs: 0 });
  let count = 0;
  const newMember = (): BedMember => {
    const site = { name: `member-${count++}`, authority: { signer: 'ca' } };
    const peerUrl = `http://${site.name}`;
    let listening = peerUrl;
    let data: EtcdData | undefined;
    let process: EtcdProcess | undefined;
    let exit: string | undefined;
    return {
      name: site.name,
      peerUrl,
      client: new SimulatedClient(raft, boot, life, () => process),
      async start({ cluster = [], state = 'existing', version: wanted = version } = {}) {
        const launch = {
          version: wanted,
          peerUrl: listening,
          quarantined: false,
          trusted: ['ca'],
          settings: 0,
        };
        exit = undefined;
        try {
          data ??= boot.makeData(site, launch, { token: 'token', state, nodes: cluster });
          process = boot.start(site, data, launch);
          process.onExit = (why) => (exit = why);
        } catch (error) {
          exit = error.message;
        }
      },
      kill: async () => process && raft.exit(process, 'killed'),
      moveHouse: () => (listening += '.new'),
      exit: () => exit,
      put: async () => void raft.write(process, 1),
      async raiseAlarm(memberId) {
        raft.commit(raft.leaderFor(process), { alarms: [{ memberId, type: 'NOSPACE' }] });
      },
    };
  };
  return {
    newMember,
    sleep: (ms) => scheduler.sleep(ms),
    nowMs: () => scheduler.nowMs,
    run: (script) => scheduler.run(script),
    close: async () => {},
  };
}
