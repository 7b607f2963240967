import type { AuthVersion } from '../cluster/auth-state.js';
import type { Gap, Point, Span } from '../cluster/journal-facts.js';
import type { Lineage } from '../cluster/lineage.js';
import { maxRevision } from '../cluster/revision.js';
import { isSegment, type JournalEntry } from './entries.js';

/** A good backup of a known lineage. Its snapshot holds `revision`, and perhaps a few more. */
export interface Base extends Point {
  name: string;
  lineage: Lineage;
  auth?: AuthVersion | undefined;
  keyId?: string | undefined;
  /** Of what its database had in use. */
  sizeBytes?: number | undefined;
}

export interface Covered extends Span {
  /** The backups that a replay inside the span can start from, oldest first. */
  bases: [Base, ...Base[]];
}

/** What one lineage's backups and segments can restore, oldest first. Entries are in listing order. */
export function spansOf(bases: Base[], entries: JournalEntry[]): Covered[] {
  const spans: Covered[] = [];
  const segments = entries.filter(isSegment);
  let index = 0;
  for (const base of bases.toSorted((a, b) => Number(a.revision - b.revision) || a.timeMs - b.timeMs)) {
    const point = { revision: base.revision, timeMs: base.timeMs };
    const previous = spans.at(-1);
    if (previous && base.revision <= previous.to.revision) {
      previous.bases.push(base);
      // An idle cluster was still at this revision when the backup was taken.
      if (base.revision === previous.to.revision && base.timeMs > previous.to.timeMs) previous.to = point;
      continue;
    }
    const span: Covered = { from: point, to: point, bases: [base] };
    for (let next; (next = segments[index]) && next.first <= span.to.revision + 1n; index++) {
      if (next.last > span.to.revision) span.to = { revision: next.last, timeMs: next.timeMs };
    }
    spans.push(span);
  }
  return spans;
}

/** The holes from the first entry on, or from the newest backup if that is earlier. What lies before has left the window. */
export function gapsOf(bases: Base[], entries: JournalEntry[]): Gap[] {
  const gaps: Gap[] = [];
  const add = (first: bigint, last: bigint, cause: Gap['cause']): void => {
    gaps.push({ first, last, cause, closed: bases.some((base) => base.revision >= last) });
  };
  const segments = entries.filter(isSegment);
  let reached = (entries[0]?.first ?? 0n) - 1n;
  const newest = maxRevision(0n, ...bases.map(({ revision }) => revision));
  if (bases.length > 0 && newest < reached) reached = newest;
  for (const entry of entries) {
    if (entry.first > reached + 1n) add(reached + 1n, entry.first - 1n, 'missing');
    if (entry.kind === 'gap' && entry.last > reached) {
      // Another writer may have had what this one lost.
      let held = entry.first - 1n;
      for (const { first, last } of segments) if (first <= held + 1n && last > held) held = last;
      if (held < entry.last) add(held + 1n, entry.last, 'compacted');
    }
    if (entry.last > reached) reached = entry.last;
  }
  return gaps;
}
