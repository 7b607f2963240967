import type { Membership, MemberUrls } from '../cluster/membership.js';
import { importIn } from '../cluster/operations/import/state.js';
import { restoreIn } from '../cluster/operations/restore/state.js';
import { upgradeIn } from '../cluster/operations/upgrade/state.js';
import { isBehind, type Fence, type FencedOrder } from '../cluster/order.js';
import { BEAT_MS } from '../cluster/ownership.js';
import { type ClusterRecord, type RecordPosition } from '../cluster/record.js';
import { diskIdOf, tokenOf, type Disk, type HostFacts, type Probe, type Report } from '../cluster/report.js';
import { explain, ManagerError, messageOf, refused } from '../runtime/errors.js';
import { ChangeLog } from '../runtime/log.js';
import type { Random } from '../runtime/random.js';
import { Serial } from '../runtime/serial.js';
import { Wakeup } from '../runtime/wakeup.js';
import type { StoredRecord } from '../store/record-object.js';
import type { DataWork } from './data-work.js';
import { abortUnwantedJobs } from './job-runners.js';
import { Jobs } from './jobs.js';
import { changed } from './order-context.js';
import { carryOut } from './orders.js';
import { probeEtcd } from './probe.js';
import { RecordCopy } from './record-copy.js';
import { LocalMember, type LocalMemberOptions } from './local-member.js';
import { clusterVersionsOf } from './versions.js';

export interface MemberOptions extends Omit<LocalMemberOptions, keyof NodeLinks> {
  clusterName: string;
  /** This daemon's protocol level. */
  level: number;
  random: Random;
  work: DataWork;
  hostFacts: () => Promise<HostFacts>;
}

/** The member's ties to the rest of its node. */
interface NodeLinks extends Pick<LocalMemberOptions, 'peers' | 'isCopy'> {
  /** Something that the leader would want to know has changed. */
  onChange: () => void;
}

const IDLE_LOOK_MS = 9000;
const FIRST_LOOK_MS = 50;
const UNSETTLED_LOOK_MS = 1000;
/** Longer than an election, and shorter than the silence after which other hosts may restore the cluster. */
const BREAK_MS = 2 * BEAT_MS;

/** The leader's order to retire follows its commit at once. Should that leader have died, the member acts by itself. */
const RETIRE_ORDER_MS = 3000;

/** This host's part in the cluster: it reports, keeps a copy of the record, and obeys fenced orders. */
export class Member {
  readonly incarnation: string;
  readonly #local: LocalMember;
  readonly #jobs: Jobs;
  readonly #turns = new Serial();
  readonly #wakeup: Wakeup;
  readonly #changes: ChangeLog;
  readonly #copy: RecordCopy;
  /** Its etcd has served ever since the store last agreed with this volume, or since before the daemon started. */
  #isUnbroken = false;
  #failingSinceMs: number | undefined;
  #fence: Fence = { term: 0, step: 0 };
  #orders = 0;
  #retireOrderDueMs = -Infinity;
  #phase: 'opening' | 'running' | 'stopped' = 'opening';
  #lastProbe: { probe: Probe; atMs: number } = { probe: { serving: false }, atMs: -Infinity };
  #lastSeen = '';

  constructor(
    private readonly options: MemberOptions,
    private readonly node: NodeLinks,
  ) {
    const { name, clusterName, urls, volume, etcd, clock, log } = options;
    const { peers, isCopy, onChange } = node;
    const isSealed = (token: string): boolean => this.#isSealed(token) || this.#isHeld();
    this.incarnation = options.random.token();
    this.#local = new LocalMember({ name, urls, volume, etcd, peers, isCopy, clock, log }, isSealed);
    this.#copy = new RecordCopy({ clusterName, volume, disk: () => this.#local.disk });
    this.#jobs = new Jobs(clock, onChange);
    this.#wakeup = new Wakeup(options.clock);
    this.#changes = new ChangeLog(options.log, options.clock);
  }

  /** The highest version known here. */
  get record(): ClusterRecord | undefined {
    return this.#copy.record;
  }

  /** The copy that it may pass on to other daemons. */
  get ownRecord(): ClusterRecord | undefined {
    return this.#copy.own;
  }

  get isStoreDisputed(): boolean {
    return this.#copy.isStoreDisputed;
  }

  get membership(): Membership | undefined {
    return this.#local.membership;
  }

  get disk(): Disk {
    return this.#local.disk;
  }

  get urls(): MemberUrls {
    return this.#local.urls;
  }

  /** At most a few seconds old. */
  get lastProbe(): Probe {
    return this.#lastProbe.probe;
  }

  /** Reads the volume, and starts nothing yet. */
  async open(): Promise<void> {
    await this.#local.inspect();
    await this.options.etcd.refuseNewSettings(this.membership);
    try {
      await this.#copy.open();
    } catch (error) {
      this.options.log.warn(explain(error));
    }
    this.#isUnbroken =
      this.membership !== undefined && (await this.options.etcd.isLeftRunning(this.membership));
  }

  /** Starts etcd if the volume holds a member, and looks after it until the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    if (this.#phase === 'opening') this.#phase = 'running';
    signal.addEventListener('abort', () => this.wake());
    let lookMs = FIRST_LOOK_MS;
    while (!signal.aborted) {
      const before = this.#lastSeen;
      await this.#look(lookMs);
      const isSettled =
        !this.membership || (this.lastProbe.serving && !this.#awaitsRetireOrder(this.#copy.own));
      lookMs = before === this.#lastSeen ? Math.min(lookMs * 1.5, UNSETTLED_LOOK_MS) : FIRST_LOOK_MS;
      await this.#wakeup.wait(isSettled ? IDLE_LOOK_MS : lookMs);
    }
  }

  /** Call it when the etcd process has started or exited. */
  wake(): void {
    this.#lastProbe = { probe: { serving: false }, atMs: -Infinity };
    this.#wakeup.wake();
  }

  async stop(how: 'with-etcd' | 'leave-etcd'): Promise<void> {
    this.#phase = 'stopped';
    await this.#jobs.discard(() => true);
    await this.#turns.run(async () => {
      if (how === 'leave-etcd') return this.options.etcd.release();
      await this.#local.passLeadership();
      await this.#local.stop();
    });
  }

  async report(fence?: Fence): Promise<Report> {
    const { name, level, etcd, clock, hostFacts } = this.options;
    if (fence && isBehind(fence, this.#fence))
      throw new ManagerError('conflict', `${name} now follows a newer leader`);
    this.#fence = fence ?? this.#fence;
    const wasBusy = this.#orders > 0;
    const disk = JSON.stringify(this.#local.disk);
    const [probe, host] = await Promise.all([this.#probe(), hostFacts()]);
    const nowMs = clock.monotonicMs();
    return {
      name,
      incarnation: this.incarnation,
      level,
      wallMs: clock.wallMs(),
      urls: this.#local.urls,
      moved: this.#local.hasMoved,
      nextPeerUrls: this.#local.nextPeerUrls,
      notServingForMs: nowMs - (this.#failingSinceMs ?? nowMs),
      disk: this.#local.disk,
      process: etcd.state(),
      probe,
      busy:
        wasBusy || this.#orders > 0 || this.#phase !== 'running' || disk !== JSON.stringify(this.#local.disk),
      jobs: this.#jobs.list(),
      record: this.#copy.kept,
      overtakenBy: this.#copy.overtakenBy,
      host,
    };
  }

  async obey({ fence, expects, order }: FencedOrder): Promise<void> {
    const { name, etcd, work } = this.options;
    this.#orders += 1;
    try {
      await this.#turns.run(async () => {
        if (this.#phase !== 'running' || expects.incarnation !== this.incarnation)
          throw changed(`${name}'s daemon is starting or stopping`);
        await this.#local.inspect();
        const { disk } = this.#local;
        if (expects.diskId !== diskIdOf(disk) || expects.token !== tokenOf(disk))
          throw changed(`${name}'s disk has changed`);
        if (isBehind(fence, this.#fence) || fence.term < (this.#copy.own?.term ?? 0))
          throw changed('it came too late');
        await carryOut(order, {
          name,
          local: this.#local,
          etcd,
          jobs: this.#jobs,
          work,
          peers: this.node.peers,
          record: this.#copy.own,
          clock: this.options.clock,
        });
      });
    } finally {
      this.#orders -= 1;
      this.#wakeup.wake();
    }
  }

  /** For an outside leader's order, which has no fence: the caller has checked it. */
  async lend(order: (local: LocalMember) => Promise<void>): Promise<void> {
    try {
      await this.#turns.run(async () => {
        if (this.#phase !== 'running') throw changed(`${this.options.name}'s daemon is starting or stopping`);
        await this.#local.inspect();
        await order(this.#local);
      });
    } finally {
      this.#wakeup.wake();
    }
  }

  /** Vouches to a leader that this very version is on the volume. */
  async keep(record: ClusterRecord): Promise<void> {
    const { name, clock } = this.options;
    if (restoreIn(record)?.phase === 'retiring' && restoreIn(this.#copy.own)?.phase === 'staging')
      this.#retireOrderDueMs = clock.monotonicMs() + RETIRE_ORDER_MS;
    await this.learn(record, 'leader');
    if (record.term < this.#fence.term)
      throw new ManagerError('conflict', `${name} now follows a newer leader`);
    if (this.#copy.own?.nonce !== record.nonce)
      throw refused(`${name} holds a later record, or another cluster's`);
    this.#copy.noteStored(record);
  }

  wants(position: RecordPosition): boolean {
    return this.#copy.wants(position);
  }

  /** Takes another daemon's version if it is ahead of the copy. */
  async learn(record: ClusterRecord, source: 'leader' | 'peer'): Promise<void> {
    const { own, isKept } = this.#copy;
    if (record.nonce === own?.nonce && record.signingKey === own.signingKey && isKept) return;
    await this.#replaceCopy(() => {
      // A version that came through the store before the cluster had a key lacks the key that it introduced.
      const bringsKey =
        record.nonce === this.#copy.own?.nonce && record.signingKey && !this.#copy.own.signingKey;
      return bringsKey || this.#copy.isSupersededBy(record, source) ? record : undefined;
    });
  }

  /** Takes the store's version if the cluster's key has signed it. A later epoch that it has not is only noted. */
  async learnFromStore(stored: StoredRecord): Promise<void> {
    const hear = (): ClusterRecord | undefined => this.#copy.hear(stored, { isUnbroken: this.#isUnbroken });
    const wasOvertaken = this.#copy.overtakenBy;
    if (hear() || !this.#copy.isKept) await this.#replaceCopy(hear);
    if (this.#copy.overtakenBy !== wasOvertaken) this.wake();
    else if (wasOvertaken === undefined && this.lastProbe.serving) this.#isUnbroken = true;
  }

  /** Whether a linearizable read works at this very moment. */
  async serves(): Promise<boolean> {
    return (await this.#probe()).serving;
  }

  /** Replaces the copy by the version chosen, if any, and first sets aside data that it shows to be of an earlier epoch. */
  #replaceCopy(choose: () => ClusterRecord | undefined): Promise<void> {
    return this.#turns.run(async () => {
      if (this.#phase === 'stopped')
        throw new ManagerError('unavailable', `${this.options.name}'s daemon is stopping`);
      const [before, record] = [this.#copy.own, choose()];
      if (record) {
        await this.#retireBy(record).catch((error: unknown) => {
          // Under the earlier version, the next look would start etcd on the old data again.
          if (record.retiredTokens.includes(this.membership?.token ?? '')) this.#copy.take(record);
          throw error;
        });
        if ([before, record].some((each) => each?.operations.length || each?.overtakenBy))
          this.#wakeup.wake();
        this.#copy.take(record);
      }
      await this.#copy.keep();
    });
  }

  /** Safety rule 8, for a member that the leader's order has missed, such as one that was down during the restore. */
  async #retireBy(record: ClusterRecord): Promise<void> {
    if (!this.#copy.retires(record) || this.#awaitsRetireOrder(record)) return;
    await this.#local.setAside(`the cluster has moved on to epoch ${record.epoch}`);
    this.wake();
  }

  #awaitsRetireOrder(record: ClusterRecord | undefined): boolean {
    return (
      restoreIn(record)?.phase === 'retiring' && this.options.clock.monotonicMs() < this.#retireOrderDueMs
    );
  }

  /** Safety rule 7. The seal stands in the record, so it outlasts a crash and ends with the operation. */
  #isSealed(token: string): boolean {
    const operation = restoreIn(this.#copy.own);
    return operation?.sealed === true && operation.oldToken === token;
  }

  /** Safety rule 8: under a later epoch, a member may go on serving, but may not begin to. */
  #isHeld(): boolean {
    return this.#copy.overtakenBy !== undefined && !this.#isUnbroken;
  }

  async #look(sinceMs: number): Promise<void> {
    try {
      await this.#turns.run(async () => {
        if (this.#phase !== 'running') return;
        const record = this.#copy.own;
        if (this.record && this.#local.disk.holds === 'unknown') await this.#local.inspect();
        if (this.#awaitsRetireOrder(record)) return;
        if (record) await this.#retireBy(record);
        await this.#local.settle();
        await this.#local.noteListedUrls(this.lastProbe);
        await this.#copy.keep();
        const { name, work } = this.options;
        await abortUnwantedJobs({ jobs: this.#jobs, record, name });
        if (this.#local.disk.holds !== 'unknown')
          await work.restore.tidy(restoreIn(record)?.token, importIn(record)?.originalToken);
      });
      this.#changes.clear('upkeep');
    } catch (error) {
      this.#changes.note('upkeep', 'error', explain(error));
    }
    // The leader's own questions usually spare an idle member this one.
    const ageMs = this.options.clock.monotonicMs() - this.#lastProbe.atMs;
    if (ageMs >= (this.lastProbe.serving ? IDLE_LOOK_MS : sinceMs / 2)) await this.#probe();
    else this.#announce();
  }

  async #probe(): Promise<Probe> {
    const { etcd } = this.options;
    const probe = await probeEtcd(etcd);
    if (probe.serving && upgradeIn(this.record))
      probe.versions = await clusterVersionsOf(etcd, probe, this.lastProbe).catch(
        (error: unknown) => void (probe.error = messageOf(error)),
      );
    const atMs = this.options.clock.monotonicMs();
    this.#lastProbe = { probe, atMs };
    this.#failingSinceMs = probe.serving ? undefined : (this.#failingSinceMs ?? atMs);
    const hasExited = this.#phase === 'running' && etcd.state().phase === 'failing';
    if (hasExited || atMs - (this.#failingSinceMs ?? atMs) > BREAK_MS) this.#isUnbroken = false;
    this.#announce();
    return probe;
  }

  #announce(): void {
    const { serving, status } = this.lastProbe;
    const seen = JSON.stringify([
      this.#local.disk,
      this.options.etcd.state(),
      serving,
      status?.isLearner,
      status?.leaderId.toString(),
      this.#local.nextPeerUrls && this.lastProbe.members?.map(({ peerUrls }) => peerUrls),
    ]);
    if (seen === this.#lastSeen) return;
    this.#lastSeen = seen;
    this.#wakeup.wake();
    this.node.onChange();
  }
}
