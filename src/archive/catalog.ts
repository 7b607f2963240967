import type { ClusterSpec } from '../cluster/spec.js';
import { ManagerError } from '../runtime/errors.js';
import type { ListedObject, StoreCall } from '../store/object-store.js';
import type { Archive } from './archive.js';
import { BEFORE_RESTORE, parseDrillResult, parseMeta, parseSidecar } from './descriptions.js';
import type { DrillResult, Sidecar } from './descriptions.js';
import { BACKUP_FILES, backupTimeMs, checkBackupName, isBackupName } from './names.js';
import type { BackupFile } from './names.js';

/** What a listing alone tells of one folder. It is a backup only if it has a meta. */
export interface BackupFolder {
  name: string;
  objects: ListedObject[];
}

export interface Backup {
  name: string;
  takenMs: number;
  etcdVersion: string;
  spec: ClusterSpec | undefined;
  /** Of the stored object. Undefined if that is gone. */
  sizeBytes: number | undefined;
  /** Undefined for a backup that kOps wrote. */
  sidecar: Sidecar | undefined;
  /** Undefined if no drill has tried it. */
  drill: DrillResult | undefined;
}

export function objectOf(folder: BackupFolder, file: BackupFile): ListedObject | undefined {
  return folder.objects.find(({ key }) => key === `${folder.name}/${BACKUP_FILES[file]}`);
}

/** Every folder that is or was to be a backup, ascending. It reads no object and never enters the journal. */
export async function listBackupFolders(store: Archive, call: StoreCall = {}): Promise<BackupFolder[]> {
  const names = (await store.listFolders('', call)).map((name) => name.replace(/\/$/, ''));
  const folders = new Map(names.filter(isBackupName).map((name) => [name, [] as ListedObject[]]));
  // Dated names all begin with their year's 2, so one listing covers them.
  const prefixes = new Set([...folders.keys()].map((name) => (name.startsWith('2') ? '2' : `${name}/`)));
  for (const prefix of prefixes) {
    for await (const object of store.list(prefix, call)) {
      folders.get(object.key.split('/', 1)[0] ?? '')?.push(object);
    }
  }
  return [...folders].map(([name, objects]) => ({ name, objects }));
}

/** Ascending, which for dated names is oldest first. */
export async function listBackupNames(store: Archive, call: StoreCall = {}): Promise<string[]> {
  const folders = await listBackupFolders(store, call);
  return folders.filter((folder) => objectOf(folder, 'meta')).map(({ name }) => name);
}

/** Fails with `usage` for a malformed name and `not-found` if there is no such backup. */
export async function describeBackup(store: Archive, name: string, call: StoreCall = {}): Promise<Backup> {
  const objects: ListedObject[] = [];
  for await (const object of store.list(`${checkBackupName(name)}/`, call)) objects.push(object);
  return describeFolder(store, { name, objects }, call);
}

/** As `describeBackup`, for a folder that has been listed already. */
export async function describeFolder(
  store: Archive,
  folder: BackupFolder,
  call: StoreCall = {},
): Promise<Backup> {
  const read = async <T>(
    file: BackupFile,
    parse: (text: string, what: string) => T,
  ): Promise<T | undefined> => {
    const key = objectOf(folder, file)?.key;
    const object = key === undefined ? undefined : await store.get(key, call);
    return object && parse(object.body.toString(), `${BACKUP_FILES[file]} of backup ${folder.name}`);
  };
  const meta = await read('meta', parseMeta);
  if (!meta) {
    throw new ManagerError('not-found', `there is no backup ${folder.name} in ${store.url}`, {
      hint: '`etcd-manager-ctl backup list` shows the backups',
    });
  }
  const [sidecar, drill] = await Promise.all([
    read('sidecar', parseSidecar),
    read(objectOf(folder, 'failed') ? 'failed' : 'passed', parseDrillResult),
  ]);
  return {
    name: folder.name,
    takenMs: sidecar?.takenMs ?? backupTimeMs(folder.name) ?? meta.takenMs,
    etcdVersion: meta.etcdVersion,
    spec: meta.spec,
    sizeBytes: objectOf(folder, 'data')?.sizeBytes,
    sidecar,
    drill,
  };
}

/** Its data is there in full, and no drill has found it damaged. */
export function isGood({ sizeBytes, sidecar, drill }: Backup): boolean {
  return Boolean(sizeBytes) && (!sidecar || sidecar.sizeBytes === sizeBytes) && drill?.passed !== false;
}

/** What `latest` may pick. An upload is dated by its arrival, and may hold old data or another cluster's. */
export function isLatestCandidate(backup: Backup): boolean {
  const reason = backup.sidecar?.reason;
  const isBeforeRestore = reason?.kind === 'safety' && reason.step === BEFORE_RESTORE.step;
  return isGood(backup) && !isBeforeRestore && reason?.kind !== 'restored' && reason?.kind !== 'uploaded';
}

/** What `latest` falls back on in a store that holds nothing of the cluster's own. */
export function isGoodUpload(backup: Backup): boolean {
  return isGood(backup) && backup.sidecar?.reason.kind === 'uploaded';
}

/** Describes dated backups from the newest back, reading each only when it is asked for. */
export async function* backupsNewestFirst(
  store: Archive,
  options: StoreCall & {
    folders?: BackupFolder[];
    onUnreadable?: (name: string, error: unknown) => void;
  } = {},
): AsyncGenerator<Backup> {
  const call = { signal: options.signal };
  for (const folder of (options.folders ?? (await listBackupFolders(store, call))).toReversed()) {
    if (!objectOf(folder, 'meta') || backupTimeMs(folder.name) === undefined) continue;
    try {
      yield await describeFolder(store, folder, call);
    } catch (error) {
      // Retention removed it since the listing.
      if (error instanceof ManagerError && error.code === 'not-found') continue;
      if (!(options.onUnreadable && error instanceof ManagerError && error.code === 'damaged')) throw error;
      options.onUnreadable(folder.name, error);
    }
  }
}

/**
 * The newest good backup by its name, for a hint or a drill; `resolveMoment` says what `latest` means. One whose description cannot be
 * read fails the search, since passing over it would silently pick older data.
 */
export async function newestBackup(
  store: Archive,
  filter: (backup: Backup) => boolean = () => true,
  call: StoreCall = {},
): Promise<Backup | undefined> {
  let upload: Backup | undefined;
  for await (const backup of backupsNewestFirst(store, call)) {
    if (!filter(backup)) continue;
    if (isLatestCandidate(backup)) return backup;
    if (isGoodUpload(backup)) upload ??= backup;
  }
  return upload;
}
