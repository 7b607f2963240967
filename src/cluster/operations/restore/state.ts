import * as z from 'zod';
import { bigintText } from '../../../runtime/json.js';
import { chosenSchema, tokenSchema } from '../../membership.js';
import { momentPlanSchema } from '../../moment-plan.js';
import { finderOf, operationSchema } from '../entry.js';

const sourceSchema = z.discriminatedUnion('kind', [
  /** A backup, and perhaps the journal after it. */
  z.object({ kind: z.literal('stored'), plan: momentPlanSchema }),
  /** What members set aside under this token. */
  z.object({ kind: z.literal('set-aside'), token: tokenSchema }),
  /** The members' present data. The freshest is taken, unless one is named. */
  z.object({
    kind: z.literal('members'),
    from: z.string().optional(),
    /** The members whose log is damaged or gone, and whose database is taken without it. */
    byDatabase: z.array(z.string()).optional(),
  }),
  /** The source of the record's import, with its revisions unchanged. */
  z.object({ kind: z.literal('legacy') }),
]);
export type RestoreSource = z.infer<typeof sourceSchema>;

/** The snapshot that every member stages, and what the store knows of earlier epochs. */
export const preparedSchema = z.object({
  backup: z.string(),
  /** Of the stored data, where the restore has made that backup itself. */
  sha256: z.string().optional(),
  /** The last revision in it; 0 if the store does not say exactly. */
  revision: bigintText,
  highestRevision: bigintText,
  highestEpoch: z.int(),
  tokens: z.array(z.string()),
});
export type Prepared = z.infer<typeof preparedSchema>;

export const stagedSchema = z.object({ revision: bigintText, hash: z.string() });
export type Staged = z.infer<typeof stagedSchema>;

/** Where a member's log ends. As in Raft, the higher term wins, and then the higher index. A database alone has term 0. */
export const logEndSchema = z.object({
  term: bigintText,
  index: bigintText,
  /** How far a log knows itself to be committed. */
  committed: bigintText.optional(),
  /** The term of a database's last entry, which etcd notes from 3.5. */
  appliedTerm: bigintText.optional(),
});
export type LogEnd = z.infer<typeof logEndSchema>;

/** The one data path: restore, recover, import and offline downgrade differ only in their source. */
export const restoreSchema = operationSchema.extend({
  kind: z.literal('restore'),
  purpose: z.enum(['restore', 'recover', 'downgrade', 'import']),
  source: sourceSchema,
  /** The source in words. */
  label: z.string(),
  etcdVersion: z.string(),
  /** The new members start with clients shut out. */
  quarantined: z.boolean().optional(),
  /** The commit lies between `staging` and `retiring`. */
  phase: z.enum(['gathering', 'reading', 'preparing', 'staging', 'retiring', 'opening']),
  /** When it began to wait for something that it can also do without. */
  stalledMs: z.number().optional(),
  oldToken: tokenSchema,
  oldVoters: z.array(z.object({ name: z.string(), diskId: z.string() })),
  /** Old voters that answered with their data when it began. */
  survivors: z.array(z.string()),
  /** While set, members with the old token keep etcd stopped. */
  sealed: z.boolean(),
  /** Of the new epoch. Each choice of members gets another. */
  token: tokenSchema,
  members: z.array(chosenSchema),
  /** The hosts whose copies of the source were compared, and the one that makes the snapshot. */
  compared: z.array(z.string()),
  origin: z.string().optional(),
  /** Those of them that could not make it. */
  passedOver: z.array(z.string()).optional(),
  prepared: preparedSchema.optional(),
  /** The highest revision known when staging began. */
  floorRevision: bigintText.optional(),
  /** The backup of the old data; empty if none could be taken. */
  safetyBackup: z.string().optional(),
  staged: stagedSchema.optional(),
  alarmsCleared: z.boolean().optional(),
});
export type RestoreOperation = z.infer<typeof restoreSchema>;

export const restoreIn = finderOf<RestoreOperation>('restore');

export function isCommitted({ phase }: RestoreOperation): boolean {
  return phase === 'retiring' || phase === 'opening';
}

export const REVISION_JUMP = 1_000_000_000n;
/** Room for what the old cluster writes while the new data is staged. */
const ROOM = 1_000_000n;

/** Safety rule 9. */
export function restoredRevision(highestKnown: bigint): bigint {
  return (highestKnown / ROOM + 2n) * ROOM + REVISION_JUMP;
}

const SET_ASIDE = 'set-aside-';

/** The name by which operators know data that was set aside. */
export function setAsideName(token: string): string {
  return `${SET_ASIDE}${token}`;
}

export function tokenOfSetAside(name: string): string | undefined {
  return name.startsWith(SET_ASIDE) ? name.slice(SET_ASIDE.length) : undefined;
}

export function describeRestore({ purpose, label, etcdVersion }: RestoreOperation): string {
  if (purpose === 'import') return `taking ${label}`;
  if (purpose === 'restore') return `restoring ${label}`;
  return purpose === 'recover' ? `recovering from ${label}` : `copying ${label} to etcd ${etcdVersion}`;
}
