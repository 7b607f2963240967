import { countOf, listOf } from '../cluster/phrases.js';
import { formatDuration } from '../runtime/duration.js';
import { explain, ignoring } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import type { Archive } from './archive.js';
import {
  backupsNewestFirst,
  describeFolder,
  isGood,
  isLatestCandidate,
  listBackupFolders,
  objectOf,
  type BackupFolder,
} from './catalog.js';
import { expiredDrills } from './drill-log.js';
import { refusalOf, standingOf } from './encryption/trust.js';
import { backupKey, backupTimeMs } from './names.js';
import { expiredBackups, PROTECTED_MS, type RetentionPolicy } from './retention.js';

/** An upload that began this long ago is not still running on another host. */
export const ABANDONED_MS = 6 * 3_600_000;

const NAMES_LOGGED = 10;

export interface PruneOptions {
  store: Archive;
  policy: RetentionPolicy;
  /** Backups in use. Asked last of all, so that a restore that has just begun counts. If it throws, nothing goes. */
  pinned: () => Iterable<string> | Promise<Iterable<string>>;
  nowMs: number;
  signal?: AbortSignal | undefined;
}

export interface PruneResult {
  removed: string[];
  /** Backups that have expired and stay, because this host lacks their key. Absent if there are none. */
  locked?: { count: number; keyIds: string[] };
  /** Unfinished uploads, and folders that never got a meta. */
  swept: number;
  /** One for each object that could not be judged or removed. */
  errors: string[];
}

/** Applies retention. What cannot be read is kept, and with no good backup in the store everything is. */
export async function pruneBackups(options: PruneOptions): Promise<PruneResult> {
  const { store, nowMs, signal } = options;
  const call = { signal };
  const errors: string[] = [];
  const folders = await listBackupFolders(store, call);
  const backups = folders.filter((folder) => objectOf(folder, 'meta'));
  const newestGood = await newestGoodName(store, backups, call);
  // Only what is older than a good backup can go: data without a meta may be the last copy there is.
  const isSuperseded = ({ name }: BackupFolder): boolean => newestGood !== undefined && name < newestGood;
  const { expired, lockedBy } = await expiredFolders(backups, options, errors);
  const abandoned = folders.filter((folder) => isAbandoned(folder, nowMs));

  const pinned = new Set(await options.pinned());
  const mayGo = (folder: BackupFolder): boolean => isSuperseded(folder) && !pinned.has(folder.name);
  const remove = async (keys: string[]): Promise<Set<string>> => {
    const failures = keys.length > 0 ? await store.delete(keys, call) : [];
    for (const { key, reason } of failures) errors.push(`${key}: ${reason}`);
    return new Set(failures.map(({ key }) => key));
  };
  // The meta goes first, so that no backup is ever listed without its data.
  const doomed = expired.filter(mayGo);
  const stuck = await remove(doomed.map(({ name }) => backupKey(name, 'meta')));
  const unlisted = doomed.filter(({ name }) => !stuck.has(backupKey(name, 'meta')));
  const litter = abandoned.filter(mayGo);
  const left = await remove(
    [...unlisted, ...litter].flatMap(({ name, objects }) =>
      objects.map(({ key }) => key).filter((key) => key !== backupKey(name, 'meta')),
    ),
  );

  let swept = litter.filter(({ objects }) => !objects.some(({ key }) => left.has(key))).length;
  try {
    swept += await store.sweepUnfinished(nowMs - ABANDONED_MS, call);
  } catch (error) {
    errors.push(`unfinished uploads: ${explain(error)}`);
  }
  if (newestGood !== undefined)
    await remove(await expiredDrills(store, nowMs - options.policy.dailyMs, call));
  const locked = lockedBy.length > 0 && {
    locked: { count: lockedBy.length, keyIds: [...new Set(lockedBy)] },
  };
  return { removed: unlisted.map(({ name }) => name), swept, errors, ...locked };
}

/** The rule is named too, so that one that was mistyped shows at its first deletion. */
export function describeRemoval(removed: string[], { hourlyMs, dailyMs }: RetentionPolicy): string {
  const names = removed.length > NAMES_LOGGED ? `from ${removed[0]} to ${removed.at(-1)}` : listOf(removed);
  const rule = `one an hour for ${formatDuration(hourlyMs)} and one a day for ${formatDuration(dailyMs)}`;
  return `retention removed ${countOf(removed.length, 'backup')} (${names}); it keeps ${rule}`;
}

async function newestGoodName(
  store: Archive,
  folders: BackupFolder[],
  call: StoreCall,
): Promise<string | undefined> {
  for await (const backup of backupsNewestFirst(store, { ...call, folders, onUnreadable() {} })) {
    if (isLatestCandidate(backup)) return backup.name;
  }
  return undefined;
}

async function expiredFolders(
  backups: BackupFolder[],
  options: PruneOptions,
  errors: string[],
): Promise<{ expired: BackupFolder[]; lockedBy: string[] }> {
  const { store, nowMs, signal } = options;
  const names = await expiredNames(backups, options);
  const newestProven = backups.findLast((folder) => objectOf(folder, 'passed') && looksSound(folder));
  const expired: BackupFolder[] = [];
  const lockedBy: string[] = [];
  for (const folder of backups) {
    if (!names.has(folder.name) || folder === newestProven) continue;
    try {
      const isYoung =
        objectOf(folder, 'sidecar') && nowMs - (backupTimeMs(folder.name) ?? nowMs) < PROTECTED_MS;
      const isEncrypted = objectOf(folder, 'encrypted');
      const backup = isYoung || isEncrypted ? await describeFolder(store, folder, { signal }) : undefined;
      // A key that was left out by mistake must not cost its backups.
      if (backup?.signed && standingOf(store, backup.signed) !== 'readable') {
        lockedBy.push(backup.signed.keyId);
        continue;
      }
      const kind = backup?.sidecar?.reason.kind;
      if (isYoung && kind !== 'periodic' && kind !== 'requested') continue;
      expired.push(folder);
    } catch (error) {
      signal?.throwIfAborted();
      errors.push(`${folder.name} was kept: ${explain(error)}`);
    }
  }
  return { expired, lockedBy };
}

/** A listing shows neither an upload nor data of the wrong size, so each backup that displaces another is read. */
async function expiredNames(
  backups: BackupFolder[],
  { store, policy, nowMs, signal }: PruneOptions,
): Promise<Set<string>> {
  const names = backups.map(({ name }) => name);
  const unfit = new Set(backups.filter((folder) => !looksSound(folder)).map(({ name }) => name));
  const fit = new Set<string>();
  for (;;) {
    const expired = new Set(expiredBackups({ names, unfit, policy, nowMs }));
    const displacing = backups
      .filter(({ name }) => !unfit.has(name))
      .filter(
        ({ name }, at, rest) => !fit.has(name) && !expired.has(name) && expired.has(rest[at + 1]?.name ?? ''),
      );
    if (displacing.length === 0) return expired;
    for (const folder of displacing) {
      const backup = await describeFolder(store, folder, { signal }).catch(ignoring('damaged', 'not-found'));
      const isFit =
        backup && isGood(backup) && !refusalOf(store, backup) && backup.sidecar?.reason.kind !== 'uploaded';
      (isFit ? fit : unfit).add(folder.name);
    }
  }
}

function looksSound(folder: BackupFolder): boolean {
  return (
    !objectOf(folder, 'failed') && (objectOf(folder, 'data') ?? objectOf(folder, 'encrypted')) !== undefined
  );
}

function isAbandoned(folder: BackupFolder, nowMs: number): boolean {
  const times = [backupTimeMs(folder.name) ?? nowMs, ...folder.objects.map(({ modifiedMs }) => modifiedMs)];
  return (
    !objectOf(folder, 'meta') && folder.objects.length > 0 && times.every((ms) => nowMs - ms > ABANDONED_MS)
  );
}
