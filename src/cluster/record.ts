import * as z from 'zod';
import { bigintText } from '../runtime/json.js';
import { hashStateOf, hashStateSchema } from './operations/compare/state.js';
import { spaceStateOf, spaceStateSchema } from './operations/defrag/state.js';
import { operationSchema, outcomeSchema } from './operations/entry.js';
import { formerSourceSchema } from './operations/import/state.js';
import { keyStateSchema } from './key-state.js';
import { tokenSchema } from './membership.js';
import { namesOf } from './phrases.js';
import { clusterSpecSchema } from './spec.js';

export const RECORD_FORMAT = 2;

/** Holds the text that a version was read from. A version that this daemon makes has none. */
export const AS_READ = Symbol('as read');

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
  /** The name in the certificate that asked for it. */
  by: z.string().optional(),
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
export const recordSchema = z.object({
  format: z.literal(RECORD_FORMAT),
  /** The oldest protocol level that may write it. */
  writerLevel: z.int(),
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
  /** Absent while backups are plain. */
  backupKeys: keyStateSchema.optional(),
  /** Work in progress, at most one of each kind. It stands here so that the next leader resumes it. */
  operations: z.array(operationSchema),
  /** How the last few ended, oldest first. */
  outcomes: z.array(outcomeSchema),
  formerSource: formerSourceSchema.optional(),
  /** What etcd was told to prepare for. It outlasts the upgrade, since etcd goes on expecting it until told otherwise. */
  expectedDowngrade: z.object({ id: z.string(), minor: z.int() }).optional(),
  /** Keeps the spec from starting the same upgrade again and again. */
  failedUpgrade: z
    .object({
      to: z.string(),
      /** The last version that every member served on, which a restore then uses. */
      lastRun: z.string().optional(),
      reason: z.string(),
      advice: z.array(z.string()),
    })
    .optional(),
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

  failedJoins: z.array(
    z.object({
      name: z.string(),
      incarnation: z.string(),
      atMs: z.number(),
      reason: z.string(),
      times: z.int().optional(),
    }),
  ),
  /** What is known of the data. Each names its epoch, and so lapses with a restore. */
  space: spaceStateSchema.optional(),
  hashes: hashStateSchema.optional(),
  history: z.array(historyEntrySchema),
});
export type ClusterRecord = z.infer<typeof recordSchema> & { [AS_READ]?: string | undefined };

/** The part that rules decide. The leader fills in the rest as it writes. */
export type RecordContent = Omit<
  ClusterRecord,
  | 'format'
  | 'writerLevel'
  | 'term'
  | 'serial'
  | 'nonce'
  | 'signingKey'
  | 'overtakenBy'
  | 'leader'
  | 'operations'
  | 'outcomes'
  | 'history'
>;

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

const HISTORY_LENGTH = 200;

/** A step that is tried again counts up rather than pushing older entries out. */
export function withEntry(history: HistoryEntry[], entry: Omit<HistoryEntry, 'attempts'>): HistoryEntry[] {
  const last = history.at(-1);
  if (last?.text === entry.text && last.leader === entry.leader && last.by === entry.by) {
    return [...history.slice(0, -1), { ...last, attempts: last.attempts + 1 }];
  }
  return [...history, { ...entry, attempts: 1 }].slice(-HISTORY_LENGTH);
}
