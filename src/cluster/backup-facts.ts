import * as z from 'zod';
import { formatDuration } from '../runtime/duration.js';
import { bigintText } from '../runtime/json.js';
import { countOf, listOf } from './phrases.js';

/** What the daemon with the backup duty knows. Times are wall-clock, since they outlive it. */
export const backupFactsSchema = z.object({
  /** When these facts last changed. Of two daemons' facts, the later are the truth. */
  updatedMs: z.number(),
  /** When backups were first expected, which dates "never backed up" and "never proven". */
  sinceMs: z.number(),
  intervalMs: z.number(),
  /** 0 if the drill is off. */
  drillIntervalMs: z.number(),
  /** The newest good backup taken from a cluster. Uploaded ones do not count. */
  newest: z
    .object({
      name: z.string(),
      takenMs: z.number(),
      sizeBytes: z.number(),
      revision: bigintText.optional(),
      keyCount: z.int().optional(),
    })
    .optional(),
  /** Attempts that have failed since the last success. */
  failures: z.int(),
  lastError: z.string().optional(),
  lastProven: z.object({ name: z.string(), atMs: z.number() }).optional(),
  /** Why the last drill did not pass. */
  drillError: z.string().optional(),
  /** Set while the newest backup has far fewer keys than this recent one. */
  keyCountFall: z.object({ name: z.string(), from: z.int(), to: z.int() }).optional(),
  /** Set while the data is not proven to continue what the store holds of this epoch. */
  fork: z.object({ epoch: z.int(), reason: z.string() }).optional(),
  /** How many backups are not encrypted. */
  plainCount: z.int().optional(),
  /** Backups that have expired and stay, because the daemon lacks their keys. */
  locked: z.object({ count: z.int(), keyIds: z.array(z.string()) }).optional(),
  /** The first few of the last pruning's errors, and how many there were. */
  pruneErrors: z.array(z.string()),
  pruneErrorCount: z.int(),
});
export type BackupFacts = z.infer<typeof backupFactsSchema>;

/** Room for a slow backup or drill, however short the interval. */
const GRACE_MS = 5 * 60_000;
const FAILURES_THAT_DEGRADE = 3;
const FEWEST_KEYS_THAT_MATTER = 20;

/** Events come and go by the thousand, so only the loss of half the keys is worth a warning. */
export function isSharpFall(from: number, to: number): boolean {
  return to <= from / 2 && from - to >= FEWEST_KEYS_THAT_MATTER;
}

/** Whether the state of the backups makes the cluster's health `degraded`. */
export function backupsDegraded(facts: BackupFacts, nowMs: number): boolean {
  return facts.failures >= FAILURES_THAT_DEGRADE || isOverdue(facts, nowMs);
}

/** Sentences for status, the gravest first. Empty when all is well. */
export function backupWarnings(facts: BackupFacts, nowMs: number): string[] {
  const { newest, failures, lastProven, keyCountFall: fall, pruneErrorCount } = facts;
  const age = (sinceMs: number): string => formatDuration(Math.max(0, nowMs - sinceMs));
  const last = newest
    ? `the newest backup, ${newest.name}, is ${age(newest.takenMs)} old`
    : 'there is no backup';
  const warnings: string[] = [];
  if (failures > 0) {
    const count = failures === 1 ? 'the last backup' : `the last ${failures} backups`;
    warnings.push(`${count} failed (${facts.lastError ?? 'cause unknown'}); ${last}`);
  } else if (isOverdue(facts, nowMs)) {
    warnings.push(`${last}, though one is due every ${formatDuration(facts.intervalMs)}`);
  }
  if (fall) warnings.push(`the key count fell from ${fall.from} in backup ${fall.name} to ${fall.to}`);
  if (facts.drillError) {
    warnings.push(`the restore drill failed: ${facts.drillError}`);
  } else if (newest && isLate(lastProven?.atMs ?? facts.sinceMs, facts.drillIntervalMs, nowMs)) {
    warnings.push(`no backup has been proven by a drill for ${age(lastProven?.atMs ?? facts.sinceMs)}`);
  }
  if (facts.locked) {
    const { count, keyIds } = facts.locked;
    warnings.push(
      `retention keeps ${countOf(count, 'expired backup')} because it lacks backup key ${listOf(keyIds)}; add that key to --backup-key, or delete them by hand`,
    );
  }
  if (pruneErrorCount > 0) {
    const more = pruneErrorCount - facts.pruneErrors.length;
    warnings.push(
      `old backups could not be removed: ${facts.pruneErrors.join('; ')}${more > 0 ? `; and ${more} more` : ''}`,
    );
  }
  return warnings;
}

function isOverdue(facts: BackupFacts, nowMs: number): boolean {
  return isLate(facts.newest?.takenMs ?? facts.sinceMs, facts.intervalMs, nowMs);
}

function isLate(lastMs: number, intervalMs: number, nowMs: number): boolean {
  return intervalMs > 0 && nowMs - lastMs > 2 * intervalMs + GRACE_MS;
}
