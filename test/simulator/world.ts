import type { Observation } from '../../src/cluster/observation.js';
import type { RecordedHost } from '../../src/cluster/record.js';
import type { Verdict } from '../../src/cluster/verdict.js';
import { ManagerError } from '../../src/runtime/errors.js';
import { MemoryStore } from '../store/memory-store.js';
import { Chance } from './chance.js';
import { Archive } from './checks/archive.js';
import { Epochs } from './checks/epochs.js';
import { Leadership } from './checks/leadership.js';
import { Ledger } from './checks/ledger.js';
import { checkOverwrites } from './checks/prefixes.js';
import { Stewardship } from './checks/stewardship.js';
import { Boot } from './etcd/boot.js';
import { Raft } from './etcd/raft.js';
import { Host, type Daemon } from './host.js';
import { Forger } from './mistakes.js';
import { Operator } from './operator.js';
import { Rehearsal } from './rehearsal.js';
import { Scheduler } from './scheduler.js';
import { Legacy } from './seams/import-work.js';
import { START_OF_TIME_MS } from './seams/life.js';
import { Network } from './seams/network.js';
import { chooseSetting, type Setting } from './setting.js';

export interface Failure {
  /** Such as `rule 5` or `convergence`. */
  check: string;
  message: string;
}

/** Strikes just before one of the effects to come. */
export interface Trap {
  effectsLeft: number;
  /** Only effects that start with this count. */
  only: string;
  spring(host: Host, what: string): void;
}

/** Everything in one run. */
export class World {
  readonly scheduler = new Scheduler();
  readonly chance: Chance;
  readonly setting: Setting;
  readonly hosts: Host[];
  readonly network = new Network(this);
  readonly bucket = new MemoryStore(() => this.wallMs);
  readonly legacy = new Legacy();
  readonly raft: Raft;
  readonly boot: Boot;
  readonly ledger = new Ledger(this);
  readonly archive = new Archive(this);
  readonly epochs = new Epochs(this);
  readonly leadership = new Leadership(this);
  readonly stewardship = new Stewardship(this);
  readonly operator = new Operator(this);
  readonly forger = new Forger(this);
  readonly rehearsal = new Rehearsal(this);
  /** What happened at least once, to show what the seeds cover. */
  readonly seen = new Set<string>();
  readonly traces: boolean;
  traps: Trap[] = [];
  /** The hours and days that have passed with nothing happening. */
  skippedMs = 0;
  /** When a fault last struck etcd. The manager cannot know of one that came after it looked. */
  upsetMs = 0;
  lastPass: { host: Host; atMs: number; cluster: Observation; verdict: Verdict } | undefined;
  failure: Failure | undefined;

  constructor(
    seed: number,
    private readonly print?: (line: string) => void,
  ) {
    this.traces = print !== undefined;
    this.chance = new Chance(seed);
    this.setting = chooseSetting(this.chance, seed);
    this.hosts = this.setting.names.map((name) => new Host(this, name));
    this.raft = new Raft({
      scheduler: this.scheduler,
      chance: this.chance,
      carries: (a, b) => this.network.carriesEtcd(a as Host, b as Host),
      trace: (who, text) => this.trace(who, text),
      onReady: (process) => (process.site as Host).etcdIsReady(),
      onDefragment: (process) => this.stewardship.defragmenting(process),
      onTransaction: (head, keys) => checkOverwrites(this, head, keys),
      onReconfigure: (leader, next, via) => via && this.stewardship.reconfiguring(leader, next, via),
    });
    this.boot = new Boot(this.raft);
  }

  get wallMs(): number {
    return START_OF_TIME_MS + this.scheduler.nowMs + this.skippedMs;
  }

  trace(who: string, text: string): void {
    this.print?.(`${(this.scheduler.nowMs / 1000).toFixed(3).padStart(8)}  ${who.padEnd(8)}  ${text}`);
  }

  fail(check: string, message: string): void {
    if (this.failure) return;
    this.failure = { check, message };
    this.trace('FAILED', `${check}: ${message}`);
    this.scheduler.halt();
  }

  crashed(error: unknown): void {
    this.fail('exception', error instanceof Error ? (error.stack ?? error.message) : String(error));
  }

  /** Any other error than the product's own is a bug, even where a caller would swallow it. */
  expected(error: unknown): unknown {
    if (!(error instanceof ManagerError) && (error as Error)?.name !== 'AbortError') this.crashed(error);
    return error;
  }

  expecting<T>(work: Promise<T>): Promise<T> {
    return work.catch((error) => Promise.reject(this.expected(error)));
  }

  upset(): void {
    this.upsetMs = this.scheduler.nowMs;
    this.raft.stir();
  }

  beforeEffect(host: Host, what: string): void {
    for (const trap of this.traps) {
      if (!what.startsWith(trap.only) || (trap.effectsLeft -= 1) >= 0) continue;
      this.traps = this.traps.filter((other) => other !== trap);
      return trap.spring(host, what);
    }
  }

  daemonStarted(host: Host, daemon: Daemon): void {
    this.leadership.watch(host, daemon);
    this.stewardship.watch(host, daemon);
    this.archive.watch(host, daemon);
  }

  passed(host: Host, cluster: Observation, verdict: Verdict): void {
    this.lastPass = { host, atMs: this.scheduler.nowMs, cluster, verdict };
    this.leadership.passed(host);
    this.operator.sees(cluster);
  }

  /** What a call to the etcd at a recorded address shows. */
  servesAt({ endpoint }: RecordedHost, clusterId: bigint, caller?: Host): boolean {
    const host = this.hosts.find((each) => each.endpoint === endpoint);
    if (!host || (caller && !this.network.carriesEtcd(caller, host))) return false;
    return (
      this.raft.serves(host.etcd) && !host.etcd.launch.quarantined && host.etcd.data.clusterId === clusterId
    );
  }

  /** The host whose daemon leads, or else any. */
  leaderOrAny(): Host {
    const leads = ({ daemon }: Host) => daemon?.node.election.leadingTerm() !== undefined;
    return this.hosts.find(leads) ?? this.chance.pick(this.hosts);
  }
}
