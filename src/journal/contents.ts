import { setMaxListeners } from 'node:events';
import { withoutMirror, type Archive } from '../archive/archive.js';
import { betterCopy, describeFolder, listBackupFolders, objectOf } from '../archive/catalog.js';
import type { Backup, BackupFolder } from '../archive/catalog.js';
import { backupTimeMs } from '../archive/names.js';
import { systemClock, within } from '../runtime/clock.js';
import { explain, hasCode, messageOf } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import { inOrder, listEntries, type JournalEntry } from './entries.js';

const READS_AT_ONCE = 16;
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

interface Listing {
  folders: Map<string, BackupFolder>;
  entries: JournalEntry[];
}

/** Describes each backup once. The mirror is only listed, unless it has a backup that the first store cannot give. */
export async function readHoldings(archive: Archive, options: HoldingsOptions = {}): Promise<Holdings> {
  const call = { signal: options.signal };
  // Each read listens for it, and Node warns of more than ten.
  if (call.signal) setMaxListeners(0, call.signal);
  const [own, answer] = await listBoth(archive, options);
  const mirrors = typeof answer === 'object' ? answer : undefined;
  const store = mirrors ? archive : withoutMirror(archive);
  const names = [...new Set([...own.folders.keys(), ...(mirrors?.folders.keys() ?? [])])]
    .filter((name) => options.withUndated === true || backupTimeMs(name) !== undefined)
    .sort()
    .reverse();
  const backups: Backup[] = [];
  const unreadable = new Map<string, string>();
  const describe = (name: string): Promise<Backup | Backup[]> => {
    const describeIn = (copy: Archive, listing: Listing | undefined): Promise<Backup> =>
      describeFolder(copy, listing?.folders.get(name) ?? { name, objects: [] }, call);
    return betterCopy(store, describeIn(store, own), (mirror) => describeIn(mirror, mirrors)).catch(
      (error: unknown) => {
        if (hasCode(error, 'damaged')) unreadable.set(name, messageOf(error));
        // Otherwise retention has removed it since the listing.
        else if (!hasCode(error, 'not-found')) throw error;
        return [];
      },
    );
  };
  for (let at = 0; at < names.length; at += READS_AT_ONCE)
    backups.push(...(await Promise.all(names.slice(at, at + READS_AT_ONCE).map(describe))).flat());
  const copies = mirrors?.entries.map((entry) => ({ ...entry, isMirrors: true }));
  return {
    store,
    mirrorProblem:
      typeof answer === 'string' ? `the mirror ${archive.mirror?.url} was not used: ${answer}` : undefined,
    backups,
    unreadable,
    entries: copies ? inOrder([...own.entries, ...copies]) : own.entries,
  };
}

/** In place of the mirror's listing, it may give why there is none. */
async function listBoth(
  store: Archive,
  { signal, isPatient }: HoldingsOptions,
): Promise<[Listing, Listing | string | undefined]> {
  if (!store.mirror) return [await list(store, { signal }), undefined];
  const leaving = new AbortController();
  const asking = list(store.mirror, { signal: leaving.signal }).catch(explain);
  const leave = (): void => leaving.abort();
  signal?.addEventListener('abort', leave);
  try {
    const own = await list(store, { signal });
    if (isPatient === true || own.folders.size === 0) return [own, await asking];
    return [own, await within(systemClock, MIRROR_GRACE_MS, asking, () => 'it is slow to answer')];
  } finally {
    signal?.removeEventListener('abort', leave);
    leave();
  }
}

/** The journal comes second, so that it reaches every backup that is listed. */
async function list(store: Archive, call: StoreCall): Promise<Listing> {
  const folders = (await listBackupFolders(store, call)).filter((folder) => objectOf(folder, 'meta'));
  return {
    folders: new Map(folders.map((folder) => [folder.name, folder])),
    entries: await listEntries(store, undefined, call),
  };
}
