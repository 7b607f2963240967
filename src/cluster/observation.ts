import type { Known } from './known.js';
import type { OutsideLeadership } from './outside.js';
import { voterNames, type ClusterRecord } from './record.js';
import type { Report } from './report.js';
import type { ClusterSpec } from './spec.js';

/** A restore that is queued in the store, in kOps' format. */
export interface QueuedRestore {
  key: string;
  timestampNs: bigint;
  backup: string;
  spec: ClusterSpec;
  /** Present if an admin's signature beside the command holds. */
  signed?: SignedRestore | undefined;
}

/** What an admin's signature vouches for. */
export interface SignedRestore {
  /** The common name of the certificate. */
  by: string;
  /** Empty and 0 for a store that had no record. */
  clusterUid: string;
  epoch: number;
  /** Of the backup's stored data. */
  sha256: string;
}

export interface QueuedCommands {
  /** Oldest first. */
  commands: QueuedRestore[];
  unreadable: { key: string; reason: string }[];
}

export interface StoreView {
  url: string;
  /** `unsigned` is set if the observer holds the cluster's signing key, and this version was not written with it. */
  record: Known<{ record: ClusterRecord; version: string | undefined; unsigned?: boolean }>;
  spec: Known<ClusterSpec>;
  /** kOps' created marker. */
  marker: Known<true>;
  /** What the pause object says. Resuming writes one too, so a pause that has none was lost. */
  paused: Known<boolean>;
  commands: Known<QueuedCommands>;
  /** Looked for only while the store has no record. */
  newestBackup: Known<string>;
  mirror?: MirrorView | undefined;
}

export interface MirrorView {
  url: string;
  /** What it holds of a cluster, in words. It counts only while there is no record. */
  earlier: Known<string>;
  /** The store's `record` is the mirror's: the first store has none, or one of an earlier epoch. */
  standsIn: boolean;
}

/** Where the record was read, for a sentence. */
export function placeOfRecord({ url, mirror }: StoreView): string {
  return mirror?.standsIn ? `the mirror ${mirror.url}` : `the store ${url}`;
}

export interface DaemonView {
  name: string;
  /** Absent if it did not answer, and then `silence` says why. */
  report?: Report | undefined;
  silence?: string | undefined;
  /** Its etcd serves although the daemon is silent. Only a status asks, so no step depends on it. */
  etcdServes?: boolean | undefined;
  /** How long this leader has seen the cluster serve without this daemon's member. */
  missedForMs: number;
}

/** Everything that the planner may know, gathered at one time. */
export interface Observation {
  clusterName: string;
  nowMs: number;
  /** The observer's own protocol level. */
  level: number;
  /** The elected daemon, as far as the observer knows. */
  leader: { name: string; term: number } | undefined;
  outside?: OutsideLeadership | undefined;
  /** The electorate while there is no record. */
  expectedNames: string[];
  /** Why nobody can be expected yet, where only the cloud's volumes name the members. */
  expectedDoubt?: string | undefined;
  deadMemberGraceMs: number;
  /** Random and never used before, for a rule that needs a new id or token. */
  freshToken: string;
  store: StoreView;
  /** Whether some quorum has lately shown, in the store or at the record's addresses, that it serves. */
  life: Known<{ provenMs: number }>;
  /** In kOps' pod the bucket holds the CA keys, so a signature would prove no more than a write does. */
  trustsStore: boolean;
  /** The highest version that a daemon holds or the cluster's key has signed. Where no daemon has one, the store's. */
  record: ClusterRecord | undefined;
  /** Every daemon that is expected, is a voter or has a known address, sorted by name. */
  daemons: DaemonView[];
}

export function reportOf(cluster: Pick<Observation, 'daemons'>, name: string): Report | undefined {
  return cluster.daemons.find((daemon) => daemon.name === name)?.report;
}

export function reportsOf(cluster: Pick<Observation, 'daemons'>): Report[] {
  return cluster.daemons.map(({ report }) => report).filter((report) => report !== undefined);
}

/** Whose majority elects the leader. */
export function electorateOf({ record, expectedNames }: Observation): string[] {
  return record ? voterNames(record) : expectedNames;
}
