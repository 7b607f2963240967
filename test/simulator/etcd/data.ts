import type { EtcdAlarm, EtcdMember } from '../../../src/cluster/etcd-facts.js';

/** Each key's last change. One that was deleted has no value. */
export type Keys = Record<string, { value: string | undefined; revision: number }>;

/** One committed entry of etcd's log, with the state that it leaves. Entries never change, so members share them. */
export interface Entry {
  parent: Entry | undefined;
  /** Counts entries back to the first cluster, through restores too. */
  depth: number;
  index: number;
  /** The Raft term in which it was appended. */
  term: number;
  revision: number;
  /** Tells apart the writes that reached one revision in two histories. */
  writeId: number;
  keys: Keys;
  /** -1 if it never was. */
  compacted: number;
  members: EtcdMember[];
  removed: bigint[];
  /** The 5 of cluster version 3.5. */
  minor: number;
  /** The minor that a downgrade has been enabled for. */
  downgradeTo: number | undefined;
  /** The indexes of the last fall of the cluster version, the last v2 request and the log's last snapshot, or 0. */
  loweredAt: number;
  v2RequestAt: number;
  snapshotAt: number;
  alarms: EtcdAlarm[];
  /** In the copy of an import's source: the last revision of the source that it holds. */
  imported: number | undefined;
}

/** A data directory. */
export interface EtcdData {
  token: string;
  clusterId: bigint;
  memberId: bigint;
  term: number;
  /** Its index is 0 for a joiner that has received nothing yet. */
  head: Entry;
  /** What it appended as a leader that no quorum heard. It counts only while it follows on from the head. */
  uncommitted?: Entry;
  fileBytes?: number;
  /** The members whose entry in its database is out of date. */
  misstored?: bigint[];
  /** Set once its keys have silently come to differ from the others'. */
  damage?: number;
  /** Set once its files are damaged, so that etcd cannot start on them. */
  broken?: boolean;
  /** Set where staging wrote something else than the snapshot. */
  misstaged?: string;
}

export function firstEntry(members: EtcdMember[], minor: number): Entry {
  return {
    parent: undefined,
    depth: 0,
    index: 1,
    term: 0,
    revision: 1,
    writeId: 0,
    keys: {},
    compacted: -1,
    members,
    removed: [],
    minor,
    downgradeTo: undefined,
    loweredAt: 0,
    v2RequestAt: 0,
    snapshotAt: 0,
    alarms: [],
    imported: undefined,
  };
}

/** `ETCD_SNAPSHOT_COUNT`. */
const SNAPSHOT_COUNT = 300;

export function nextEntry(parent: Entry, change?: Partial<Entry>): Entry {
  const entry = { ...parent, parent, depth: parent.depth + 1, index: parent.index + 1, ...change };
  if (entry.minor < parent.minor) entry.loweredAt = entry.snapshotAt = entry.index;
  if (entry.index - entry.snapshotAt > SNAPSHOT_COUNT) entry.snapshotAt = entry.index;
  return entry;
}

/** The last entry of its log, committed or not. */
export function logEndOf({ head, uncommitted }: EtcdData): Entry {
  return uncommitted?.parent === head ? uncommitted : head;
}

/** Whether the history that ends in `entry` holds `earlier`. */
export function holds(entry: Entry | undefined, earlier: Entry): boolean {
  while (entry && entry.depth > earlier.depth) entry = entry.parent;
  return entry === earlier;
}

/** The entry that made the revision, in the history that ends in `entry`. */
export function entryAt(entry: Entry, revision: number): Entry {
  while (entry.index > 1 && entry.parent.revision >= revision) entry = entry.parent;
  return entry;
}

/** The simulator does its own arithmetic, so that a slip in the product's cannot hide itself. */
export function majorityOf(voters: number): number {
  return (voters >> 1) + 1;
}

export function votersOf(entry: Entry): EtcdMember[] {
  return entry.members.filter((member) => !member.isLearner);
}

export function withMember(entry: Entry, id: bigint, change: Partial<EtcdMember>): Partial<Entry> {
  return { members: entry.members.map((member) => (member.id === id ? { ...member, ...change } : member)) };
}
