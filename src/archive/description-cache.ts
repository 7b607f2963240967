// A plan weighs every backup, and reading each one's description takes two requests. So one object holds a copy of
// them all. It is only a cache: the listing says what exists, and a copy counts only for an object of the same size
// and time. Its texts are checked like the originals, so whoever writes it gains nothing over writing those.
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import * as z from 'zod';
import { explain } from '../runtime/errors.js';
import { parseVersioned, toJson } from '../runtime/json.js';
import type { Log } from '../runtime/log.js';
import type { ListedObject, StoreCall } from '../store/object-store.js';
import type { Archive } from './archive.js';
import { descriptionsIn, listDatedFolders, objectOf, readEach, type BackupFolder } from './catalog.js';

export const DESCRIPTION_CACHE_KEY = 'control/etcd-manager-descriptions.json.gz';

const FORMAT = 1;
const cacheSchema = z.object({ texts: z.array(z.tuple([z.string(), z.string()])) });
/** So few backups are read about as fast as the cache is. */
const FEW = 16;
/** About 50,000 backups. */
const LARGEST_BYTES = 64 * 2 ** 20;
const LARGEST_DESCRIPTION_BYTES = 16 * 1024;

const stampOf = ({ key, sizeBytes, modifiedMs }: ListedObject): string => `${key} ${sizeBytes} ${modifiedMs}`;

/** The backups among the folders, with the texts that the cache has for them. */
export async function withCachedTexts(
  store: Archive,
  folders: BackupFolder[],
  call: StoreCall,
): Promise<BackupFolder[]> {
  const backups = folders.filter((folder) => objectOf(folder, 'meta'));
  if (backups.length <= FEW) return backups;
  const texts = await readCache(store, call);
  return backups.map(({ name, objects }) => ({
    name,
    objects: objects.map((object) => ({ ...object, text: texts.get(stampOf(object)) })),
  }));
}

/** It never fails, since nothing but speed depends on it. */
export function refreshDescriptionCache(store: Archive, log: Log, call: StoreCall): Promise<void> {
  return writeCache(store, call).catch((error: unknown) =>
    log.debug(`the cache of backups' descriptions was not written: ${explain(error)}`),
  );
}

/** The newest backup is left out, so that what `latest` picks has been read from its own folder. */
async function writeCache(store: Archive, call: StoreCall): Promise<void> {
  const backups = await withCachedTexts(store, await listDatedFolders(store, call), call);
  if (backups.length <= FEW) return;
  const objects = backups
    .slice(0, -1)
    .flatMap((folder) => Object.values(descriptionsIn(folder)).flatMap((object) => object ?? []))
    .filter(({ sizeBytes }) => sizeBytes <= LARGEST_DESCRIPTION_BYTES);
  const missing = objects.filter(({ text }) => text === undefined);
  if (missing.length === 0) return;
  await readEach(missing, call, async (object) => {
    object.text = (await store.get(object.key, call))?.body.toString();
  });
  const texts = objects.flatMap((object) =>
    object.text === undefined ? [] : [[stampOf(object), object.text]],
  );
  await store.put(DESCRIPTION_CACHE_KEY, await promisify(gzip)(toJson({ format: FORMAT, texts })), call);
}

/** Empty if it cannot be had, since the originals are then read, and their errors say what is wrong. */
async function readCache(store: Archive, call: StoreCall): Promise<Map<string, string>> {
  try {
    const stored = await store.get(DESCRIPTION_CACHE_KEY, call);
    if (!stored) return new Map();
    const json = await promisify(gunzip)(stored.body, { maxOutputLength: LARGEST_BYTES });
    return new Map(parseVersioned(cacheSchema, FORMAT, json.toString(), DESCRIPTION_CACHE_KEY).texts);
  } catch {
    return new Map();
  }
}
