import * as z from 'zod';
import type { MirrorStatus } from '../generated/etcdmanager/v1/status.js';
import { formatDuration } from '../runtime/duration.js';
import { timeOf } from './phrases.js';

/** What the daemon with the backup duty knows of the mirror. */
export const mirrorFactsSchema = z.object({
  url: z.string(),
  /** Since when it has lacked a segment or the newest backup that the first store has. */
  behindSinceMs: z.number().optional(),
  /** Older backups count here alone, since a first copy of them all can take hours. */
  backupsToCopy: z.int(),
  lastError: z.string().optional(),
  /** The last drill that restored from the mirror alone. */
  lastProven: z.object({ name: z.string(), atMs: z.number() }).optional(),
  drillError: z.string().optional(),
});
export type MirrorFacts = z.infer<typeof mirrorFactsSchema>;

/** Room for the copy of a large backup to another region. */
const MIRROR_LATE_MS = 10 * 60_000;

export function mirrorLagMs(facts: MirrorFacts, nowMs: number): number {
  return Math.max(0, nowMs - (facts.behindSinceMs ?? nowMs));
}

export function mirrorStatus(facts: MirrorFacts, nowMs: number): MirrorStatus {
  const { url, backupsToCopy, lastError = '', lastProven } = facts;
  return {
    url,
    lagSeconds: Math.ceil(mirrorLagMs(facts, nowMs) / 1000),
    backupsToCopy,
    error: lastError,
    lastProven: lastProven?.name ?? '',
    lastProvenTime: lastProven ? timeOf(lastProven.atMs) : '',
  };
}

/** Sentences for status. Empty when all is well. */
export function mirrorWarnings(facts: MirrorFacts, nowMs: number): string[] {
  const { url, lastError, drillError } = facts;
  const lagMs = mirrorLagMs(facts, nowMs);
  const state = lagMs >= 1000 ? `is ${formatDuration(lagMs)} behind` : 'is not kept in step';
  return [
    ...(lastError || lagMs > MIRROR_LATE_MS
      ? [`the mirror ${url} ${state}${lastError ? `: ${lastError}` : ''}`]
      : []),
    ...(drillError ? [`the restore drill from the mirror failed: ${drillError}`] : []),
  ];
}
