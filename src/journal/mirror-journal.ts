import type { Stores } from '../archive/mirror-backups.js';
import { isBeforeKey, isKnownKey, MissingKey } from '../archive/encryption/trust.js';
import { hasCode } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import { folderOfEntry, isSegment, listEntries, type JournalEntry } from './entries.js';
import { fetchEntry, openSegment } from './segment.js';

/** Both stores' entries, and those of the cluster's that the mirror lacks or has at another size. */
export async function compareJournals(
  { store, mirror }: Stores,
  call: StoreCall,
): Promise<{ sources: JournalEntry[]; copies: JournalEntry[]; missing: JournalEntry[] }> {
  const copies = await listEntries(mirror, undefined, call);
  const sources = await listEntries(store, undefined, call);
  const sizes = new Map(copies.map(({ key, sizeBytes }) => [key, sizeBytes]));
  const missing = sources.filter(
    ({ key, keyId, timeMs, sizeBytes }) =>
      sizes.get(key) !== sizeBytes && (keyId ? isKnownKey(store, keyId) : isBeforeKey(store, timeMs)),
  );
  return { sources, copies, missing };
}

/** Copies it once its signature and checksum hold. Gives the error if they do not, or if this host lacks its key. */
export async function mirrorEntry(
  { store, mirror }: Stores,
  entry: JournalEntry,
  call: StoreCall,
): Promise<unknown> {
  let stored: Buffer;
  try {
    const fetched = await fetchEntry(store, entry, call);
    if (isSegment(entry)) await openSegment(entry, fetched.content);
    stored = fetched.stored;
  } catch (error) {
    // One that is gone has been merged, and the whole is copied in its place.
    if (hasCode(error, 'not-found')) return undefined;
    if (hasCode(error, 'damaged') || error instanceof MissingKey) return error;
    throw error;
  }
  await mirror.put(entry.key, stored, call);
  return undefined;
}

/** The segments whose revisions are all in one other segment by the same key, as after a merge. */
export function redundantEntries(entries: JournalEntry[]): JournalEntry[] {
  const reached = new Map<string, bigint>();
  return entries
    .filter(isSegment)
    .sort((a, b) => Number(a.first - b.first) || Number(b.last - a.last))
    .filter((entry) => {
      const series = `${folderOfEntry(entry)} ${entry.keyId}`;
      const isCovered = entry.last <= (reached.get(series) ?? 0n);
      if (!isCovered) reached.set(series, entry.last);
      return isCovered;
    });
}
