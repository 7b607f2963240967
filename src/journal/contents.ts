import { withoutMirror, type Archive } from '../archive/archive.js';
import {
  betterCopy,
  describeFolder,
  listBackupFolders,
  listDatedFolders,
  readEach,
  type Backup,
  type BackupFolder,
} from '../archive/catalog.js';
import { withCachedTexts } from '../archive/description-cache.js';
import { backupTimeMs } from '../archive/names.js';
import { systemClock, within } from '../runtime/clock.js';
import { explain, hasCode, messageOf } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import { inOrder, listEntries, type JournalEntry } from './entries.js';

/** How much longer than the first store the mirror may take, so that its outage holds nothing up. */
const MIRROR_GRACE_MS = 1000;

/** All that a store and its mirror hold. */
export interface Holdings {
  /** Without its mirror if that did not answer, and then `mirrorProblem` says why. */
  store: Archive;
  mirrorProblem: string | undefined;
  /** Newest first. */
  backups: Backup[];
  /** Why each could not be read, by its name. */
  unreadable: Map<string, string>;
  entries: JournalEntry[];
}

export interface HoldingsOptions extends StoreCall {
  /** Also the folders that someone named by hand. */
  withUndated?: boolean;
  /** Waits for the mirror as long as its own deadlines allow. */
  isPatient?: boolean;
}

type Folders = Map<string, BackupFolder>;

interface Listing {
  folders: Folders;
  entries: JournalEntry[];
}

/** Describes each backup once. The mirror is only listed, unless it has a backup that the first store cannot give. */
export async function readHoldings(archive: Archive, options: HoldingsOptions = {}): Promise<Holdings> {
  const call = { signal: options.signal };
  const [own, answer] = await listBoth(archive, options);
  const mirrors = typeof answer === 'object' ? answer : undefined;
  const store = mirrors ? archive : withoutMirror(archive);
  const copies = mirrors?.entries.map((entry) => ({ ...entry, isMirrors: true }));
  return {
    store,
    mirrorProblem:
      typeof answer === 'string' ? `the mirror ${archive.mirror?.url} was not used: ${answer}` : undefined,
    ...(await describeAll(store, own.folders, mirrors?.folders, call)),
    entries: copies ? inOrder([...own.entries, ...copies]) : own.entries,
  };
}

/** The dated backups that can be read in this store itself, newest first. */
export async function readBackups(store: Archive, call: StoreCall = {}): Promise<Backup[]> {
  const folders = await listFolders(store, false, call);
  return (await describeAll(withoutMirror(store), folders, undefined, call)).backups;
}

async function describeAll(
  store: Archive,
  own: Folders,
  mirrors: Folders | undefined,
  call: StoreCall,
): Promise<Pick<Holdings, 'backups' | 'unreadable'>> {
  const names = [...new Set([...own.keys(), ...(mirrors?.keys() ?? [])])].sort().reverse();
  const unreadable = new Map<string, string>();
  const describe = (name: string): Promise<Backup | Backup[]> => {
    const describeIn = (copy: Archive, folders: Folders | undefined): Promise<Backup> =>
      describeFolder(copy, folders?.get(name) ?? { name, objects: [] }, call);
    return betterCopy(store, describeIn(store, own), (mirror) => describeIn(mirror, mirrors)).catch(
      (error: unknown) => {
        if (hasCode(error, 'damaged')) unreadable.set(name, messageOf(error));
        // Otherwise retention has removed it since the listing.
        else if (!hasCode(error, 'not-found')) throw error;
        return [];
      },
    );
  };
  return { backups: (await readEach(names, call, describe)).flat(), unreadable };
}

/** In place of the mirror's listing, it may give why there is none. */
async function listBoth(
  store: Archive,
  { signal, isPatient, withUndated }: HoldingsOptions,
): Promise<[Listing, Listing | string | undefined]> {
  if (!store.mirror) return [await list(store, withUndated, { signal }), undefined];
  const leaving = new AbortController();
  const asking = list(store.mirror, withUndated, { signal: leaving.signal }).catch(explain);
  const leave = (): void => leaving.abort();
  signal?.addEventListener('abort', leave);
  try {
    const own = await list(store, withUndated, { signal });
    if (isPatient === true || own.folders.size === 0) return [own, await asking];
    return [own, await within(systemClock, MIRROR_GRACE_MS, asking, () => 'it is slow to answer')];
  } finally {
    signal?.removeEventListener('abort', leave);
    leave();
  }
}

async function list(store: Archive, withUndated: boolean | undefined, call: StoreCall): Promise<Listing> {
  const [folders, entries] = await Promise.all([
    listFolders(store, withUndated, call),
    listEntries(store, undefined, call),
  ]);
  return { folders, entries };
}

async function listFolders(
  store: Archive,
  withUndated: boolean | undefined,
  call: StoreCall,
): Promise<Folders> {
  const all = await (withUndated ? listBackupFolders : listDatedFolders)(store, call);
  const wanted = withUndated ? all : all.filter(({ name }) => backupTimeMs(name) !== undefined);
  return new Map((await withCachedTexts(store, wanted, call)).map((folder) => [folder.name, folder]));
}
