// Copies backups to the mirror as they are stored. It checks each on the way, and never replaces a sound copy, so
// neither damage nor a forgery in the first store spreads.
import { untilStalled } from '../runtime/deadline.js';
import { hasCode, messageOf } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import { archiveIn, type Archive } from './archive.js';
import { dataKeyOf, describeFolder, isGood, listBackupFolders, objectOf } from './catalog.js';
import type { Backup, BackupFolder } from './catalog.js';
import { encodeMeta } from './descriptions.js';
import { drillTimeMs, listDrills, readDrill } from './drill-log.js';
import { isBeforeKey, isKnownKey, refusalOf, standingOf } from './encryption/trust.js';
import { checkedData } from './fetch.js';
import { backupKey, backupTimeMs } from './names.js';
import { condemn, holdsWrongData } from './verdicts.js';

export interface Stores {
  store: Archive;
  mirror: Archive;
}

/** One backup's folder in both stores. */
export interface Pair {
  source: BackupFolder;
  copy: BackupFolder;
}

/** The first store's backups, and those of them whose listings differ in the mirror, newest first. */
export async function compareBackups(
  { store, mirror }: Stores,
  call: StoreCall,
): Promise<{ names: string[]; differing: Pair[] }> {
  // A mirror that is down should cost the first store nothing.
  const copies = new Map((await listBackupFolders(mirror, call)).map((folder) => [folder.name, folder]));
  const sources = (await listBackupFolders(store, call)).filter((folder) => objectOf(folder, 'meta'));
  const outline = (folder: BackupFolder): string =>
    [
      ...(['data', 'encrypted', 'sidecar'] as const).map((file) => objectOf(folder, file)?.sizeBytes),
      ...(['meta', 'failed'] as const).map((file) => objectOf(folder, file) !== undefined),
    ].join();
  const isDated = ({ source }: Pair): number => Number(backupTimeMs(source.name) !== undefined);
  const differing = sources
    .map((source) => ({ source, copy: copies.get(source.name) ?? { name: source.name, objects: [] } }))
    .filter(({ source, copy }) => outline(source) !== outline(copy))
    .reverse()
    .sort((a, b) => isDated(b) - isDated(a));
  return { names: sources.map(({ name }) => name), differing };
}

/** Makes the mirror's copy what it should be. False if there was nothing that may be done. */
export async function mirrorBackup({ store, mirror }: Stores, pair: Pair, call: StoreCall): Promise<boolean> {
  // What is written is the very text that was checked.
  const texts = new Map<string, Buffer | undefined>();
  const get: Archive['get'] = async (key) => {
    const object = await store.get(key, call);
    texts.set(key, object?.body);
    return object;
  };
  const describe = (archive: Archive, folder: BackupFolder): Promise<Backup | undefined> =>
    describeFolder(archive, folder, call).catch((error: unknown) => {
      if (hasCode(error, 'damaged', 'not-found')) return undefined;
      throw error;
    });
  const [source, copy] = await Promise.all([
    describe({ ...archiveIn(store, store), get }, pair.source),
    describe(mirror, pair.copy),
  ]);
  // One that this host cannot decrypt is still the cluster's, and its signature and checksum can be checked.
  if (!source || (refusalOf(store, source) && standingOf(store, source.signed) !== 'locked')) return false;
  const { name } = source;
  const passOn = async (file: 'sidecar' | 'failed'): Promise<void> => {
    const text = texts.get(backupKey(name, file));
    if (text) await mirror.put(backupKey(name, file), text, call);
  };
  const isWrong = (backup: Backup | undefined): boolean =>
    backup?.drill?.passed === false && !backup.drill.isCopyOnly;
  if (copy?.signed && !source.signed) return false;
  // Safety rule 14: no drill can see wrong data, so none clears this mark.
  if (copy && holdsWrongData(copy)) return false;
  if (copy && (isGood(copy) || holdsWrongData(source))) {
    if (isWrong(source)) await passOn('failed');
    return isWrong(source);
  }
  const isCleared = (source.drill?.atMs ?? 0) > (copy?.drill?.atMs ?? 0);
  if (!isGood(source) || (isWrong(copy) && !isCleared)) return false;

  try {
    const checked = (signal: AbortSignal): AsyncIterable<Buffer> =>
      checkedData(store, source, { what: `backup ${name}`, signal });
    await mirror.upload(
      dataKeyOf(source),
      untilStalled(checked, { what: `the download of ${name}`, ...call }),
      call,
    );
  } catch (error) {
    if (hasCode(error, 'damaged'))
      await condemn({ store, name, ...call }, messageOf(error), error, { isCopyOnly: true });
    else if (!hasCode(error, 'not-found')) throw error;
    return false;
  }
  await passOn('sidecar');
  await mirror.put(backupKey(name, 'meta'), texts.get(backupKey(name, 'meta')) ?? encodeMeta(source), call);
  if (objectOf(pair.copy, 'failed'))
    await mirror.delete([backupKey(name, 'failed')], { ...call, hideIfKept: true });
  return true;
}

/** Copies the log of the drills since that time. */
export async function mirrorDrills(
  { store, mirror }: Stores,
  sinceMs: number,
  call: StoreCall,
): Promise<void> {
  const copied = new Set(await listDrills(mirror, call));
  for (const key of await listDrills(store, call)) {
    if (copied.has(key) || (drillTimeMs(key) ?? 0) < sinceMs) continue;
    const found = await readDrill(store, key, call);
    const isBelieved =
      found && (found.keyId ? isKnownKey(store, found.keyId) : isBeforeKey(store, found.drill.startedMs));
    if (isBelieved) await mirror.put(key, found.text, call);
  }
}
