import type { Archive } from '../archive/archive.js';
import { presentSigners } from '../archive/encryption/trust.js';
import type { Lineage } from '../cluster/lineage.js';
import { ManagerError, hasCode } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import { entriesBy, journalFolder, listEntries, segmentHolding, type JournalEntry } from './entries.js';
import { fetchSegment, unpackSegment } from './segment.js';

/** A listing can straddle a merge and show neither the parts nor the whole; the next one cannot miss that merge. */
const LISTINGS_PER_REVISION = 3;

export interface ReadOptions extends StoreCall {
  first: bigint;
  last: bigint;
  /** Whose segments are read. By default, the cluster's present signers'. */
  signers?: string[] | undefined;
  /** The lineage's entries, if they have just been listed. */
  listed?: JournalEntry[];
}

/**
 * Yields every revision from `first` to `last` in batches, or fails by naming the one it cannot read. In place of a
 * segment that is damaged or gone, it takes any other that holds the revision, in the mirror too.
 */
export async function* readJournal(
  store: Archive,
  lineage: Lineage,
  { first, last, signers = presentSigners(store), listed, signal }: ReadOptions,
): AsyncGenerator<RevisionChange[]> {
  let entries = entriesBy(signers, listed ?? (await listEntries(store, lineage, { signal })));
  let listings = 1;
  let fault: Error | undefined;
  const unusable = new Set<string>();
  const placeOf = ({ key, isMirrors }: JournalEntry): string => `${isMirrors} ${key}`;
  for (let next = first; next <= last;) {
    const entry = segmentHolding(entries, next);
    if (!entry) {
      if (listings++ >= LISTINGS_PER_REVISION) {
        const end = entries.find((other) => other.first > next)?.first;
        throw fault ?? missingSegment(lineage, next, end ? end - 1n : last);
      }
      const all = await listWithMirror(store, lineage, { signal });
      entries = entriesBy(signers, all).filter((each) => !unusable.has(placeOf(each)));
      continue;
    }
    const packed = await fetchSegment(store, lineage, entry, { signal }).catch((error: unknown) => {
      if (!hasCode(error, 'not-found', 'damaged', 'denied')) throw error;
      if (hasCode(error, 'not-found')) return;
      fault ??= error as Error;
      unusable.add(placeOf(entry));
    });
    if (!packed) {
      entries = entries.filter((other) => other !== entry);
      continue;
    }
    for await (const changes of unpackSegment(entry, packed)) {
      const wanted = changes.filter(({ revision }) => next <= revision && revision <= last);
      if (wanted.length > 0) yield wanted;
      if (wanted.at(-1)?.revision === last) return;
    }
    next = entry.last + 1n;
    [listings, fault] = [0, undefined];
  }
}

/** The first store's entries come first, so they are the ones that are read where both have a segment. */
async function listWithMirror(store: Archive, lineage: Lineage, call: StoreCall): Promise<JournalEntry[]> {
  const [own, mirrors] = await Promise.all([
    listEntries(store, lineage, call),
    // The caller names the segment that it lacks, whether the mirror lacks it too or does not answer.
    store.mirror ? listEntries(store.mirror, lineage, call).catch(() => []) : [],
  ]);
  return [...own, ...mirrors.map((entry) => ({ ...entry, isMirrors: true }))];
}

export function missingSegment(lineage: Lineage, first: bigint, last: bigint, hint?: string): ManagerError {
  return new ManagerError(
    'damaged',
    `the journal segment for revisions ${first} to ${last} is missing from ${journalFolder(lineage)}`,
    { hint: hint ?? `put it back, or restore to revision ${first - 1n} or earlier` },
  );
}
