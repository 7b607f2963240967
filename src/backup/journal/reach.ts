import type { Point } from '../../cluster/journal-facts.js';
import type { Lineage } from '../../cluster/lineage.js';
import type { ObjectStore, StoreCall } from '../../store/object-store.js';
import { BackupIndex } from './bases.js';
import { maxRevision } from './change.js';
import { spansOf } from './coverage.js';
import { furthest, listEntries } from './entries.js';

/** The highest revision that any backup or journal entry of any epoch speaks of; 0 if there is none. */
export async function highestStoredRevision(store: ObjectStore, call: StoreCall = {}): Promise<bigint> {
  let highest = furthest(await listEntries(store, undefined, call))?.last ?? 0n;
  // A restore must not be barred by one bad description, and its margin dwarfs what one backup could add.
  for (const { sidecar } of (await new BackupIndex(store).read(call)).backups) {
    highest = maxRevision(highest, sidecar?.revision ?? 0n);
  }
  return highest;
}

/**
 * How far the journal can carry a database that stands at `revision`: `reaches` is the last revision that follows
 * unbroken, if any does, and `stranded` the last of those that lie beyond a hole.
 */
export async function journalAfter(
  store: ObjectStore,
  lineage: Lineage,
  revision: bigint,
  call: StoreCall = {},
): Promise<{ reaches: Point | undefined; stranded: bigint | undefined }> {
  const entries = await listEntries(store, lineage, call);
  const [span] = spansOf([{ name: '', lineage, revision, timeMs: 0 }], entries);
  const reaches = span && span.to.revision > revision ? span.to : undefined;
  const last = furthest(entries)?.last ?? 0n;
  return { reaches, stranded: last > (reaches?.revision ?? revision) ? last : undefined };
}
