import type { Cluster, Roster } from '../roster.js';
import type { Verdict } from '../verdict.js';

/** A piece of maintenance that is due. One that waits holds up neither repair nor the other chores. */
export interface Maintenance {
  /** One word for programs, such as `upgrade`. */
  kind: string;
  /** Such as `restart etcd-a with its changed settings`. */
  description: string;
  /** Its next step, or what it waits for. */
  verdict: Verdict;
  /** Set once it stands in the record, where an operator can follow and cancel it. */
  operationId?: string | undefined;
}

/** Undefined where nothing is due. */
export type MaintenanceRule = (cluster: Cluster, roster: Roster) => Maintenance | undefined;

/** A chore that waits, as the status lists it. */
export interface PendingWork {
  kind: string;
  description: string;
  reason: string;
  operationId: string;
}
