import type { ProcessState } from '../cluster/etcd-facts.js';
import type { Membership } from '../cluster/membership.js';
import type { EtcdClient } from '../etcd/client.js';

/** The calls that reports and orders make. */
export type MemberClient = Pick<
  EtcdClient,
  | 'status'
  | 'linearizableRevision'
  | 'members'
  | 'addMember'
  | 'removeMember'
  | 'promoteMember'
  | 'updateMember'
  | 'moveLeader'
  | 'versions'
  | 'downgrade'
  | 'alarms'
  | 'disarm'
  | 'compact'
  | 'defragment'
  | 'hashKv'
>;

/** This host's etcd, as a seam that the simulator replaces. */
export interface LocalEtcd {
  /** Starts or adopts it, and keeps it running. One that already runs on this data is not restarted. */
  run(membership: Membership, how?: { inUnison?: boolean }): Promise<void>;
  /** SIGTERM, and SIGKILL after the grace. It also stops an etcd that an earlier daemon left. */
  stop(graceMs: number): Promise<void>;
  /** Throws if this daemon's settings cannot take the place of those that the member has run with. */
  refuseNewSettings(membership: Membership | undefined): Promise<void>;
  /** Whether an earlier daemon left it running on this data. */
  isLeftRunning(membership: Membership): Promise<boolean>;
  /** Leaves it running for the next daemon. */
  release(): void;
  state(): ProcessState;
  untilListening(atMostMs: number): Promise<void>;
  /** Throws unless this host can connect to another member at these URLs. */
  reach(peerUrls: string[]): Promise<void>;
  /** What this version's binary says of itself. Throws if it does not run. */
  actualVersion(version: string): Promise<string>;
  /** Undefined while there is no member. */
  client(): MemberClient | undefined;
}
