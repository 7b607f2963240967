import * as z from 'zod';
import { formatDuration } from '../runtime/duration.js';
import { bigintText } from '../runtime/json.js';
import { formatTime } from './moment.js';

/** The revision is exact. The time is when the journal received it, or when the backup was taken. */
const pointSchema = z.object({ revision: bigintText, timeMs: z.number() });
export type Point = z.infer<typeof pointSchema>;

/** Every revision from one end to the other can be restored. */
const spanSchema = z.object({ from: pointSchema, to: pointSchema });
export type Span = z.infer<typeof spanSchema>;

const gapSchema = z.object({
  /** The first and last revisions that no segment holds. */
  first: bigintText,
  last: bigintText,
  /** `compacted` was recorded by the writer; `missing` means that stored segments have gone. */
  cause: z.enum(['compacted', 'missing']),
  /** A later backup lets restores begin again after it. */
  closed: z.boolean(),
});
export type Gap = z.infer<typeof gapSchema>;

/** What the daemon that writes the journal knows of the current epoch. */
export const journalFactsSchema = z.object({
  intervalMs: z.number(),
  /** The newest unbroken span. Absent until the epoch has a backup. */
  restorable: spanSchema.optional(),
  /** The newest few, oldest first. */
  gaps: z.array(gapSchema),
  /** How far the store was behind the last linearizable read. */
  lagRevisions: bigintText,
  /** Since when the store may have lacked a write. Absent while it is known to hold them all. */
  behindSinceMs: z.number().optional(),
  lastError: z.string().optional(),
});
export type JournalFacts = z.infer<typeof journalFactsSchema>;

/** Room for an etcd election or a slow upload. */
const GRACE_MS = 30_000;

/** The writes of this long would be lost if every host were. */
export function journalLagMs(facts: JournalFacts, nowMs: number): number {
  return Math.max(0, nowMs - (facts.behindSinceMs ?? nowMs));
}

export function describePoint({ revision, timeMs }: Point): string {
  return `revision ${revision} (${formatTime(timeMs)})`;
}

/** Whether the journal's state makes the cluster's health `degraded`. */
export function journalDegraded(facts: JournalFacts, nowMs: number): boolean {
  return isLate(facts, nowMs) || facts.gaps.some((gap) => !gap.closed);
}

/** Sentences for status, the gravest first. Empty when all is well. */
export function journalWarnings(facts: JournalFacts, nowMs: number): string[] {
  const cause = facts.lastError ? `: ${facts.lastError}` : '';
  const late = `the journal is ${formatDuration(journalLagMs(facts, nowMs))} behind${cause}`;
  const gaps = facts.gaps.toReversed().map(({ first, last, cause, closed }) => {
    const why = cause === 'compacted' ? 'it fell too far behind etcd' : 'their segments are missing';
    const next = closed ? '' : '; nothing later can be restored until the next backup';
    return `the journal lacks revisions ${first} to ${last}, as ${why}${next}`;
  });
  return isLate(facts, nowMs) ? [late, ...gaps] : gaps;
}

function isLate(facts: JournalFacts, nowMs: number): boolean {
  return journalLagMs(facts, nowMs) > 2 * facts.intervalMs + GRACE_MS;
}
