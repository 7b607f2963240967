import * as z from 'zod';
import type { Fence, FencedOrder } from './order.js';
import type { ClusterRecord, RecordPosition } from './record.js';
import type { Report } from './report.js';

export interface LeaseRequest {
  /** `probe` asks without changing anything, `claim` asks for the vote, and `hold` renews a lease that was won. */
  phase: 'probe' | 'claim' | 'hold' | 'release';
  term: number;
  candidate: string;
  /** The candidate's protocol level. */
  level?: number;
  /** With `hold`: the daemon that takes the backups. */
  backupDaemon: string;
}

export interface LeaseReply {
  granted: boolean;
  term: number;
}

/** What one daemon asks of the leader for a caller: an operation, or a line in the history. */
export const askSchema = z.union([
  z.object({ kind: z.string(), request: z.unknown(), by: z.string() }),
  z.object({ note: z.string(), by: z.string().optional() }),
]);
export type Ask = z.infer<typeof askSchema>;

/** A daemon, as another sees it. Every call has a deadline, and one that fails may still have taken effect. */
export interface Peer {
  lease(request: LeaseRequest): Promise<LeaseReply>;
  /** With a fence, it also voids all earlier orders, and fails with `conflict` if a later fence came first. */
  report(fence?: Fence): Promise<Report>;
  obey(order: FencedOrder): Promise<void>;
  /** Its copy of the record, unless that is the one given. */
  fetchRecord(have: RecordPosition | undefined): Promise<ClusterRecord | undefined>;
  /** Resolves once this version is on its volume. */
  keepRecord(record: ClusterRecord): Promise<void>;
  /** For the leader. Resolves with the id of the operation that has begun, or else with nothing. */
  ask(ask: Ask): Promise<string>;
  /** Tells the leader that something changed. */
  nudge(): Promise<void>;
}

/** The transport, as a seam that the simulator replaces. */
export interface Peers {
  /** The daemons that have a known address. */
  names(): string[];
  get(name: string): Peer;
}
