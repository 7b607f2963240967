import type { Chance } from '../chance.js';
import type { Scheduler } from '../scheduler.js';
import { Contents } from './contents.js';
import { logEndOf, majorityOf, nextEntry, votersOf, withMember, type Entry } from './data.js';
import { QUOTA_BYTES, sizesOf } from './database.js';
import { afterWrite } from './keys.js';
import type { EtcdProcess, Site } from './process.js';
import { etcdSays, storeMembers } from './reconfiguration.js';

const TICK_MS = 150;
const ELECTION_MS = 1000;
/** With nothing changing for this long, nothing more will until someone stirs. */
const CALM_AFTER_MS = 2500;

export interface RaftOptions {
  scheduler: Scheduler;
  chance: Chance;
  carries: (a: Site, b: Site) => boolean;
  trace: (who: string, text: string) => void;
  onReady?: (process: EtcdProcess) => void;
  onDefragment?: (process: EtcdProcess) => void;
  onTransaction?: (head: Entry, keys: Entry['keys']) => void;
  /** Called before an entry that changes the members is committed. */
  onReconfigure?: (leader: EtcdProcess, next: Entry, via: EtcdProcess | undefined) => void;
}

/**
 * Raft among all running etcd processes, with an entry reaching a quorum in one step. Votes and logs are
 * real, so a member that forgets, or a second cluster, forks the history just as it would in etcd.
 */
export class Raft {
  processes: EtcdProcess[] = [];
  readonly contents = new Contents();
  #stirredMs = 0;
  #ticking = false;
  #writes = 0;

  constructor(readonly options: RaftOptions) {}

  /** Call it whenever a process, a link or the membership has changed. */
  stir(): void {
    this.#stirredMs = this.options.scheduler.nowMs;
    if (this.#ticking) return;
    this.#ticking = true;
    for (const process of this.processes) if (process.leader) process.heardMs = this.#stirredMs;
    this.options.scheduler.after(TICK_MS / 3, () => this.#tick());
  }

  exit(process: EtcdProcess, why: string): void {
    if (!process.running) return;
    this.options.trace(process.site.name, `etcd exits: ${why}`);
    process.running = false;
    this.processes = this.processes.filter((other) => other !== process);
    this.stir();
    process.onExit(why);
  }

  /** It is enough that one of the two knows where the other is. */
  linked(a: EtcdProcess, b: EtcdProcess): boolean {
    if (a === b) return a.awake;
    if (!a.awake || !b.awake || a.data.clusterId !== b.data.clusterId) return false;
    if (!a.trusts(b) || !b.trusts(a)) return false;
    return this.options.carries(a.site, b.site) && (a.knowsAddressOf(b) || b.knowsAddressOf(a));
  }

  /** The leader through which this process can commit or read, if there is one. */
  leaderFor(process: EtcdProcess): EtcdProcess | undefined {
    const { leader } = process;
    return leader && this.follows(process, leader) && this.#hasQuorum(leader) ? leader : undefined;
  }

  /** Whether a linearizable read would work. */
  serves(process: EtcdProcess | undefined): boolean {
    return Boolean(process?.answers && !process.isLearner && process.isCurrent && this.leaderFor(process));
  }

  follows(process: EtcdProcess, leader: EtcdProcess): boolean {
    if (process.leader !== leader || leader.leader !== leader) return false;
    return process.data.head === leader.data.head && this.linked(process, leader);
  }

  processOf(id: bigint): EtcdProcess | undefined {
    return this.processes.find((process) => process.data.memberId === id);
  }

  /** The leader must have a quorum. */
  commit(leader: EtcdProcess, change?: Partial<Entry>, via?: EtcdProcess): Entry {
    const entry = this.#next(leader, change);
    if (change?.members) this.options.onReconfigure?.(leader, entry, via);
    const followers = this.processes.filter((process) => this.follows(process, leader));
    for (const { data } of followers) data.head = entry;
    if (change?.members) for (const follower of followers) storeMembers(follower);
    if (change?.members || entry.downgradeTo !== entry.parent.downgradeTo) this.stir();
    return entry;
  }

  /** That many puts through this member, and the entry that acknowledges them. */
  write(process: EtcdProcess, count: number): Entry {
    const { index, revision, keys, alarms } = process.data.head;
    if (!this.serves(process)) throw etcdSays('unavailable', 'no leader');
    if (alarms.length > 0) throw etcdSays('refused', 'mvcc: database space exceeded');
    const entry = this.commit(process.leader, {
      index: index + count,
      revision: revision + count,
      keys: afterWrite(keys, revision + count),
    });
    if (sizesOf(process).dbSizeBytes > QUOTA_BYTES)
      this.commit(process.leader, { alarms: [{ memberId: process.data.memberId, type: 'NOSPACE' }] });
    return entry;
  }

  /** Puts that reach a leader which has just lost its quorum. Their clients get no answer. */
  appendUncommitted(process: EtcdProcess, count: number): void {
    const { data, launch } = process;
    const { index, revision, keys } = data.head;
    if (process.leader !== process || !process.answers || launch.quarantined || this.#hasQuorum(process))
      return;
    const write = { index: index + count, revision: revision + 1, keys: afterWrite(keys, revision + 1) };
    if (logEndOf(data) === data.head) data.uncommitted = this.#next(process, write);
  }

  #next({ data }: EtcdProcess, change: Partial<Entry> = {}): Entry {
    return nextEntry(data.head, {
      term: data.term,
      ...(change.revision && { writeId: ++this.#writes }),
      ...change,
    });
  }

  transfer(leader: EtcdProcess, heir: EtcdProcess): void {
    this.#crown(
      heir,
      this.processes.filter((process) => this.follows(process, leader) && this.linked(process, heir)),
    );
    if (leader.leader === leader) leader.leader = undefined;
  }

  #hasQuorum(leader: EtcdProcess): boolean {
    let voters = 0;
    let present = 0;
    for (const { id, isLearner } of leader.data.head.members) {
      if (isLearner) continue;
      voters += 1;
      for (const process of this.processes)
        if (process.data.memberId === id && this.follows(process, leader)) present += 1;
    }
    return present >= majorityOf(voters);
  }

  #tick(): void {
    const { scheduler } = this.options;
    for (const process of this.processes) {
      if (!process.awake) continue;
      const linked = this.processes.filter((other) => this.linked(process, other));
      process.noteLinks(linked, scheduler.nowMs);
      if (linked.some(({ data }) => data.head.removed.includes(process.data.memberId)))
        this.exit(process, 'the cluster removed this member');
      else if (process.minor < process.data.head.minor) this.exit(process, 'cluster cannot be downgraded');
      else if (process.leader === process) this.#lead(process, linked);
      else this.#follow(process, linked);
      if (process.running && !process.ready) this.#publish(process);
    }
    this.#ticking = scheduler.nowMs - this.#stirredMs < CALM_AFTER_MS;
    if (this.#ticking) scheduler.after(TICK_MS, () => this.#tick());
  }

  #lead(leader: EtcdProcess, linked: EtcdProcess[]): void {
    const { nowMs } = this.options.scheduler;
    const hasQuorum = this.#hasQuorum(leader);
    if (hasQuorum) leader.heardMs = nowMs;
    if (nowMs - leader.heardMs > ELECTION_MS || linked.some(({ data }) => data.term > leader.data.term)) {
      leader.leader = undefined;
      return this.stir();
    }
    if (!hasQuorum) return;
    for (const proposal of leader.takeUncommitted()) proposal(leader);
    const change = this.#versionChange(leader, linked);
    // etcd looks at its members' versions only every few seconds.
    if (change && this.options.chance.odds(0.15)) this.commit(leader, change);
    if (change) this.stir();
  }

  #versionChange(leader: EtcdProcess, linked: EtcdProcess[]): Partial<Entry> | undefined {
    const { members, minor, downgradeTo } = leader.data.head;
    const minors = members.map(({ id }) => linked.find(({ data }) => data.memberId === id)?.minor ?? NaN);
    const lowest = Math.min(...minors);
    if (downgradeTo === undefined) return lowest > minor ? { minor: lowest } : undefined;
    if (lowest >= downgradeTo && minor > downgradeTo) return { minor: downgradeTo };
    return Math.max(...minors) === downgradeTo ? { downgradeTo: undefined } : undefined;
  }

  #follow(process: EtcdProcess, linked: EtcdProcess[]): void {
    const { nowMs } = this.options.scheduler;
    const { data } = process;
    const leader = linked.find(
      (other) => other.leader === other && other.data.term >= data.term && other.lists(data.memberId),
    );
    if (leader) {
      process.leader = leader;
      process.heardMs = nowMs;
      data.term = leader.data.term;
      if (data.head === leader.data.head) return;
      if (nowMs >= process.catchesUpAtMs) data.head = leader.data.head;
      return this.stir();
    }
    if (nowMs - process.heardMs < process.patienceMs) return;
    process.leader = undefined;
    const voters = votersOf(data.head);
    if (data.head.index === 0 || !voters.some(({ id }) => id === data.memberId)) return;
    const backers = linked.filter(
      (other) =>
        voters.some(({ id }) => id === other.data.memberId) &&
        other.data.head.index <= data.head.index &&
        !(other.leader && nowMs - other.heardMs < ELECTION_MS),
    );
    if (backers.length >= majorityOf(voters.length)) this.#crown(process, backers);
  }

  #crown(leader: EtcdProcess, backers: EtcdProcess[]): void {
    const term = Math.max(...backers.map(({ data }) => data.term)) + 1;
    this.options.trace(leader.site.name, `is the etcd leader in Raft term ${term}`);
    // A new leader commits all that its own log holds.
    leader.data.head = logEndOf(leader.data);
    for (const backer of backers) {
      Object.assign(backer, { leader, heardMs: this.options.scheduler.nowMs });
      Object.assign(backer.data, { term, head: leader.data.head });
    }
    this.stir();
  }

  /** A member answers no client until it has put its name through the log. */
  #publish(process: EtcdProcess): void {
    const leader = this.leaderFor(process);
    if (!leader) return;
    const { head } = leader.data;
    this.commit(leader, {
      ...withMember(head, process.data.memberId, { name: process.site.name }),
      ...(process.minor <= 5 && { v2RequestAt: head.index + 1 }),
    });
    process.ready = true;
    this.options.onReady?.(process);
  }
}
