import * as z from 'zod';
import { bigintText, parseVersioned } from '../runtime/json.js';
import { formerSourceSchema, importSchema, type Import } from './operations/import/state.js';
import { tokenSchema } from './membership.js';
import { outcomeSchema } from './operation-fields.js';
import { operationSchema } from './operation.js';
import { namesOf } from './phrases.js';
import type { RestoreOperation } from './operations/restore/state.js';
import { changeFields } from './rolling/change.js';
import { clusterSpecSchema } from './spec.js';
import { hashStateOf, spaceStateOf, upkeepRecordFields } from './upkeep/state.js';

export const RECORD_FORMAT = 1;

/** Where a version of the record stands among all the others. */
export const positionSchema = z.object({
  clusterUid: z.string(),
  epoch: z.int(),
  term: z.int(),
  serial: z.int(),
});
export type RecordPosition = z.infer<typeof positionSchema>;

const historyEntrySchema = z.object({
  atMs: z.number(),
  leader: z.string(),
  text: z.string(),
  attempts: z.int(),
});
export type HistoryEntry = z.infer<typeof historyEntrySchema>;

const recordedHostSchema = z.object({
  name: z.string(),
  diskId: z.string(),
  /** The daemon's `host:port`. */
  endpoint: z.string(),
  clientUrl: z.string(),
});
export type RecordedHost = z.infer<typeof recordedHostSchema>;

/** What is true of the cluster beyond etcd's own membership. It changes only by compare-and-swap. */
const recordSchema = z.object({
  format: z.literal(RECORD_FORMAT),
  ...positionSchema.shape,
  /** Tells a writer whose reply was lost that this version is its own. */
  nonce: z.string(),
  /** Signs each version in the store. It is on the volumes and passes between daemons, and is never in the store. */
  signingKey: z.string().optional(),
  /** Only in a volume's copy: the later epoch that the store showed, and that no daemon has confirmed. */
  overtakenBy: z.int().optional(),
  leader: z.string(),
  clusterName: z.string(),
  token: tokenSchema,
  /** The tokens of earlier epochs. Data under one of them is set aside; data under any other is left alone. */
  retiredTokens: z.array(z.string()),
  /** The electorate. A voter keeps its seat while its disk is being replaced. */
  voters: z.array(z.object({ name: z.string(), diskId: z.string() })),
  /** Where the daemons last answered. Names are shared by every copy of a cluster, and these are not. */
  hosts: z.array(recordedHostSchema).optional(),
  etcdClusterId: bigintText.optional(),
  /** The last good spec, which stands in while the store's is missing or unreadable. */
  spec: clusterSpecSchema,
  highestRevision: bigintText,
  paused: z.boolean(),
  operation: operationSchema.optional(),
  import: importSchema.optional(),
  formerSource: formerSourceSchema.optional(),
  ...changeFields,
  /** Voters that an operator has declared gone for good. */
  lost: z.array(z.string()).optional(),
  /** Restores in the store's queue that have run, and those that are older than the data and never will. */
  spentCommands: z.array(z.string()).optional(),
  ignoredCommands: z.array(z.string()).optional(),
  /** Those that no admin signed, and that were queued while the cluster had data. They never run either. */
  unsignedCommands: z.array(z.string()).optional(),
  /** When the store was last found to have lost the record, and so perhaps its backups. */
  storeLostMs: z.number().optional(),
  /** Set when this epoch began because the data no longer continued the one before. */
  forkedFrom: z.object({ epoch: z.int(), atMs: z.number(), reason: z.string() }).optional(),
  /** The last handover from another manager that this record takes into account. */
  handoverMs: z.number().optional(),
  lastOutcome: outcomeSchema.optional(),
  failedJoins: z.array(
    z.object({ name: z.string(), incarnation: z.string(), atMs: z.number(), reason: z.string() }),
  ),
  ...upkeepRecordFields,
  history: z.array(historyEntrySchema),
});
export type ClusterRecord = z.infer<typeof recordSchema>;

/** The part that rules decide. The leader fills in the rest as it writes. */
export type RecordContent = Omit<
  ClusterRecord,
  'format' | 'term' | 'serial' | 'nonce' | 'signingKey' | 'overtakenBy' | 'leader' | 'history'
>;

export function parseRecord(text: string, what: string): ClusterRecord {
  return parseVersioned(recordSchema, RECORD_FORMAT, text, what);
}

/** The content of a cluster's first record. */
export function firstRecord(
  content: Pick<RecordContent, 'clusterName' | 'clusterUid' | 'token' | 'voters' | 'spec'> &
    Partial<RecordContent>,
): RecordContent {
  return { epoch: 1, retiredTokens: [], highestRevision: 0n, paused: false, failedJoins: [], ...content };
}

/** Gives the members' present data a new epoch, so that the store keeps it apart. What is known of it still holds. */
export function renumbered(record: ClusterRecord, epoch: number): Partial<RecordContent> {
  return { epoch, hashes: { ...hashStateOf(record), epoch }, space: { ...spaceStateOf(record), epoch } };
}

export function positionOf({ clusterUid, epoch, term, serial }: RecordPosition): RecordPosition {
  return { clusterUid, epoch, term, serial };
}

/** Term comes before serial, as in Raft: a deposed leader's last write may share a serial with its successor's. */
export function isAhead(a: RecordPosition, b: RecordPosition | undefined): boolean {
  if (!b) return true;
  return a.clusterUid === b.clusterUid && (a.epoch - b.epoch || a.term - b.term || a.serial - b.serial) > 0;
}

export function voterNames(record: Pick<ClusterRecord, 'voters'>): string[] {
  return namesOf(record.voters);
}

export function restoreIn(record: ClusterRecord | undefined): RestoreOperation | undefined {
  return record?.operation?.kind === 'restore' ? record.operation : undefined;
}

/** One that was abandoned stands in the record only to keep clients out of what it left. */
export function importIn(record: ClusterRecord | undefined): Import | undefined {
  return record?.import?.phase === 'abandoned' ? undefined : record?.import;
}

const HISTORY_LENGTH = 200;

/** A step that is tried again counts up rather than pushing older entries out. */
export function withEntry(history: HistoryEntry[], entry: Omit<HistoryEntry, 'attempts'>): HistoryEntry[] {
  const last = history.at(-1);
  if (last?.text === entry.text && last.leader === entry.leader) {
    return [...history.slice(0, -1), { ...last, attempts: last.attempts + 1 }];
  }
  return [...history, { ...entry, attempts: 1 }].slice(-HISTORY_LENGTH);
}
