import { type Known, no, valueOf, yes } from '../cluster/known.js';
import { reportOf, type DaemonView, type Observation, type StoreView } from '../cluster/observation.js';
import { restoreIn } from '../cluster/operations/restore/state.js';
import type { Fence } from '../cluster/order.js';
import type { Outside } from '../cluster/outside.js';
import { hasSeat, mayServeElsewhere } from '../cluster/ownership.js';
import type { Peers } from '../cluster/peer.js';
import { isAhead, voterNames, type ClusterRecord, type RecordPosition } from '../cluster/record.js';
import { rosterOf } from '../cluster/roster.js';
import type { Election } from '../election/election.js';
import { within, type Clock } from '../runtime/clock.js';
import { hasCode, messageOf } from '../runtime/errors.js';
import type { Random } from '../runtime/random.js';
import type { StoredRecord } from '../store/record-object.js';
import type { Heartbeat, HeartbeatOptions } from './heartbeat.js';
import type { StoreReader, StoreReading } from './store-reader.js';

/** This daemon's copy of the record. */
export interface RecordHolder {
  readonly record: ClusterRecord | undefined;
  /** Whether a daemon with a copy at this position has anything to teach. */
  wants(position: RecordPosition): boolean;
  learn(record: ClusterRecord, source: 'peer'): Promise<void>;
  learnFromStore(stored: StoredRecord): Promise<void>;
}

export interface ObserverOptions extends Pick<HeartbeatOptions, 'servesAt'> {
  name: string;
  clusterName: string;
  level: number;
  /** The electorate while there is no record. */
  expected: () => Known<string[]>;
  deadMemberGraceMs: number;
  trustsStore: boolean;
  outside?: Outside | undefined;
  clock: Clock;
  random: Random;
}

/** Whom an observer asks. */
interface Sources {
  peers: Peers;
  storeReader: StoreReader;
  heartbeat: Pick<Heartbeat, 'life' | 'look' | 'forgetSilence'>;
  copy: RecordHolder;
  election: Election;
}

const LATE_MS = 1500;

/** Gathers what the planner needs. Any daemon may observe; only a leader does so with a fence. */
export class Observer {
  /** When each voter was first missed by a cluster that has served ever since. */
  readonly #missedSinceMs = new Map<string, number>();
  #missedInTerm = 0;
  /** The store's record at the last observation that could read the store; empty if there was none. */
  #stored: { token?: string | undefined; nonce?: string | undefined } | undefined;

  constructor(
    private readonly options: ObserverOptions,
    private readonly sources: Sources,
  ) {}

  async observe(fence?: Fence): Promise<Observation> {
    const { clusterName, level, deadMemberGraceMs, trustsStore, clock, random } = this.options;
    const { storeReader, heartbeat, copy, election } = this.sources;
    const expected = this.options.expected();
    if (fence && fence.term !== this.#missedInTerm) this.#missedSinceMs.clear();
    const [firstRead, asked] = await Promise.all([
      storeReader.read(),
      Promise.all(this.#names().map((name) => this.#ask(name, fence))),
    ]);
    await this.#learnFrom(firstRead);
    await this.#catchUp(asked);
    const daemons = await Promise.all(
      this.#names().map(
        async (name) => asked.find((daemon) => daemon.name === name) ?? this.#ask(name, fence),
      ),
    );
    // A leader may have written since the read, which is no fault of the store's.
    const isOvertaken =
      !fence &&
      firstRead.record.is !== 'unknown' &&
      copy.record &&
      isAhead(copy.record, valueOf(firstRead.record)?.record);
    // A peer's copy may have brought the key that the store's version is signed with.
    const store = await this.#learnFrom(isOvertaken ? await storeReader.read() : firstRead);
    if (store.record.is !== 'unknown') this.#noteWriter(valueOf(store.record)?.record, daemons);
    const observation: Observation = {
      life: heartbeat.life(),
      trustsStore,
      clusterName,
      level,
      nowMs: clock.wallMs(),
      leader: fence ? { name: this.options.name, term: fence.term } : election.leader(),
      outside: this.options.outside?.hold(),
      expectedNames: valueOf(expected) ?? [],
      expectedDoubt: expected.is === 'unknown' ? expected.reason : undefined,
      deadMemberGraceMs,
      freshToken: random.token(),
      store,
      record: copy.record,
      daemons,
    };
    if (store.record.is !== 'unknown' && mayServeElsewhere(observation)) {
      const isThere = await storeReader.answers(heartbeat.look());
      // With neither a record nor a heartbeat, no cluster of ours has used the store.
      observation.life = isThere.is === 'no' && !observation.record ? no : heartbeat.life();
    }
    if (fence) this.#countMisses(observation, fence.term);
    return observation;
  }

  /** For a status, which must tell a silent daemon from a member that is down. */
  async observeWithEtcds(): Promise<Observation> {
    const { servesAt, clock } = this.options;
    const { copy } = this.sources;
    const { hosts = [], etcdClusterId } = copy.record ?? {};
    // During a restore, the recorded cluster may be the one that is being replaced.
    if (etcdClusterId === undefined || restoreIn(copy.record)) return this.observe();
    const observing = this.observe();
    // A dead host must not cost two timeouts in a row, so every etcd is asked once the reports are late.
    const early = await within(clock, LATE_MS, observing, () => undefined);
    const doubted = hosts.filter(({ name }) => !early || !reportOf(early, name));
    const asked = new Map(doubted.map((host) => [host.name, servesAt(host, etcdClusterId)]));
    const cluster = await observing;
    const complete = async (daemon: DaemonView): Promise<DaemonView> =>
      !daemon.report && (await asked.get(daemon.name)) ? { ...daemon, etcdServes: true } : daemon;
    return { ...cluster, daemons: await Promise.all(cluster.daemons.map(complete)) };
  }

  async #learnFrom(store: StoreReading): Promise<StoreView> {
    if (store.record.is !== 'yes') return store;
    const { copy } = this.sources;
    const stored = store.record.value;
    // A copy that cannot be written shows in this daemon's own log and report; the version is known all the same.
    await copy.learnFromStore(stored).catch(() => {});
    const signingKey = copy.record?.signingKey;
    const unsigned = signingKey !== undefined && !stored.isSignedWith(signingKey);
    return { ...store, record: yes({ record: stored.record, version: stored.version, unsigned }) };
  }

  /** A new history of other hosts' in the store, or a new step of one that these hosts do not follow, is a sign of them. */
  #noteWriter(stored: ClusterRecord | undefined, daemons: DaemonView[]): void {
    const before = this.#stored;
    this.#stored = { token: stored?.token, nonce: stored?.nonce };
    if (!stored) return;
    const isOthers = !daemons.some(({ report }) => report && hasSeat(stored, report));
    const isNew =
      stored.token === this.sources.copy.record?.token
        ? isOthers && before && before.token !== stored.token
        : before?.nonce !== stored.nonce;
    if (isNew) this.sources.heartbeat.forgetSilence();
  }

  #names(): string[] {
    const { name, expected } = this.options;
    const { copy, peers } = this.sources;
    const expectedNames = valueOf(expected()) ?? [];
    return [
      ...new Set([name, ...expectedNames, ...(copy.record ? voterNames(copy.record) : []), ...peers.names()]),
    ].sort();
  }

  async #ask(name: string, fence: Fence | undefined): Promise<DaemonView> {
    try {
      return { name, report: await this.sources.peers.get(name).report(fence), missedForMs: 0 };
    } catch (error) {
      // Another may have led in this very term, by a clock that is ahead. Only a new term gets past its steps.
      if (fence && hasCode(error, 'conflict')) this.sources.election.observeTerm(fence.term + 1);
      return { name, silence: messageOf(error), missedForMs: 0 };
    }
  }

  async #catchUp(daemons: DaemonView[]): Promise<void> {
    const { copy, peers } = this.sources;
    for (const { name, report } of daemons) {
      if (!report?.record || !copy.wants(report.record)) continue;
      const record = await peers
        .get(name)
        .fetchRecord(undefined)
        .catch(() => undefined);
      if (record) await copy.learn(record, 'peer').catch(() => {});
    }
  }

  #countMisses(observation: Observation, term: number): void {
    const nowMs = this.options.clock.monotonicMs();
    const roster = observation.record && rosterOf(observation, observation.record.token);
    this.#missedInTerm = term;
    for (const daemon of observation.daemons) {
      const isMissed = roster?.voters.some(({ name, healthy }) => name === daemon.name && !healthy);
      const sinceMs = this.#missedSinceMs.get(daemon.name) ?? nowMs;
      if (isMissed) this.#missedSinceMs.set(daemon.name, sinceMs);
      else this.#missedSinceMs.delete(daemon.name);
      daemon.missedForMs = isMissed ? nowMs - sinceMs : 0;
    }
  }
}
