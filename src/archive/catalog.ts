import type { ClusterSpec } from '../cluster/spec.js';
import { inBatches } from '../runtime/batches.js';
import { ignoring, ManagerError } from '../runtime/errors.js';
import type { ListedObject, StoreCall } from '../store/object-store.js';
import type { Archive, Objects } from './archive.js';
import { BEFORE_RESTORE, parseDrillResult, parseMeta, parseSidecar } from './descriptions.js';
import type { BackupMeta, DrillResult, Sidecar } from './descriptions.js';
import { notAuthentic, signerOfJson } from './encryption/signature.js';
import {
  mayJudge,
  ownerOf,
  refusalOf,
  standingOf,
  wantsSignatures,
  type Signed,
} from './encryption/trust.js';
import { BACKUP_FILES, backupKey, backupTimeMs, checkBackupName, isBackupName } from './names.js';
import type { BackupFile } from './names.js';

/** What a listing alone tells of one folder. It is a backup only if it has a meta. */
export interface BackupFolder {
  name: string;
  objects: BackupObject[];
}

export interface BackupObject extends ListedObject {
  /** Set where the cache of descriptions held it. */
  text?: string | undefined;
  /** The key that signed `text`, where the cache has proven that. */
  signerId?: string | undefined;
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
  /** Set if it is encrypted. Its sidecar's signature has then been checked. */
  signed?: Signed | undefined;
  /** Set if this describes the mirror's copy, because the first store has none that will do. */
  isMirrors?: boolean;
}

/** A run of so many under keys that this host lacks ends a search for the newest. */
const MOST_LOCKED = 16;
const READS_AT_ONCE = 16;

export function objectOf(folder: BackupFolder, file: BackupFile): BackupObject | undefined {
  const name = BACKUP_FILES[file];
  const length = folder.name.length + 1 + name.length;
  return folder.objects.find(({ key }) => key.length === length && key.endsWith(name));
}

export function dataKeyOf({ name, signed }: Pick<Backup, 'name' | 'signed'>): string {
  return backupKey(name, signed ? 'encrypted' : 'data');
}

/** Every folder that is or was to be a backup, ascending. It reads no object and never enters the journal. */
export async function listBackupFolders(store: Objects, call: StoreCall = {}): Promise<BackupFolder[]> {
  const [dated, names] = await Promise.all([listDatedFolders(store, call), store.listFolders('', call)]);
  const folders = [...dated];
  for (const name of names.filter((each) => isBackupName(each) && !each.startsWith(YEAR)))
    folders.push(...(await foldersUnder(store, `${name}/`, call)));
  return folders.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Dated names all begin with their year's 2, so one listing covers them. */
const YEAR = '2';

/** As `listBackupFolders`, but it may leave out those that someone named by hand. */
export function listDatedFolders(store: Objects, call: StoreCall): Promise<BackupFolder[]> {
  return foldersUnder(store, YEAR, call);
}

async function foldersUnder(store: Objects, prefix: string, call: StoreCall): Promise<BackupFolder[]> {
  const folders = new Map<string, BackupObject[]>();
  for await (const object of store.list(prefix, call)) {
    const [name = '', file] = object.key.split('/', 2);
    if (file === undefined || folders.get(name)?.push(object)) continue;
    if (isBackupName(name)) folders.set(name, [object]);
  }
  return [...folders].map(([name, objects]) => ({ name, objects }));
}

/** Reads a few at a time, and keeps their order. */
export function readEach<T, R>(
  items: T[],
  { signal }: StoreCall,
  read: (item: T) => Promise<R>,
): Promise<R[]> {
  return inBatches(items, { size: READS_AT_ONCE, signal }, read);
}

/** Ascending, which for dated names is oldest first. */
export async function listBackupNames(store: Objects, call: StoreCall = {}): Promise<string[]> {
  const folders = await listBackupFolders(store, call);
  return folders.filter((folder) => objectOf(folder, 'meta')).map(({ name }) => name);
}

/** Fails with `usage` for a malformed name and `not-found` if there is no such backup. */
export async function describeBackup(store: Archive, name: string, call: StoreCall = {}): Promise<Backup> {
  const describe = async (copy: Archive): Promise<Backup> => {
    const objects: ListedObject[] = [];
    for await (const object of copy.list(`${checkBackupName(name)}/`, call)) objects.push(object);
    return describeFolder(copy, { name, objects }, call);
  };
  return betterCopy(store, describe(store), describe);
}

/** The first store's copy, or the mirror's where only that one can be restored. */
export async function betterCopy(
  store: Archive,
  describing: Promise<Backup>,
  describeIn: (mirror: Archive) => Promise<Backup>,
): Promise<Backup> {
  // A key that is missing here is missing there too.
  const willDo = (backup: Backup): boolean => isGood(backup) && refusalOf(store, backup)?.code !== 'refused';
  const first = await describing.catch(ignoring('damaged', 'not-found'));
  const isWrongEverywhere = first?.drill?.passed === false && !first.drill.isCopyOnly;
  if (!store.mirror || isWrongEverywhere || (first && willDo(first))) return describing;
  const second = await describeIn(store.mirror).catch(() => undefined);
  return second && (!first || willDo(second)) ? { ...second, isMirrors: true } : describing;
}

/** The objects that describe a backup. Nobody has signed the meta, so an encrypted backup's sidecar repeats it. */
export function descriptionsIn(
  folder: BackupFolder,
): Record<'meta' | 'sidecar' | 'drill', BackupObject | undefined> {
  const sidecar = objectOf(folder, 'sidecar');
  return {
    meta: sidecar && objectOf(folder, 'encrypted') ? undefined : objectOf(folder, 'meta'),
    sidecar,
    drill: objectOf(folder, 'failed') ?? objectOf(folder, 'passed'),
  };
}

/** As `describeBackup`, for one store's folder that has been listed already. */
export function describeFolder(store: Archive, folder: BackupFolder, call: StoreCall = {}): Promise<Backup> {
  return describeTexts(store, folder, call).catch((error: unknown) => {
    // Only a backup's own objects can show that it is unreadable.
    if (!(error instanceof ManagerError) || folder.objects.every(({ text }) => text === undefined))
      throw error;
    const objects = folder.objects.map((object) => ({ ...object, text: undefined, signerId: undefined }));
    return describeTexts(store, { ...folder, objects }, call);
  });
}

async function describeTexts(store: Archive, folder: BackupFolder, { signal }: StoreCall): Promise<Backup> {
  const { name } = folder;
  const read = async (object: BackupObject | undefined): Promise<Text | undefined> => {
    if (!object) return undefined;
    const { key, signerId, text = (await store.get(key, { signal }))?.body.toString() } = object;
    return text === undefined
      ? undefined
      : { key, text, signerId, what: `${key.slice(name.length + 1)} of backup ${name}` };
  };
  const absent = (): ManagerError =>
    new ManagerError('not-found', `there is no backup ${name} in ${store.url}`, {
      hint: '`etcd-manager-ctl backup list` shows the backups',
    });
  if (!objectOf(folder, 'meta')) throw absent();
  const parts = descriptionsIn(folder);
  const [metaText, sidecarText, drillText] = await Promise.all(
    [parts.meta, parts.sidecar, parts.drill].map(read),
  );
  const sidecar = sidecarText && parseSidecar(sidecarText.text, sidecarText.what);
  const meta: BackupMeta | undefined = parts.meta
    ? metaText && parseMeta(metaText.text, metaText.what)
    : sidecar && { etcdVersion: sidecar.etcdVersion, takenMs: sidecar.takenMs, spec: sidecar.spec };
  if (!meta) throw absent();

  let signed: Signed | undefined;
  if (sidecar?.readers ?? objectOf(folder, 'encrypted')) {
    const keyId = sidecarText && signerOfText(sidecarText);
    if (!keyId || !sidecar?.readers) throw notAuthentic(`backup ${name}`, 'find out who wrote it');
    signed = { keyId, readers: sidecar.readers };
  }
  const { etcdVersion, spec } = sidecar && signed ? sidecar : meta;
  return {
    name,
    takenMs: sidecar?.takenMs ?? backupTimeMs(name) ?? meta.takenMs,
    etcdVersion,
    spec,
    sizeBytes: objectOf(folder, signed ? 'encrypted' : 'data')?.sizeBytes,
    sidecar,
    drill: drillText && verdictOf(store, drillText, signed?.keyId),
    ...(signed && { signed }),
  };
}

interface Text {
  key: string;
  text: string;
  signerId: string | undefined;
  what: string;
}

const signerOfText = ({ key, text, signerId }: Text): string | undefined =>
  signerId ?? signerOfJson(text, key);

/** An unsigned verdict on a signed backup proves nothing, and condemns no more than deleting that copy would. */
function verdictOf(store: Archive, verdict: Text, backupKeyId: string | undefined): DrillResult | undefined {
  const result = parseDrillResult(verdict.text, verdict.what);
  const keyId = backupKeyId && signerOfText(verdict);
  if (!backupKeyId || (keyId && mayJudge(store, keyId, backupKeyId))) return result;
  if (result.passed) return undefined;
  return { passed: false, atMs: result.atMs, error: result.error, isCopyOnly: true };
}

/** Why the backup's keys are wrong, if its verdict says that they are. */
export function wrongDataOf(verdict: DrillResult | undefined): string | undefined {
  return verdict?.passed === false && verdict.isWrongData ? verdict.error : undefined;
}

/** The same for a mark that has just been read. */
export async function wrongDataByMark(
  store: Archive,
  { name, mark }: { name: string; mark: Buffer },
  call: StoreCall,
): Promise<string | undefined> {
  const [key, sidecarKey] = [backupKey(name, 'failed'), backupKey(name, 'sidecar')];
  const verdict = { key, text: mark.toString(), signerId: undefined, what: key };
  // Only a claim of wrong data is worth a look at who signed the backup.
  if (wrongDataOf(verdictOf(store, verdict, undefined)) === undefined) return undefined;
  const sidecar = await store.get(sidecarKey, call);
  return wrongDataOf(verdictOf(store, verdict, sidecar && signerOfJson(sidecar.body.toString(), sidecarKey)));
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

export interface ScanOptions extends StoreCall {
  /** Ascending. By default they are listed here. */
  folders?: BackupFolder[];
  onUnreadable?: (name: string, error: unknown) => void;
}

/**
 * Describes the cluster's dated backups from the newest back, reading each only when it is asked for. Once it has a
 * key, those are the signed ones. Those that this host has no key for are left out.
 */
export async function* backupsNewestFirst(store: Archive, options: ScanOptions = {}): AsyncGenerator<Backup> {
  const call = { signal: options.signal };
  let locked = 0;
  for (const folder of (options.folders ?? (await listDatedFolders(store, call))).toReversed()) {
    if (!objectOf(folder, 'meta') || backupTimeMs(folder.name) === undefined) continue;
    if (wantsSignatures(store) && !objectOf(folder, 'encrypted')) continue;
    try {
      const backup = await describeFolder(store, folder, call);
      const standing = standingOf(store, backup.signed);
      const isPlainCluster = ownerOf(store).isMember && !wantsSignatures(store);
      if (standing === 'locked' && !isPlainCluster && ++locked === MOST_LOCKED) return;
      if (standing === 'plain' || standing === 'readable') yield backup;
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
