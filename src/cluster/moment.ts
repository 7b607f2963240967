import { maybeMonths, parseDurationMs } from '../runtime/duration.js';
import { invalid, ManagerError } from '../runtime/errors.js';

/** A point in the cluster's history, as an operator asks for it. */
export type Moment =
  /** Of the newest epoch, unless one is named. */
  | { kind: 'latest'; epoch?: number }
  | { kind: 'revision'; revision: bigint }
  | { kind: 'time'; timeMs: number };

export interface Now {
  nowMs: number;
  /** Minutes east of UTC where the operator sits, at a given time. Used only to suggest a spelling. */
  offsetMinutesAt: (timeMs: number) => number;
}

const LONGEST_TEXT = 100;
const LARGEST_REVISION = 2n ** 63n - 1n;
/** The operator's clock may run a little ahead of ours. */
const SKEW_MS = 60_000;
const EXAMPLES = 'write it as 2026-03-01T10:15:00Z, "2026-03-01 11:15+01:00" or "10m ago"';

const STAMP =
  /^(\d{4})-(\d\d?)-(\d\d?)(?:[t _](\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)? ?(?:(z|utc|gmt)|(?:utc|gmt)?([+-])(\d\d):?(\d\d)?(?: [a-z]{1,5})?)?$/;
const UNIT_WORDS = /\s*(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay)s?\b/g;

/** Reads RFC 3339, the same with a space for the T or no seconds, `now` and `10m ago`. */
export function parseTime(text: string, now: Now): number {
  const clean = tidy(text);
  if (clean === 'now') return now.nowMs;
  const timeMs = clean.endsWith('ago') ? now.nowMs - parseAge(clean, text) : parseStamp(clean, text, now);
  if (timeMs > now.nowMs + SKEW_MS) {
    throw invalid(
      `${formatTime(timeMs)} is in the future`,
      `it is ${formatTime(now.nowMs)} now; check the date and the zone, or use "latest"`,
    );
  }
  if (timeMs < 0) throw notATime(text, 'it is before 1970');
  return timeMs;
}

/** Digits, which may be grouped in threes as status prints them. */
export function parseRevision(text: string): bigint {
  const clean = tidy(text);
  const revision = isNumber(clean) ? BigInt(clean.replace(/\D/g, '')) : 0n;
  if (revision < 1n || revision > LARGEST_REVISION) {
    throw invalid(`${quote(text)} is not a revision`, 'a revision is a whole number from 1, such as 48213');
  }
  return revision;
}

/** The name by which operators know the last moment of an epoch. */
export function epochName(epoch: number): string {
  return `epoch-${epoch}`;
}

/** `latest` or `epoch-3`. Undefined for any other text. */
export function namedMoment(text: string): Moment | undefined {
  const clean = tidy(text);
  const epoch = /^epoch-(\d{1,6})$/.exec(clean)?.[1];
  if (epoch !== undefined) return { kind: 'latest', epoch: Number(epoch) };
  return clean === 'latest' ? { kind: 'latest' } : undefined;
}

/** Where one argument may be any of them: `latest`, a revision or a time. */
export function parseMoment(text: string, now: Now): Moment {
  const clean = tidy(text);
  const named = namedMoment(clean);
  if (named) return named;
  if (isNumber(clean)) return { kind: 'revision', revision: parseRevision(text) };
  return { kind: 'time', timeMs: parseTime(text, now) };
}

/** RFC 3339 in UTC, with milliseconds only where there are any. `parseTime` reads it back exactly. */
export function formatTime(timeMs: number): string {
  return new Date(timeMs).toISOString().replace('.000Z', 'Z');
}

export function describeMoment(moment: Moment): string {
  if (moment.kind === 'latest') return moment.epoch === undefined ? 'latest' : epochName(moment.epoch);
  return moment.kind === 'time' ? formatTime(moment.timeMs) : `revision ${moment.revision}`;
}

function parseAge(clean: string, text: string): number {
  if (maybeMonths(text.replace(/\s*ago\s*$/i, '').replace(UNIT_WORDS, ' ')))
    throw notATime(text, 'it could mean months or minutes');
  const ageMs = parseDurationMs(clean.slice(0, -3).replace(UNIT_WORDS, '$1$2$3$4'));
  if (ageMs === undefined || ageMs < 0) throw notATime(text);
  return Math.round(ageMs);
}

function parseStamp(clean: string, text: string, now: Now): number {
  const match = STAMP.exec(clean);
  if (!match) throw notATime(text);
  const [, year, month, day, hour, minute, second, fraction = '', utc, sign, zoneHours, zoneMinutes] = match;
  const stamp = `${year}-${two(month)}-${two(day)}T${two(hour)}:${two(minute)}:${two(second)}`;
  const asUtcMs = Date.parse(`${stamp}.${fraction.padEnd(3, '0').slice(0, 3)}Z`);
  // Date.parse turns 30 February into 2 March.
  if (Number.isNaN(asUtcMs) || !new Date(asUtcMs).toISOString().startsWith(stamp)) {
    throw notATime(text, 'the calendar has no such day or hour');
  }
  if (utc) return asUtcMs;
  if (!sign) {
    const bare = formatTime(asUtcMs).slice(0, -1);
    const offset = now.offsetMinutesAt(asUtcMs);
    const local = `${offset < 0 ? '-' : '+'}${two(Math.floor(Math.abs(offset) / 60))}:${two(Math.abs(offset) % 60)}`;
    throw invalid(
      `${quote(text)} has no time zone`,
      `write ${bare}Z for UTC, or ${bare}${local} for this host's local time`,
    );
  }
  const [hours, minutes] = [Number(zoneHours), Number(zoneMinutes ?? 0)];
  if (hours > 23 || minutes > 59) throw notATime(text, 'there is no such zone');
  return asUtcMs - (sign === '-' ? -1 : 1) * (hours * 60 + minutes) * 60_000;
}

function tidy(text: string): string {
  if (text.length > LONGEST_TEXT) return '';
  return text.trim().toLowerCase().replace(/\s+/g, ' ').replaceAll('\u2212', '-');
}

const isNumber = (clean: string): boolean => /^(\d+|\d{1,3}([,_ ]\d{3})+)$/.test(clean);
const two = (value: string | number = 0): string => String(value).padStart(2, '0');
const quote = (text: string): string => JSON.stringify(text.slice(0, LONGEST_TEXT));

function notATime(text: string, why?: string): ManagerError {
  return invalid(`${quote(text)} is not a time${why ? `: ${why}` : ''}`, EXAMPLES);
}
