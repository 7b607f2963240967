import { optional } from '../options/option.js';
import { plainText } from '../options/value-kinds.js';

/** For commands that search the journal. */
export const PERIOD_OPTIONS = {
  since: optional(plainText('TIME'), 'Search only from this time, such as "2h ago".'),
  until: optional(plainText('TIME'), 'Search only up to this time.'),
};

type Period = Record<keyof typeof PERIOD_OPTIONS, string>;

/** Spelt so that it means the same on the daemon's host. An open end is empty. */
export async function periodOf({ since, until }: Partial<Period>): Promise<Period> {
  const { formatTime, parseTime } = await import('../cluster/moment.js');
  const { localNow } = await import('../api/backups/target.js');
  const spelt = (text: string | undefined): string => (text ? formatTime(parseTime(text, localNow())) : '');
  return { since: spelt(since), until: spelt(until) };
}
