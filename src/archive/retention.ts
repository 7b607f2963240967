import { backupTimeMs } from './names.js';

const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

/** How long a backup that was uploaded, or taken before a risky step, is kept whatever the policy. */
export const PROTECTED_MS = 7 * DAY_MS;

export interface RetentionPolicy {
  /** Up to this age, one backup of each hour is kept. */
  hourlyMs: number;
  /** Up to this age, one of each day. */
  dailyMs: number;
}

export interface RetentionInput {
  names: string[];
  /** Those that cannot stand for their hour or day, such as damaged ones. */
  unfit?: ReadonlySet<string>;
  policy: RetentionPolicy;
  nowMs: number;
}

/**
 * kOps' rule: keep all of the last hour, then the oldest of each UTC hour, then the oldest of each UTC
 * day, and any name that holds no time. Returns the rest, oldest first. An unfit backup displaces no other.
 */
export function expiredBackups({ names, unfit, policy, nowMs }: RetentionInput): string[] {
  const taken = new Set<string>();
  return names.toSorted().filter((name) => {
    const timeMs = backupTimeMs(name);
    if (timeMs === undefined || nowMs - timeMs < HOUR_MS) return false;
    const ageMs = nowMs - timeMs;
    const spanMs = ageMs < policy.hourlyMs ? HOUR_MS : ageMs < policy.dailyMs ? DAY_MS : undefined;
    if (spanMs === undefined) return true;
    const slot = `${spanMs}/${Math.floor(timeMs / spanMs)}`;
    if (taken.has(slot)) return true;
    if (!unfit?.has(name)) taken.add(slot);
    return false;
  });
}
