import { optional, type ValuesOf } from '../options/option.js';
import { plainText } from '../options/value-kinds.js';

/** For commands that search the journal. */
export const PERIOD_OPTIONS = {
  since: optional(plainText('TIME'), 'Search only from this time, such as "2h ago".'),
  until: optional(plainText('TIME'), 'Search only up to this time.'),
};

/** Spelt so that it means the same on the daemon's host. An open end is empty. */
export async function periodOf({
  since,
  until,
}: Partial<ValuesOf<typeof PERIOD_OPTIONS>>): Promise<{ since: string; until: string }> {
  const [{ formatTime, parseTime }, { localNow }] = await Promise.all([
    import('../cluster/moment.js'),
    import('../api/backups/target.js'),
  ]);
  const spelt = (text: string | undefined): string => (text ? formatTime(parseTime(text, localNow())) : '');
  return { since: spelt(since), until: spelt(until) };
}
