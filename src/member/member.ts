import type { Membership, MemberUrls } from '../cluster/membership.js';
import { isBehind, type Fence, type FencedOrder } from '../cluster/order.js';
import {
  isAhead,
  positionOf,
  restoreIn,
  type ClusterRecord,
  type RecordPosition,
} from '../cluster/record.js';
import { diskIdOf, tokenOf, type Disk, type HostFacts, type Probe, type Report } from '../cluster/report.js';
import { explain, ManagerError } from '../runtime/errors.js';
import { ChangeLog } from '../runtime/log.js';
import type { Random } from '../runtime/random.js';
import { Serial } from '../runtime/serial.js';
import { Wakeup } from '../runtime/wakeup.js';
import type { DataWork } from './data-work.js';
import { tidyImports } from './import-steps.js';
import { Jobs } from './jobs.js';
import { carryOut } from './orders.js';
import { probeEtcd } from './probe.js';
import { retires, supersedes, type Holding, type RecordSource } from './record-copy.js';
import { isSealed, tidyRestores } from './restore-steps.js';
import { Tenant, type TenantOptions } from './tenant.js';
import { clusterVersionsOf } from './versions.js';
import { changed } from './void-order.js';

export interface MemberOptions extends TenantOptions {
  clusterName: string;
  random: Random;
  work: DataWork;
  hostFacts: () => Promise<HostFacts>;
  /** Something that the leader would want to know has changed. */
  onChange: () => void;
}

const IDLE_LOOK_MS = 9000;
const FIRST_LOOK_MS = 50;
const UNSETTLED_LOOK_MS = 1000;

/** This host's part in the cluster: it reports, keeps a copy of the record, and obeys fenced orders. */
export class Member {
  readonly incarnation: string;
  readonly #tenant: Tenant;
  readonly #jobs: Jobs;
  readonly #turns = new Serial();
  readonly #wakeup: Wakeup;
  readonly #changes: ChangeLog;
  #record: ClusterRecord | undefined;
  /** The version on the volume, and the disk that it was written to. */
  #kept: { position: RecordPosition; diskId: string | undefined } | undefined;
  #fence: Fence = { term: 0, step: 0 };
  #orders = 0;
  #phase: 'opening' | 'running' | 'stopped' = 'opening';
  #lastProbe: { probe: Probe; atMs: number } = { probe: { serving: false }, atMs: -Infinity };
  #lastSeen = '';

  constructor(private readonly options: MemberOptions) {
    this.incarnation = options.random.token();
    this.#tenant = new Tenant(options, (token) => isSealed(this.#record, token));
    this.#jobs = new Jobs(options.clock, options.onChange);
    this.#wakeup = new Wakeup(options.clock);
    this.#changes = new ChangeLog(options.log, options.clock);
  }

  /** The highest version known here. */
  get record(): ClusterRecord | undefined {
    return this.#record;
  }

  get membership(): Membership | undefined {
    return this.#tenant.membership;
  }

  get disk(): Disk {
    return this.#tenant.disk;
  }

  get urls(): MemberUrls {
    return this.#tenant.urls;
  }

  /** At most a few seconds old. */
  get lastProbe(): Probe {
    return this.#lastProbe.probe;
  }

  /** Reads the volume, and starts nothing yet. */
  async open(): Promise<void> {
    await this.#tenant.inspect();
    try {
      this.#record = await this.options.volume.readRecord();
      this.#kept = this.#record && {
        position: positionOf(this.#record),
        diskId: diskIdOf(this.#tenant.disk),
      };
    } catch (error) {
      this.options.log.warn(explain(error));
    }
  }

  /** Starts etcd if the volume holds a member, and looks after it until the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    if (this.#phase === 'opening') this.#phase = 'running';
    signal.addEventListener('abort', () => this.wake());
    let lookMs = FIRST_LOOK_MS;
    while (!signal.aborted) {
      const before = this.#lastSeen;
      await this.#look(lookMs);
      const isSettled = !this.membership || this.lastProbe.serving;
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
      await this.#tenant.passLeadership();
      await this.#tenant.stop();
    });
  }

  async report(fence?: Fence): Promise<Report> {
    const { name, etcd, clock, hostFacts } = this.options;
    if (fence && isBehind(fence, this.#fence))
      throw new ManagerError('conflict', `${name} has answered a later leader`);
    this.#fence = fence ?? this.#fence;
    const wasBusy = this.#orders > 0;
    const disk = JSON.stringify(this.#tenant.disk);
    const [probe, host] = await Promise.all([this.#probe(), hostFacts()]);
    return {
      name,
      incarnation: this.incarnation,
      wallMs: clock.wallMs(),
      urls: this.#tenant.urls,
      moved: this.#tenant.hasMoved,
      disk: this.#tenant.disk,
      process: etcd.state(),
      probe,
      busy:
        wasBusy ||
        this.#orders > 0 ||
        this.#phase !== 'running' ||
        disk !== JSON.stringify(this.#tenant.disk),
      jobs: this.#jobs.list(),
      record: this.#kept?.position,
      host,
    };
  }

  async obey({ fence, expects, order }: FencedOrder): Promise<void> {
    const { name, etcd, peers, work } = this.options;
    this.#orders += 1;
    try {
      await this.#turns.run(async () => {
        if (this.#phase !== 'running' || expects.incarnation !== this.incarnation)
          throw changed(`${name}'s daemon is starting or stopping`);
        await this.#tenant.inspect();
        const { disk } = this.#tenant;
        if (expects.diskId !== diskIdOf(disk) || expects.token !== tokenOf(disk))
          throw changed(`${name}'s disk has changed`);
        if (isBehind(fence, this.#fence) || fence.term < (this.#record?.term ?? 0))
          throw changed('it came too late');
        await carryOut(order, {
          name,
          tenant: this.#tenant,
          etcd,
          jobs: this.#jobs,
          work,
          peers,
          record: this.#record,
        });
      });
    } finally {
      this.#orders -= 1;
      this.#wakeup.wake();
    }
  }

  /** For an outside leader's order, which has no fence: the caller has checked it. */
  async lend(order: (tenant: Tenant) => Promise<void>): Promise<void> {
    try {
      await this.#turns.run(async () => {
        if (this.#phase !== 'running') throw changed(`${this.options.name}'s daemon is starting or stopping`);
        await this.#tenant.inspect();
        await order(this.#tenant);
      });
    } finally {
      this.#wakeup.wake();
    }
  }

  /** Vouches to a leader that this very version is on the volume. */
  async keep(record: ClusterRecord): Promise<void> {
    const { name } = this.options;
    await this.learn(record, 'leader');
    if (record.term < this.#fence.term)
      throw new ManagerError('conflict', `${name} has answered a later leader`);
    if (this.#record?.nonce !== record.nonce)
      throw new ManagerError('refused', `${name} holds a later record, or another cluster's`);
  }

  /** Takes the version if it is ahead of the copy, and first sets aside data that it shows to be of an earlier epoch. */
  async learn(record: ClusterRecord, source: RecordSource): Promise<void> {
    if (record.nonce === this.#record?.nonce && this.#isKept()) return;
    await this.#turns.run(async () => {
      if (this.#phase === 'stopped')
        throw new ManagerError('unavailable', `${this.options.name}'s daemon is stopping`);
      if (supersedes(record, source, this.#holding())) {
        await this.#retireBy(record).catch((error: unknown) => {
          // Under the earlier version, the next look would start etcd on the old data again.
          if (record.retiredTokens.includes(this.membership?.token ?? '')) this.#record = record;
          throw error;
        });
        if ([this.#record, record].some((each) => restoreIn(each) ?? each?.import)) this.#wakeup.wake();
        this.#record = record;
      }
      await this.#keepCopy();
    });
  }

  #holding(): Holding {
    return { clusterName: this.options.clusterName, copy: this.#record, token: this.membership?.token };
  }

  async #retireBy(record: ClusterRecord): Promise<void> {
    if (!retires(record, this.#holding())) return;
    await this.#tenant.setAside(`the cluster has moved on to epoch ${record.epoch}`);
    this.wake();
  }

  #isKept(): boolean {
    const kept = this.#kept?.diskId === diskIdOf(this.#tenant.disk) ? this.#kept?.position : undefined;
    return !this.#record || (kept?.clusterUid === this.#record.clusterUid && !isAhead(this.#record, kept));
  }

  async #keepCopy(): Promise<void> {
    if (!this.#record || this.#isKept()) return;
    await this.options.volume.writeRecord(this.#record);
    this.#kept = { position: positionOf(this.#record), diskId: diskIdOf(this.#tenant.disk) };
  }

  async #look(sinceMs: number): Promise<void> {
    try {
      await this.#turns.run(async () => {
        if (this.#phase !== 'running') return;
        if (this.#record && this.#tenant.disk.holds === 'unknown') await this.#tenant.inspect();
        if (this.#record) await this.#retireBy(this.#record);
        await this.#tenant.settle();
        await this.#tenant.noteListedUrls(this.lastProbe);
        await this.#keepCopy();
        const parts = { ...this.options, tenant: this.#tenant, jobs: this.#jobs, record: this.#record };
        await tidyImports(parts);
        if (this.#tenant.disk.holds !== 'unknown') await tidyRestores(parts);
      });
      this.#changes.clear('upkeep');
    } catch (error) {
      this.#changes.note('upkeep', 'error', explain(error));
    }
    // The leader's own questions usually spare an idle member this one.
    const ageMs = this.options.clock.monotonicMs() - this.#lastProbe.atMs;
    if (ageMs >= (this.lastProbe.serving ? IDLE_LOOK_MS : sinceMs / 2)) await this.#probe();
    else this.#noteChange();
  }

  async #probe(): Promise<Probe> {
    const { etcd } = this.options;
    const probe = await probeEtcd(etcd);
    if (probe.serving && this.#record?.upgrade)
      probe.versions = await clusterVersionsOf(etcd, probe, this.lastProbe);
    this.#lastProbe = { probe, atMs: this.options.clock.monotonicMs() };
    this.#noteChange();
    return probe;
  }

  #noteChange(): void {
    const { serving, status } = this.lastProbe;
    const seen = JSON.stringify([
      this.#tenant.disk,
      this.options.etcd.state(),
      serving,
      status?.isLearner,
      status?.leaderId.toString(),
    ]);
    if (seen === this.#lastSeen) return;
    this.#lastSeen = seen;
    this.#wakeup.wake();
    this.options.onChange();
  }
}
