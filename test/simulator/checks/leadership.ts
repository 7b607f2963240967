import { importIn, isPastReturn } from '../../../src/cluster/operations/import/state.js';
import { restoreIn } from '../../../src/cluster/operations/restore/state.js';
import { isBehind, type Fence, type FencedOrder } from '../../../src/cluster/order.js';
import { voterNames, type ClusterRecord } from '../../../src/cluster/record.js';
import { PROMISE_MS } from '../../../src/election/timing.js';
import { decodeRecord, RECORD_KEY } from '../../../src/store/record-object.js';
import { majorityOf } from '../etcd/data.js';
import type { Daemon, Host } from '../host.js';
import type { World } from '../world.js';

const isSignedWith = (record: ClusterRecord, key: string) =>
  decodeRecord(JSON.stringify(record)).isSignedWith(key);

/**
 * Blank hosts sign with a new key. To an old disk that returns, their record is a forgery, which a restore replaces.
 * Whichever daemon leads then signs with the old disk's key.
 */
function isReplacedOnRequest(stored: ClusterRecord, record: ClusterRecord, hosts: Host[]): boolean {
  const keys = hosts.flatMap(({ disk }) => (disk.data && disk.record?.signingKey) || []);
  return (
    restoreIn(record) !== undefined &&
    keys.some((key) => isSignedWith(record, key) && !isSignedWith(stored, key))
  );
}

/** An order that a daemon is carrying out. */
export interface RunningOrder extends FencedOrder {
  /** When the leader began the observation that it follows from, and when it arrived. */
  observedMs: number;
  arrivedMs: number;
  /** Whether the receiver's etcd served as it arrived. */
  foundServing: boolean;
}

const rank = (a: ClusterRecord, b: ClusterRecord) =>
  a.epoch - b.epoch || a.term - b.term || a.serial - b.serial;

/** Safety rule 4: one leader acts, under a term that is in the record and on a majority of the volumes. */
export class Leadership {
  /** The version in the store, unless a fault has deleted or replaced it. */
  stored: ClusterRecord | undefined;
  hasStored = false;
  /** The object in the store is no daemon's, whatever `stored` was before it. */
  isStoreForged = false;
  /** Until then a daemon may have forgotten its vote, or missed the end of its lease. */
  #leasesUnsureUntilMs = 0;
  readonly orders = new Map<Host, RunningOrder[]>();
  readonly lastOrderMs = new Map<Host, number>();
  readonly #lastOfTerm = new Map<number, ClusterRecord[]>();
  readonly #storedMs = new Map<string, number>();
  readonly #keptBy = new Map<string, string[]>();
  /** When each daemon last granted each candidate's lease. */
  readonly #grantedMs = new Map<string, Map<string, number>>();
  readonly #observedMs = new Map<string, number>();

  constructor(private readonly world: World) {}

  recordStored(writer: Host): void {
    const { world, stored } = this;
    const record: ClusterRecord = JSON.parse(world.bucket.objects.get(RECORD_KEY).body.toString());
    world.forger.check(record);
    if (
      !this.isStoreForged &&
      stored?.clusterUid === record.clusterUid &&
      stored.writerLevel > record.writerLevel
    )
      world.fail('rule 13', `${writer.name} wrote over a record that needs a newer release`);
    // A forgery may have replaced a version that had reached no volume yet.
    if (this.isStoreForged) this.isStoreForged = false;
    else if (stored && rank(record, stored) <= 0 && !isReplacedOnRequest(stored, record, world.hosts))
      world.fail('rule 4', `${writer.name} wrote over a later record, that of term ${stored.term}`);
    else if (stored?.term === record.term && stored.leader !== record.leader)
      world.fail('rule 4', `${stored.leader} and ${record.leader} both wrote in term ${record.term}`);
    this.stored = record;
    this.hasStored = true;
    this.#storedMs.set(record.nonce, world.scheduler.nowMs);
    world.epochs.recordStored(record);
    this.#lastOfTerm.set(record.term, [...(this.#lastOfTerm.get(record.term) ?? []), record]);
    const importing = importIn(record);
    if (importing && isPastReturn(importing, record.token)) world.legacy.mayStayFrozen = true;
    for (const { kind } of record.operations) world.seen.add(`operation ${kind}`);
    for (const { kind, result, isStep } of record.outcomes)
      if (!isStep) world.seen.add(`outcome ${kind} ${result}`);
  }

  recordKept({ name }: Host, { nonce }: ClusterRecord): void {
    this.#keptBy.set(nonce, [...(this.#keptBy.get(nonce) ?? []), name]);
  }

  doubtLeasesFor(forMs: number): void {
    this.#leasesUnsureUntilMs = Math.max(this.#leasesUnsureUntilMs, this.world.scheduler.nowMs + forMs);
  }

  passed(host: Host): void {
    const { world } = this;
    this.#checkLease(host);
    if (world.scheduler.nowMs < this.#leasesUnsureUntilMs) return;
    const seatsOf = ({ node: { member } }: Daemon) => String(member.record && voterNames(member.record));
    for (const { name, daemon } of world.hosts) {
      if (name === host.name || daemon?.node.election.leadingTerm() === undefined) continue;
      if (daemon.life.missedMs === 0 && seatsOf(daemon) === seatsOf(host.daemon))
        world.fail('rule 4', `${host.name} and ${name} both hold the lease`);
    }
  }

  /** Listens in on the reports and orders that reach a daemon, from its own leader too. */
  watch(host: Host, { node: { self }, life, level }: Daemon): void {
    const { world } = this;
    const { scheduler } = world;
    const { lease, report, obey } = self;
    let answered: Fence = { term: 0, step: 0 };
    this.doubtLeasesFor(1.1 * PROMISE_MS);
    this.orders.set(host, []);
    this.#grantedMs.set(host.name, new Map());
    self.lease = (request) => {
      const replying = lease(request);
      if (request.phase !== 'claim' && request.phase !== 'hold') return replying;
      const grants = this.#grantedMs.get(request.candidate);
      void replying.then(({ granted }) => granted && grants.set(host.name, scheduler.nowMs));
      return replying;
    };
    self.report = (fence) => {
      if (fence && !isBehind(fence, answered)) answered = fence;
      const key = fence && `${fence.term} ${fence.step}`;
      if (key && !this.#observedMs.has(key)) this.#observedMs.set(key, scheduler.nowMs);
      return report(fence);
    };
    self.obey = async (fenced) => {
      if (life.dead) return obey(fenced);
      const { fence, order } = fenced;
      const isLate = isBehind(fence, answered);
      const observedMs = this.#observedMs.get(`${fence.term} ${fence.step}`);
      const foundServing = world.raft.serves(host.etcd);
      const running = { ...fenced, observedMs, arrivedMs: scheduler.nowMs, foundServing };
      const orders = this.orders.get(host);
      this.#checkBacking(running);
      orders.push(running);
      this.lastOrderMs.set(host, scheduler.nowMs);
      try {
        await obey(fenced);
      } catch (error) {
        throw world.expected(error);
      } finally {
        orders.splice(orders.indexOf(running), 1);
      }
      world.seen.add(`order ${order.kind === 'start-job' ? order.type : order.kind}`);
      if (this.#lastOfTerm.get(fence.term).every(({ writerLevel }) => writerLevel > level))
        world.fail('rule 13', `${host.name} was given ${order.kind} by a newer release`);
      if (isLate)
        world.fail('rule 4', `${host.name} obeyed ${order.kind} after answering a later observation`);
    };
  }

  #checkLease({ name, daemon: { node, life } }: Host): void {
    const { scheduler, setting } = this.world;
    const { record } = node.member;
    const voters = record ? voterNames(record) : setting.expectedNames;
    const sinceMs = scheduler.nowMs - PROMISE_MS - life.missedMs;
    const backers = voters.filter(
      (voter) => voter === name || this.#grantedMs.get(name).get(voter) > sinceMs,
    );
    if (backers.length < majorityOf(voters.length))
      this.world.fail(
        'rule 4',
        `${name} leads with the lease of only ${backers.length} of ${voters.length} voters`,
      );
  }

  /** The version that holds an order's step is written after the observation that the order follows from. */
  #checkBacking({ fence, order, observedMs = 0 }: RunningOrder): void {
    const isKept = ({ voters, nonce }: ClusterRecord) =>
      this.#storedMs.get(nonce) >= observedMs &&
      voters.filter(({ name }) => this.#keptBy.get(nonce)?.includes(name)).length >=
        majorityOf(voters.length);
    if (!this.#lastOfTerm.get(fence.term)?.some(isKept))
      this.world.fail(
        'rule 4',
        `${order.kind} was ordered before a majority held its step of term ${fence.term}`,
      );
  }
}
