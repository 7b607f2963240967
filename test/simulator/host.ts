import { yes } from '../../src/cluster/known.js';
import type { BackupTools } from '../../src/api/backups/open-target.js';
import type { ImportOffer } from '../../src/cluster/operations/import/state.js';
import type { MemberUrls } from '../../src/cluster/membership.js';
import { PROTOCOL_LEVEL } from '../../src/cluster/releases.js';
import type { HostFacts } from '../../src/cluster/report.js';
import { BackupDutyHolder } from '../../src/node/backup-duty.js';
import { ClusterNode } from '../../src/node/cluster-node.js';
import { silentLog, type Log } from '../../src/runtime/log.js';
import type { ObjectStore } from '../../src/store/object-store.js';
import { QUOTA_BYTES } from './etcd/database.js';
import type { EtcdProcess } from './etcd/process.js';
import { SimulatedWork } from './seams/data-work.js';
import { Life, START_OF_TIME_MS, type HostClock } from './seams/life.js';
import { SimulatedLocalEtcd } from './seams/local-etcd.js';
import { Scratch } from './seams/scratch.js';
import { storeOf, type StoreFault } from './seams/store.js';
import { FIRST_AUTHORITY } from './seams/upkeep-work.js';
import { Disk, SimulatedVolume } from './seams/volume.js';
import { VERSIONS } from './setting.js';
import type { World } from './world.js';

const HOUR_MS = 3_600_000;

export interface Daemon {
  life: Life;
  node: ClusterNode;
  etcd: SimulatedLocalEtcd;
  store: ObjectStore;
  work: SimulatedWork;
  level: number;
  tools: BackupTools;
  scratch: Scratch;
  duty: BackupDutyHolder | undefined;
  importOffer?: ImportOffer;
  /** Ends what runs beside the node. */
  ending: AbortController | undefined;
  /** It has read its volume, and takes calls. */
  answers: boolean;
  stopping: boolean;
}

/** A machine with its disk, on which the product's own `ClusterNode` runs over simulated seams. */
export class Host {
  powered = true;
  /** Gone with its disk, until the operator puts a new host in its place. */
  destroyed = false;
  disk: Disk;
  urls: MemberUrls;
  daemon: Daemon | undefined;
  /** The last etcd that was started here. It outlives a daemon. */
  etcd: EtcdProcess | undefined;
  /** The edition of etcd's settings that the next daemon reads. */
  settings = 0;
  /** Of the release that the next daemon runs. */
  level = PROTOCOL_LEVEL;
  /** Their binaries answer `--version`, and exit when started as a member. */
  failingVersions: string[] = [];
  authority = FIRST_AUTHORITY;
  wasClockWrong = false;
  stagesWrongly = false;
  /** Is called once, when its next etcd begins to answer. */
  onEtcdReady: (() => void) | undefined;
  diskFails = false;
  diskFailures = 0;
  storeFault: StoreFault | undefined;
  readonly undiscovered = new Set<string>();
  readonly clock: HostClock;
  #furthestOffsetMs = 0;
  #moves = 0;

  constructor(
    private readonly world: World,
    readonly name: string,
  ) {
    this.disk = new Disk(world.chance.token());
    this.clock = { rate: 0.96 + 0.08 * world.chance.fraction(), wallOffsetMs: 0 };
    this.moveToNewAddress();
  }

  /** The latest time that its clock has shown, or would by now. */
  get furthestWallMs(): number {
    return START_OF_TIME_MS + this.world.scheduler.nowMs + this.#furthestOffsetMs;
  }

  get endpoint(): string {
    return `${this.name}.${this.#moves}:3996`;
  }

  stepClock(byMs: number): void {
    this.clock.wallOffsetMs += byMs;
    this.#furthestOffsetMs = Math.max(this.#furthestOffsetMs, this.clock.wallOffsetMs);
  }

  etcdIsReady(): void {
    const { onEtcdReady } = this;
    this.onEtcdReady = undefined;
    onEtcdReady?.();
  }

  moveToNewAddress(): void {
    const at = `https://${this.name}.${(this.#moves += 1)}`;
    this.urls = { peer: [`${at}:2380`], client: [`${at}:2379`], quarantine: [`${at}:3994`] };
  }

  /** Does nothing if a daemon runs, or the host is no more. */
  start(): void {
    if (this.daemon || this.destroyed) return;
    const { world, name } = this;
    world.trace(name, 'the daemon starts');
    this.powered = true;
    const life: Life = new Life(
      world.scheduler,
      this.clock,
      (what) => life.dead || world.beforeEffect(this, what),
    );
    const etcd = new SimulatedLocalEtcd(world, this, life, () => {
      node.member.wake();
      duty?.review();
    });
    const store = storeOf(world, this, life);
    const scratch = new Scratch(world, life);
    const duty = world.setting.archives
      ? this.#dutyOf({ life, store, etcd, scratch }, () => node)
      : undefined;
    const work = new SimulatedWork(world, this, life, store, duty?.runner);
    const node: ClusterNode = new ClusterNode({
      name,
      clusterName: 'etcd',
      level: this.level,
      urls: this.urls,
      expected: () => yes(world.setting.expectedNames),
      deadMemberGraceMs: world.setting.graceMs,
      clock: life,
      random: world.chance,
      log: this.#log(life),
      peers: world.network.peersOf(this, life),
      volume: new SimulatedVolume(world, this, life),
      etcd,
      store,
      work,
      endpoint: this.endpoint,
      trustsStore: world.setting.trustsStore,
      verifyCommand: (text, { signature }) => (signature === text ? 'the operator' : undefined),
      servesAt: (recorded, clusterId) => life.later(5, () => world.servesAt(recorded, clusterId, this)),
      // No simulated host takes over the address that another has left.
      probes: { daemonAt: async () => undefined, etcdAt: async () => false, prefer() {} },
      onStoreLoss: () => duty?.runner.storeWasLost(),
      hostFacts: () => Promise.resolve(this.#facts(daemon)),
      onChange: () => duty?.review(),
      onPass: (cluster, verdict) => {
        if (life.dead) return;
        duty?.remember(cluster);
        duty?.review();
        if (world.setting.encodes) node.statusOf(cluster, verdict);
        world.passed(this, cluster, verdict);
      },
    });
    const ending = duty && new AbortController();
    const live = () =>
      node.member.lastProbe.serving && !node.member.membership?.quarantined ? etcd.client() : undefined;
    const daemon: Daemon = {
      level: this.level,
      tools: { store, binaries: scratch, live } as never,
      life,
      node,
      etcd,
      store,
      work,
      scratch,
      duty,
      ending,
      answers: false,
      stopping: false,
    };
    if (world.setting.importsFrom) this.#inspectSource(daemon);
    this.daemon = daemon;
    world.daemonStarted(this, daemon);
    node
      .open()
      .then(() => {
        daemon.answers = true;
        return Promise.all([node.run(), duty?.run(ending.signal)]);
      })
      .catch((error) => world.crashed(error));
  }

  /** SIGKILL. etcd goes on. */
  killDaemon(): void {
    if (this.daemon) this.daemon.life.dead = true;
    this.daemon = undefined;
  }

  async stopDaemon(how: 'with-etcd' | 'leave-etcd'): Promise<void> {
    const { daemon } = this;
    if (!daemon || daemon.stopping) return;
    daemon.stopping = true;
    await daemon.life.later(0, () => {
      daemon.ending?.abort();
      return daemon.node.stop(how);
    });
    if (this.daemon === daemon) this.killDaemon();
  }

  killEtcd(why: string): void {
    if (this.etcd) this.world.raft.exit(this.etcd, why);
  }

  powerOff(): void {
    this.killDaemon();
    this.killEtcd('the power is cut');
    this.powered = false;
  }

  #dutyOf(
    { life, store, etcd, scratch }: Pick<Daemon, 'life' | 'store' | 'etcd' | 'scratch'>,
    node: () => ClusterNode,
  ) {
    const { chance, setting } = this.world;
    const runner = {
      host: this.name,
      store,
      binaries: scratch,
      intervalMs: HOUR_MS / 4,
      drillIntervalMs: 12 * HOUR_MS,
      retention: { hourlyMs: 4 * HOUR_MS, dailyMs: 72 * HOUR_MS },
      journalIntervalMs: 1000,
      journalRetentionMs: setting.journalRetentionMs,
      clock: life,
      random: chance,
      log: this.#log(life),
    };
    return new BackupDutyHolder({
      name: this.name,
      clock: life,
      runner,
      etcd,
      node,
      outside: { hold() {} },
      share() {},
    } as never);
  }

  #inspectSource(daemon: Daemon): void {
    daemon.importOffer = {};
    daemon.life.after(this.world.chance.spread(50, 3000), () => {
      if (!daemon.node.member.record) daemon.importOffer = { legacy: this.world.legacy.address };
      daemon.node.nudgeLeader();
    });
  }

  #backupFacts({ node, life, duty }: Daemon): HostFacts['backups'] {
    if (duty) return duty.runner.facts();
    if (node.election.leader()?.backupDaemon !== this.name || node.member.membership?.quarantined !== false)
      return undefined;
    const nowMs = life.wallMs();
    const none = { failures: 0, pruneErrors: [], pruneErrorCount: 0 };
    return { updatedMs: nowMs, sinceMs: nowMs, intervalMs: HOUR_MS / 4, drillIntervalMs: 0, ...none };
  }

  #facts(daemon: Daemon): HostFacts {
    return {
      endpoint: this.endpoint,
      daemonVersion: `0.${daemon.level}.0`,
      etcdVersions: VERSIONS,
      certificates: [],
      warnings: [],
      space: { quotaBytes: QUOTA_BYTES, defragThresholdBytes: 5e6 },
      hashIntervalMs: this.world.setting.hashIntervalMs,
      authorities: [this.authority],
      setAside: this.diskFails
        ? []
        : this.disk.trash.map(({ token }) => ({ token, atMs: 0, sizeBytes: 1e6 })),
      backups: this.#backupFacts(daemon),
      journal: daemon.duty?.runner.journalFacts(),
      importOffer: daemon.importOffer,
    };
  }

  #log(life: Life): Log {
    if (!this.world.traces) return silentLog;
    const say = (prefix: string) => (text: string) => life.dead || this.world.trace(this.name, prefix + text);
    return { debug: say(''), info: say(''), warn: say('warning: '), error: say('error: ') };
  }
}
