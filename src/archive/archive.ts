import type { ObjectStore, StoreCall } from '../store/object-store.js';

/**
 * Where the backups and the journal are kept. An object is written once, and is then read, listed and deleted.
 * Nothing here has a version to compare, so any object store can hold an archive.
 */
export interface Archive extends Pick<
  ObjectStore,
  'url' | 'download' | 'upload' | 'list' | 'listFolders' | 'delete' | 'sweepUnfinished'
> {
  get(key: string, call?: StoreCall): Promise<{ body: Buffer } | undefined>;
  /** Only what chooses a new name passes the condition. A copy keeps its name, so a mirror never gets one. */
  put(
    key: string,
    body: Buffer | string,
    call?: StoreCall & { condition?: { ifAbsent: true } },
  ): Promise<unknown>;
}
