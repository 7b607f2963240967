import type * as z from 'zod';
import type { Observation } from '../observation.js';
import type { Cluster, Roster } from '../roster.js';
import type { Proposal, Verdict } from '../verdict.js';
import type { Operation } from './entry.js';

/** What an operation works on. Of several that run, the status shows the one whose scope comes first. */
export const SCOPES = ['cluster', 'members', 'keys', 'repair', 'upkeep'] as const;
export type Scope = (typeof SCOPES)[number];

/** A row of the table of operations. Everything that the rest of the code knows of a kind is here. */
export interface OperationKind<State extends Operation = Operation, Request = never> {
  kind: State['kind'];
  schema: z.ZodType<State>;
  scope: Scope;
  /** It cannot be asked for while another kind with one of these scopes runs. */
  excludes?: readonly Scope[];
  /** Weighs a request for it. Absent for a kind that only the leader begins. */
  propose?(cluster: Observation, request: Request): Proposal;
  /** Only for a kind that another daemon may ask the leader for. */
  request?: z.ZodType;
  /** Its next step, by the place in the planner's order at which it is asked. */
  steps?: Steps<State>;
  /** For work that needs a quorum and gives way to repair. These are also asked while none is in the record. */
  maintenance?: MaintenanceRule[];
  progress(state: State, cluster: Pick<Observation, 'record' | 'daemons'>): OperationProgress;
  /** Undefined if there is nothing to cancel. Without this, it cannot be cancelled. */
  cancel?(cluster: Cluster, state: State): Proposal | undefined;
  /** Safety rule 10: what retention must keep for it. */
  backupsInUse?(state: State): string[];
}

export interface Steps<State> {
  /** Before any other rule that could change the data or the record's account of it. */
  first?(cluster: Cluster, state: State): Verdict;
  despitePause?(cluster: Cluster, state: State): Verdict;
  /** With or without a quorum. */
  beforeRepair?(cluster: Cluster, state: State): Verdict;
  afterRepair?(cluster: Cluster, state: State): Verdict;
}

export interface OperationProgress {
  phase: string;
  /** Such as `replacing etcd-b`. */
  description: string;
  cancellable: boolean;
  /** It stands in the record, but the status does not show it as running. */
  isHidden?: boolean;
  /** What the status says while no member serves. */
  outage?: string;
  warnings?: string[];
  /** What operators follow, where that is not the entry's own id or kind. */
  id?: string;
  kind?: string;
}

/** Work that is due. One piece that waits holds up neither repair nor the other pieces. */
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
