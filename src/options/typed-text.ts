import { closest, distance } from 'fastest-levenshtein';
import { redactValue } from '../runtime/redact.js';

const LONGEST_SHOWN = 100;

/** What a user typed, made short and safe to show. */
export function quote(typed: string): string {
  const text = redactValue(typed);
  return JSON.stringify(text.length > LONGEST_SHOWN ? `${text.slice(0, LONGEST_SHOWN)}...` : text);
}

/** Names the nearest valid name, unless none is near. */
export function didYouMean(typed: string, names: readonly string[], prefix = ''): string | undefined {
  if (names.length === 0 || typed.length > LONGEST_SHOWN) return undefined;
  const wanted = typed.toLowerCase();
  const nearest = closest(wanted, names);
  const edits = distance(wanted, nearest);
  // `time` is two edits from `name`, and far more likely to mean `to-time`.
  const byWord = edits > 1 ? names.find((known) => known.split('-').includes(wanted)) : undefined;
  const name =
    edits <= Math.max(2, nearest.length / 3)
      ? (byWord ?? nearest)
      : names.find((known) => wanted.length >= 3 && known.includes(wanted));
  return name && `did you mean ${prefix}${name}?`;
}
