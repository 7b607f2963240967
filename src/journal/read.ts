import type { Archive } from '../archive/archive.js';
import type { Lineage } from '../cluster/lineage.js';
import { ManagerError, hasCode } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import { journalFolder, listEntries, segmentHolding } from './entries.js';
import { fetchSegment, unpackSegment } from './segment.js';

/** A listing can straddle a merge and show neither the parts nor the whole; the next one cannot miss that merge. */
const LISTINGS_PER_REVISION = 3;

/** Yields every revision from `first` to `last` in batches, or fails by naming the one it cannot read. */
export async function* readJournal(
  store: Archive,
  lineage: Lineage,
  { first, last, signal }: StoreCall & { first: bigint; last: bigint },
): AsyncGenerator<RevisionChange[]> {
  let entries = await listEntries(store, lineage, { signal });
  let listings = 1;
  for (let next = first; next <= last;) {
    const entry = segmentHolding(entries, next);
    const packed =
      entry &&
      (await fetchSegment(store, lineage, entry, { signal }).catch((error: unknown) => {
        if (!hasCode(error, 'not-found')) throw error;
      }));
    if (!entry || !packed) {
      if (listings++ >= LISTINGS_PER_REVISION) {
        const end = entries.find((other) => other.first > next)?.first;
        throw missingSegment(lineage, next, end ? end - 1n : last);
      }
      entries = await listEntries(store, lineage, { signal });
      continue;
    }
    for await (const changes of unpackSegment(entry, packed)) {
      const wanted = changes.filter(({ revision }) => next <= revision && revision <= last);
      if (wanted.length > 0) yield wanted;
      if (wanted.at(-1)?.revision === last) return;
    }
    next = entry.last + 1n;
    listings = 0;
  }
}

export function missingSegment(lineage: Lineage, first: bigint, last: bigint, hint?: string): ManagerError {
  return new ManagerError(
    'damaged',
    `the journal segment for revisions ${first} to ${last} is missing from ${journalFolder(lineage)}`,
    { hint: hint ?? `put it back, or restore to revision ${first - 1n} or earlier` },
  );
}
