import type { Archive } from '../archive/archive.js';
import { holdsKey, isBeforeKey, refusalOf } from '../archive/encryption/trust.js';
import { hasCode } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import { describeFolder, isGood, listDatedFolders, objectOf, readEach } from '../archive/catalog.js';
import type { Backup, BackupFolder } from '../archive/catalog.js';
import { withCachedTexts } from '../archive/description-cache.js';
import { backupTimeMs } from '../archive/names.js';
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

/** Describes every dated backup, and on later calls only those that have changed. */
export class BackupIndex {
  #known = new Map<string, Backup>();

  constructor(private readonly store: Archive) {}

  /** Newest first. */
  async read(call: StoreCall = {}): Promise<{ backups: Backup[]; unreadable: string[] }> {
    const listed = (await listDatedFolders(this.store, call)).filter(
      (folder) => objectOf(folder, 'meta') && backupTimeMs(folder.name) !== undefined,
    );
    const folders = this.#known.size > 0 ? listed : await withCachedTexts(this.store, listed, call);
    const found = new Map<string, Backup>();
    const unreadable: string[] = [];
    const describe = async (folder: BackupFolder): Promise<void> => {
      const stamp = JSON.stringify(folder.objects, ['key', 'sizeBytes', 'modifiedMs']);
      try {
        found.set(stamp, this.#known.get(stamp) ?? (await describeFolder(this.store, folder, call)));
      } catch (error) {
        if (!hasCode(error, 'damaged', 'not-found')) throw error;
        if (hasCode(error, 'damaged')) unreadable.push(folder.name);
      }
    };
    await readEach(folders.toReversed(), call, describe);
    this.#known = found;
    return { backups: [...found.values()].sort((a, b) => (a.name < b.name ? 1 : -1)), unreadable };
  }
}
