import { describeMoment, formatTime, parseMoment, type Moment, type Now } from '../../cluster/moment.js';
import { backupTimeMs, checkBackupName } from '../../archive/names.js';

/** A state of the keyspace that can be looked at. */
export type Target = Moment | { kind: 'backup'; name: string } | { kind: 'live' };

/** What is meant as a moment, however badly it is spelt. Any other word is a folder that someone named by hand. */
const MOMENT = /^(latest$|epoch-\d+$|now$|[\d,_ ]+$|\d{4}-\d)|ago$/i;

export function parseTarget(text: string, now: Now = localNow()): Target {
  const word = text.trim();
  if (word.toLowerCase() === 'live') return { kind: 'live' };
  // A listing of the store shows names with a slash at the end.
  const name = word.replace(/\/$/, '');
  if (backupTimeMs(name) === undefined && MOMENT.test(word)) return parseMoment(word, now);
  return { kind: 'backup', name: checkBackupName(name) };
}

/** Means the same on any host and at any later time, as `10m ago` does not. */
export function targetText(target: Target): string {
  if (target.kind === 'backup') return target.name;
  if (target.kind === 'time') return formatTime(target.timeMs);
  if (target.kind === 'latest') return describeMoment(target);
  return target.kind === 'revision' ? String(target.revision) : target.kind;
}

export function localNow(): Now {
  return { nowMs: Date.now(), offsetMinutesAt: (timeMs) => -new Date(timeMs).getTimezoneOffset() };
}

/** For commands that take whole backups alone. `latest` passes. */
export function parseBackupName(text: string): string {
  const name = text.trim().replace(/\/$/, '');
  return name.toLowerCase() === 'latest' ? 'latest' : checkBackupName(name);
}
