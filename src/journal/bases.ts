import type { Archive } from '../archive/archive.js';
import { holdsKey, isBeforeKey, refusalOf } from '../archive/encryption/trust.js';
import { isGood, type Backup } from '../archive/catalog.js';
import { inUseBytesOf } from '../archive/descriptions.js';
import type { Base } from './coverage.js';
import type { JournalEntry } from './entries.js';

/** The backups that a journal can follow: good ones that say which history they belong to. */
export function basesOf(backups: Backup[]): Base[] {
  return backups.filter(isGood).flatMap(({ name, takenMs, sidecar, signed }) =>
    sidecar?.lineage
      ? [
          {
            name,
            timeMs: takenMs,
            revision: sidecar.revision,
            lineage: sidecar.lineage,
            auth: sidecar.auth,
            sizeBytes: inUseBytesOf(sidecar),
            ...(signed && { keyId: signed.keyId }),
          },
        ]
      : [],
  );
}

/** What retention and the facts go by: the backups that this host would open, and the entries that could follow them. */
export function openable(
  store: Archive,
  backups: Backup[],
  entries: JournalEntry[],
): { bases: Base[]; entries: JournalEntry[] } {
  const bases = basesOf(backups.filter((backup) => !refusalOf(store, backup)));
  const signers = new Set(bases.map(({ keyId }) => keyId));
  return {
    bases,
    entries: entries.filter(({ keyId, timeMs }) =>
      keyId ? signers.has(keyId) || holdsKey(store, keyId) : isBeforeKey(store, timeMs),
    ),
  };
}
