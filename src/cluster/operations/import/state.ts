import * as z from 'zod';
import { bigintText } from '../../../runtime/json.js';
import { finderOf, operationSchema } from '../entry.js';

const legacySchema = z.object({
  urls: z.array(z.string()),
  clusterId: bigintText,
  version: z.string(),
  /** The store's object with its TLS files. */
  credentialsKey: z.string().optional(),
});
export type Legacy = z.infer<typeof legacySchema>;

const cutoverSchema = z.object({
  id: z.string(),
  freeze: z.boolean(),
  quietMs: z.number(),
  /** Absent for the one that `--import-from` makes by itself. */
  deadlineMs: z.number().optional(),
});
export type Cutover = z.infer<typeof cutoverSchema>;

/** Each side's users, roles and switch at the cut-over, in a form that changes when they do. */
const authMarksSchema = z.object({ source: z.string(), copy: z.string() });

/** Each time that an import replaces data, it runs a restore beside itself. */
export const importSchema = operationSchema.extend({
  kind: z.literal('import'),
  legacy: legacySchema,
  /** Begun by `--import-from`, whose flags then say how to reach the source. */
  unattended: z.boolean(),
  prefix: z.string(),
  /** Of this cluster when it began. A change of the spec waits for the import's end. */
  etcdVersion: z.string(),
  phase: z.enum([
    'closing',
    'saving',
    'loading',
    'following',
    'trimming',
    'raising',
    'opening',
    'aborting',
    'abandoned',
  ]),
  /** The data that an abort brings back. */
  originalToken: z.string().optional(),
  /** The target has served, so the copy's revision must end above its own. */
  raise: z.boolean(),
  /** The record's token when this phase's restore began. It has worked once the token is another. */
  restoreFrom: z.string().optional(),
  /** Of the copy that clients are kept from. */
  copyToken: z.string().optional(),
  lastFailure: z.object({ reason: z.string(), atMs: z.number() }).optional(),
  follower: z.string().optional(),
  cutover: cutoverSchema.optional(),
  /** The cut-over that may have frozen the source. It is noted before the freeze. */
  frozenBy: z.string().optional(),
  /** Only after this may an operator go on without undoing the freeze. */
  thawFailed: z.boolean().optional(),
  lastRevision: bigintText.optional(),
  authMarks: authMarksSchema.optional(),
  /** The revision at which the raised copy started. */
  raisedTo: bigintText.optional(),
  /** It follows a source that has taken writes since an earlier cut-over. */
  isRepeat: z.boolean().optional(),
  /** How such an import ends once its members, which it left as they were, are open again. */
  givenUp: z.object({ result: z.enum(['failed', 'cancelled']), message: z.string() }).optional(),
  /** When it began to wait for the opened members. */
  openedMs: z.number().optional(),
});
export type Import = z.infer<typeof importSchema>;

export const importIn = finderOf<Import>('import');

/** One that was abandoned stands in the record only to keep clients out of what it left. */
export function activeImportIn(record: Parameters<typeof importIn>[0]): Import | undefined {
  const state = importIn(record);
  return state?.phase === 'abandoned' ? undefined : state;
}

/** The source of an import that has opened without freezing it. */
export const formerSourceSchema = importSchema
  .pick({ id: true, legacy: true, unattended: true, prefix: true, authMarks: true })
  .extend({
    /** Of the copy. */
    token: z.string(),
    openedMs: z.number(),
    openedRevision: bigintText,
    wasRaised: z.boolean(),
    /** Up to here, no client has written to the source since the cut-over. */
    checkedRevision: bigintText,
    checkedMs: z.number(),
    /** What has changed there, in words. */
    write: z.string().optional(),
    /** Following it again has begun or was ruled out. */
    wasTried: z.boolean().optional(),
  });
export type FormerSource = z.infer<typeof formerSourceSchema>;

/** What one daemon has seen of it. */
export const sourceSightingSchema = formerSourceSchema
  .pick({ id: true, checkedRevision: true, write: true })
  .extend({
    /** Looked at only after a write to the source. */
    copy: z.enum(['used', 'unused']).optional(),
    /** Why it cannot look, other than that the source does not answer. */
    problem: z.string().optional(),
  });
export type SourceSighting = z.infer<typeof sourceSightingSchema>;

/** What a daemon with `--import-from` has found out, while there is no cluster. */
export const importOfferSchema = z.object({
  legacy: legacySchema.optional(),
  problem: z.string().optional(),
});
export type ImportOffer = z.infer<typeof importOfferSchema>;

/** Whether a client may have written to the copy. A raised copy opens as soon as the record has its token. */
export function isPastReturn({ phase, copyToken }: Import, token: string | undefined): boolean {
  return phase === 'opening' || (phase === 'raising' && token !== copyToken);
}

/** Whether a restore may take its place. */
export function isGivenUp({ phase, frozenBy }: Import): boolean {
  return (phase === 'abandoned' || phase === 'aborting') && frozenBy === undefined;
}

/** The id under which operators follow it. */
export function shownIdOf({ id, cutover }: Import): string {
  return cutover?.id ?? id;
}

export function describeImport({ legacy, prefix }: Import): string {
  return `importing ${prefix ? `the keys under ${JSON.stringify(prefix)} from ` : ''}${legacy.urls.join(',')}`;
}
