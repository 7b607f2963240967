import { valueOf } from '../cluster/known.js';
import type { Observation } from '../cluster/observation.js';
import { BEAT_MS, isRecordedHost } from '../cluster/ownership.js';
import type { Ask, Peer, Peers } from '../cluster/peer.js';
import { plan, type Asking, type Decide } from '../cluster/planner.js';
import { voterNames, type ClusterRecord } from '../cluster/record.js';
import { levelOf } from '../cluster/releases.js';
import { diskIdOf } from '../cluster/report.js';
import { statusOf } from '../cluster/status.js';
import { wait, type Proposal, type Verdict } from '../cluster/verdict.js';
import { Election } from '../election/election.js';
import type { ClusterStatus } from '../generated/etcdmanager/v1/status.js';
import { Actor } from '../leader/actor.js';
import { Heartbeat, type HeartbeatOptions } from '../leader/heartbeat.js';
import { Leader } from '../leader/leader.js';
import { Observer, type ObserverOptions } from '../leader/observer.js';
import { StoreReader, type StoreReaderOptions } from '../leader/store-reader.js';
import { proposeWithoutLeader } from '../leader/takeover.js';
import { Member, type MemberOptions } from '../member/member.js';
import { sleep, within } from '../runtime/clock.js';
import { explain, ManagerError } from '../runtime/errors.js';
import { ChangeLog } from '../runtime/log.js';
import { backoffMs } from '../runtime/random.js';
import { Wakeup } from '../runtime/wakeup.js';
import type { ObjectStore } from '../store/object-store.js';
import { readRecord } from '../store/record-object.js';
import { HistoryNotes } from './history-notes.js';
import { MirrorWatch } from './mirror-watch.js';
import { Namesakes, RECHECK_MS, type Claim, type AddressProbes } from './namesakes.js';

export interface NodeOptions
  extends
    MemberOptions,
    ObserverOptions,
    Pick<HeartbeatOptions, 'onStoreLoss'>,
    Pick<StoreReaderOptions, 'store' | 'fixedSpec' | 'verifyCommand'> {
  /** This daemon's `host:port`. */
  endpoint: string;
  peers: Peers;
  probes: AddressProbes;
  mirror?: ObjectStore | undefined;
  /** The leader, the record or the member has changed. */
  onChange: () => void;
  /** The leader's observations, as it makes them. */
  onPass?: ((cluster: Observation, verdict: Verdict) => void) | undefined;
}

/** This daemon as the transport serves it. */
export interface OwnPeer extends Peer {
  /** Rejects if that daemon must not be listened to. */
  admit(caller: Claim): Promise<void>;
  identify(caller: Claim): { endpoint: string; diskId: string };
}

/** Safety rule 1: etcd waits no longer than this for word of a higher epoch. */
const START_SEARCH_MS = 2000;
const LEADERLESS_SEARCH = { firstMs: 1000, maxMs: 5000 };
const ROUTINE_SEARCH_MS = 60_000;
/** Operators ask just after a failure, while the lease is passing on. */
export const ELECTION_WAIT_MS = 8000;
export const ELECTION_LOOK_MS = 250;

/** One daemon's member, election and leader, joined. All I/O is passed in, so the simulator runs this very code. */
export class ClusterNode {
  readonly member: Member;
  readonly election: Election;
  readonly observer: Observer;
  readonly actor: Actor;
  readonly leader: Leader;
  /** This daemon as others reach it, and as its own leader does. */
  readonly self: OwnPeer;
  readonly namesakes: Namesakes;
  readonly peers: Peers;
  readonly mirrorWatch: MirrorWatch | undefined;
  readonly #search: Wakeup;
  readonly #changes: ChangeLog;
  readonly #stopping = new AbortController();
  #electing: Promise<void> | undefined;
  readonly #heartbeat: Heartbeat;
  readonly #notes: HistoryNotes;
  #storeLostMs: number | undefined;
  #wasCopy = false;

  constructor(private readonly options: NodeOptions) {
    const { name, endpoint, clusterName, level, deadMemberGraceMs, fixedSpec, verifyCommand } = options;
    const { store, mirror, probes, servesAt, outside, onPass = () => {}, clock, random, log } = options;
    const peers: Peers = {
      names: () => options.peers.names(),
      get: (other) => (other === name ? this.self : this.namesakes.guard(other, options.peers)),
    };
    const isCopy = (): boolean => this.namesakes.copyOf !== undefined;
    const member = new Member(options, { peers, isCopy, onChange: () => this.#memberChanged() });
    this.namesakes = new Namesakes({ name, endpoint, deadMemberGraceMs, probes, member, clock });
    const standsAside = (): boolean => Boolean(outside?.hold()) || this.#isTooOld({ level }) || isCopy();
    const election = new Election({
      name,
      level,
      clock,
      random,
      peers,
      // With no electorate, this daemon neither stands nor holds a lease.
      electorate: () => (standsAside() ? [] : this.electorate()),
      onChange: () => this.#electionChanged(),
    });
    // In a dispute, the garbled record was another's.
    const soundCopy = (): ClusterRecord | undefined =>
      member.isStoreDisputed ? undefined : member.ownRecord;
    this.peers = peers;
    this.member = member;
    this.election = election;
    const onStoreLoss = (): void => {
      this.nudgeLeader();
      options.onStoreLoss();
    };
    this.#heartbeat = new Heartbeat({ name, store, servesAt, onStoreLoss, clock, random });
    const mirrorWatch =
      mirror &&
      new MirrorWatch({
        name,
        clusterName,
        store,
        mirror,
        servesAt,
        clock,
        random,
        log,
        heartbeat: this.#heartbeat,
        own: () => member.ownRecord,
        mayBeat: () => this.#isServing() && !this.#isStranger() && !member.isStoreDisputed,
        isProven: () => member.serves(),
        onLaterEpoch: (stored) => member.learnFromStore(stored).finally(() => this.#recordChanged()),
        onChange: () => {
          this.nudgeLeader();
          this.#search.wake();
        },
      });
    this.mirrorWatch = mirrorWatch;
    const storeReader = new StoreReader({
      store,
      mirrorWatch,
      fixedSpec,
      verifyCommand,
      level,
      soundCopy,
      clock,
    });
    const heartbeat = mirrorWatch ?? this.#heartbeat;
    const observer = new Observer(options, { peers, storeReader, heartbeat, copy: member, election });
    this.observer = observer;
    this.actor = new Actor({ name, store, peers, election, clock, random });
    this.leader = new Leader({ name, observer, actor: this.actor, election, onPass, clock, log });
    this.#notes = new HistoryNotes(options, (ask) => this.askLeader(ask), this.#stopping.signal);
    this.#search = new Wakeup(clock);
    this.#changes = new ChangeLog(log, clock);
    this.self = {
      lease: (request) =>
        Promise.resolve(
          options.outside?.hold() || this.#isTooOld(request)
            ? { granted: false, term: 0 }
            : election.answer(request),
        ),
      report(fence) {
        election.observeTerm(fence?.term ?? 0);
        return member.report(fence);
      },
      admit: (caller) => this.namesakes.admit(caller),
      identify: (caller) => {
        // A copy of this host makes no other call, and the status should name it.
        if (caller.name === name) this.namesakes.admit(caller).catch(() => {});
        return { endpoint: options.endpoint, diskId: diskIdOf(member.disk) ?? '' };
      },
      obey: (order) => member.obey(order),
      fetchRecord: (have) =>
        Promise.resolve(isSameVersion(member.ownRecord, have) ? undefined : member.ownRecord),
      keepRecord: (record) => member.keep(record).finally(() => this.#recordChanged()),
      ask: (ask) => this.leader.ask(ask),
      nudge: () => Promise.resolve(this.leader.wake()),
    };
  }

  electorate(): string[] {
    const { record, lastProbe } = this.member;
    // Another manager may have removed most of the recorded voters. The record's swap still picks one leader.
    const isOutdated = (this.options.outside?.handover()?.atMs ?? 0) > (record?.handoverMs ?? 0);
    if (isOutdated && lastProbe.serving && lastProbe.members)
      return lastProbe.members.filter(({ name, isLearner }) => name && !isLearner).map(({ name }) => name);
    return record ? voterNames(record) : (valueOf(this.options.expected()) ?? []);
  }

  /** Whether backups from here would pass for another cluster's, whose own ones retention would then remove. */
  mustSpareStore(): boolean {
    return this.member.isStoreDisputed || (this.#isStranger() && this.#heartbeat.life().is !== 'no');
  }

  /** Reads the volume. Until this has resolved, the daemon must not answer its peers. */
  async open(): Promise<void> {
    await this.member.open();
    this.#storeLostMs = this.member.record?.storeLostMs;
    this.election.observeTerm(this.member.record?.term ?? 0);
  }

  /** Resolves after `stop`, and rejects only for a bug. */
  async run(): Promise<void> {
    const { signal } = this.#stopping;
    const searching = Promise.all([this.#findRecord(), this.mirrorWatch?.refresh()]);
    await within<unknown>(this.options.clock, START_SEARCH_MS, searching, () => {});
    await this.#checkSelf();
    if (signal.aborted) return;
    this.#electing = this.election.run(signal);
    await Promise.all([
      this.member.run(signal),
      this.#electing,
      this.leader.run(signal),
      this.#keepSearching(signal),
      this.#keepBeating(signal),
      this.mirrorWatch?.run(signal),
      this.#keepCheckingSelf(signal),
    ]);
  }

  async stop(how: 'with-etcd' | 'leave-etcd'): Promise<void> {
    this.#stopping.abort();
    this.#search.wake();
    await Promise.all([this.member.stop(how), this.#electing]);
  }

  /** A peer has appeared or moved. */
  peersChanged(): void {
    this.election.wake();
    this.leader.wake();
    this.#search.wake();
  }

  /** An outside leadership has begun, ended or changed. */
  outsideChanged(): void {
    this.peersChanged();
    this.#memberChanged();
  }

  /** The leader's slow tick covers a nudge that is lost. */
  nudgeLeader(): void {
    const leader = this.election.leader();
    if (leader)
      this.peers
        .get(leader.name)
        .nudge()
        .catch(() => {});
  }

  /** Passes it to the leader, and waits out an election for that. */
  async askLeader(ask: Ask): Promise<string> {
    const { clock } = this.options;
    for (
      const untilMs = clock.monotonicMs() + ELECTION_WAIT_MS;
      clock.monotonicMs() < untilMs;
      await sleep(clock, ELECTION_LOOK_MS)
    ) {
      const leader = this.election.leader();
      if (leader) return this.peers.get(leader.name).ask(ask);
    }
    throw new ManagerError('unavailable', 'the daemons have no leader', {
      hint: '`etcd-manager-ctl status` says why',
    });
  }

  /** Adds a line to the history, as soon as a leader can take it. */
  noteInHistory(note: string, by?: string): void {
    this.#notes.add(note, by);
  }

  /** For the requests that must work when most hosts are gone. Undefined if there is a leader to ask, or will be. */
  proposeWithoutLeader(decide: Decide, request: Asking): Promise<Proposal | undefined> {
    const parts = { observer: this.observer, actor: this.actor, log: this.options.log };
    return proposeWithoutLeader(parts, decide, request).finally(() => this.election.wake());
  }

  async status(): Promise<ClusterStatus> {
    return this.statusOf(await this.observer.observeWithEtcds());
  }

  statusOf(cluster: Observation, verdict = plan(cluster)): ClusterStatus {
    const failure = verdict.kind === 'act' ? this.leader.failureOf(verdict.reason) : undefined;
    const shown = verdict.kind === 'act' && failure ? wait(`${verdict.reason}: ${failure}`) : verdict;
    const copy = this.namesakes.verdict();
    return statusOf(cluster, copy.kind === 'wait' ? copy : shown, this.options.name);
  }

  /** A daemon that no leader talks to must still learn of new voters and of a higher epoch. */
  async #keepSearching(signal: AbortSignal): Promise<void> {
    for (let rounds = 1; !signal.aborted; rounds += 1) {
      if (this.election.leader() || this.options.outside?.hold()) rounds = 0;
      await this.#search.wait(
        rounds === 0 ? ROUTINE_SEARCH_MS : backoffMs(rounds, LEADERLESS_SEARCH, this.options.random),
      );
      if (!signal.aborted) await within(this.options.clock, START_SEARCH_MS, this.#findRecord(), () => {});
    }
  }

  /** The original may come up after its copy, and a host that seemed to be one may turn out to have moved. */
  async #keepCheckingSelf(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await sleep(this.options.clock, RECHECK_MS, signal);
      if (!signal.aborted) await this.#checkSelf();
    }
  }

  async #checkSelf(): Promise<void> {
    const { membership } = this.member;
    await this.namesakes.checkSelf(membership && (() => this.options.etcd.isLeftRunning(membership)));
    const verdict = this.namesakes.verdict();
    if (verdict.kind === 'wait') this.#changes.note('copy', 'error', verdict.reason);
    else this.#changes.clear('copy', 'no other host answers as this member any more');
    if (this.#wasCopy !== (verdict.kind === 'wait')) this.member.wake();
    this.#wasCopy = verdict.kind === 'wait';
  }

  /** A member that serves shows the store that the cluster lives. Any other daemon watches whether it does. */
  async #keepBeating(signal: AbortSignal): Promise<void> {
    const { clock } = this.options;
    while (!signal.aborted) {
      const startMs = clock.monotonicMs();
      // The status and the backups say what is wrong with a store that fails.
      await this.#beatOrWatch().catch((error: unknown) =>
        this.options.log.debug(`no heartbeat: ${explain(error)}`),
      );
      await sleep(clock, Math.max(0, startMs + BEAT_MS - clock.monotonicMs()), signal);
    }
  }

  async #beatOrWatch(): Promise<void> {
    const { member } = this;
    const { record } = member;
    const isServing = this.#isServing();
    if (!isServing || this.#isStranger()) {
      // In a dispute the recorded hosts are these hosts, and the question is whether the others live.
      const asksHosts = record && !isServing && !(member.ownRecord && member.isStoreDisputed);
      await Promise.all([this.#heartbeat.look(), asksHosts && this.#heartbeat.askHosts(record)]);
      return this.options.onChange();
    }
    await this.#readStore();
    if (!member.isStoreDisputed) await this.#heartbeat.takeTurn(() => member.serves());
    else await this.#heartbeat.look();
  }

  /** Safety rule 13: a leader that may not write the record would only hold up one that may. */
  #isTooOld(daemon: { level?: number }): boolean {
    return levelOf(daemon) < (this.member.record?.writerLevel ?? 0);
  }

  #isServing(): boolean {
    const { lastProbe, membership, ownRecord } = this.member;
    return lastProbe.serving && membership?.token === ownRecord?.token;
  }

  /** It may be a copy of a host, while the original still runs. */
  #isStranger(): boolean {
    const { name, endpoint } = this.options;
    const { record, disk } = this.member;
    return record !== undefined && !isRecordedHost(record, { name, diskId: diskIdOf(disk), endpoint });
  }

  async #findRecord(): Promise<void> {
    const { peers } = this.options;
    const askPeer = async (name: string): Promise<void> => {
      const record = await peers.get(name).fetchRecord(this.member.ownRecord);
      if (record) await this.member.learn(record, 'peer').finally(() => this.#recordChanged());
    };
    await Promise.allSettled([this.#readStore(), ...peers.names().map(askPeer)]);
  }

  async #readStore(): Promise<void> {
    const wasDisputed = this.member.isStoreDisputed;
    const stored = await (this.mirrorWatch?.readRecord() ?? readRecord(this.options.store));
    if (stored) await this.member.learnFromStore(stored).finally(() => this.#recordChanged());
    if (!stored || this.member.isStoreDisputed !== wasDisputed) this.nudgeLeader();
  }

  #recordChanged(): void {
    const { term = 0, storeLostMs } = this.member.record ?? {};
    this.election.observeTerm(term);
    if (storeLostMs !== this.#storeLostMs) this.options.onStoreLoss();
    this.#storeLostMs = storeLostMs;
    this.options.onChange();
  }

  #memberChanged(): void {
    this.nudgeLeader();
    this.options.onChange();
  }

  #electionChanged(): void {
    const leader = this.election.leader();
    const isQuiet = this.#stopping.signal.aborted || this.options.outside?.hold();
    if (leader?.name !== this.options.name && !isQuiet) {
      this.#changes.note(
        'leader',
        'info',
        leader ? `following ${leader.name}` : 'the daemons have no leader',
      );
    } else this.#changes.clear('leader');
    if (!leader) this.#search.wake();
    this.leader.wake();
    this.options.onChange();
  }
}

function isSameVersion(a: ClusterRecord | undefined, b: Parameters<Peer['fetchRecord']>[0]): boolean {
  return a?.clusterUid === b?.clusterUid && a?.term === b?.term && a?.serial === b?.serial;
}
