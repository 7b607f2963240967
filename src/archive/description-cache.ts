// A plan weighs every backup, and reading each one's description takes two requests. So one object holds a copy of
// them all. It is only a cache: the listing says what exists, and a copy counts only for an object of the same size
// and time. Its texts are checked like the originals, so whoever writes it gains nothing over writing those.
//
// Checking thousands of signatures takes seconds. So the writer checks those of each key that it holds, and signs them
// as one group with that same key. A group proves only that its own key signed its texts, which that key could do anyway.
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import * as z from 'zod';
import { explain } from '../runtime/errors.js';
import { parseVersioned, toJson } from '../runtime/json.js';
import type { Log } from '../runtime/log.js';
import type { ListedObject, StoreCall } from '../store/object-store.js';
import type { Archive } from './archive.js';
import { descriptionsIn, listDatedFolders, objectOf, readEach } from './catalog.js';
import type { BackupFolder, BackupObject } from './catalog.js';
import type { BackupKey } from './encryption/keys.js';
import { signatureOf, signatureSchema, signerOf, signerOfJson } from './encryption/signature.js';
import { keyringOf } from './encryption/trust.js';

export const DESCRIPTION_CACHE_KEY = 'control/etcd-manager-descriptions.json.gz';

const FORMAT = 1;
const cacheSchema = z.object({
  groups: z.array(
    z.object({ texts: z.array(z.tuple([z.string(), z.string()])), signature: signatureSchema.optional() }),
  ),
});
type Copy = Pick<BackupObject, 'text' | 'signerId'>;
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
  const copies = await readCache(store, call);
  const withCopy = (object: ListedObject): BackupObject => {
    const { key, sizeBytes, modifiedMs } = object;
    const copy = copies.get(stampOf(object));
    return { key, sizeBytes, modifiedMs, text: copy?.text, signerId: copy?.signerId };
  };
  return backups.map(({ name, objects }) => ({ name, objects: objects.map(withCopy) }));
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
  const { keys } = keyringOf(store);
  await readEach(objects, call, async (object) => {
    object.text ??= (await store.get(object.key, call))?.body.toString();
    object.signerId ??= heldSignerOf(object, keys);
  });
  const groups = [...keys, undefined].map((key) => {
    const texts = objects
      .filter(({ text, signerId }) => text !== undefined && keys.find(({ id }) => id === signerId) === key)
      .map((object) => [stampOf(object), object.text]);
    return { texts, signature: key && signatureOf(key, DESCRIPTION_CACHE_KEY, texts) };
  });
  await store.put(DESCRIPTION_CACHE_KEY, await promisify(gzip)(toJson({ format: FORMAT, groups })), call);
}

/** It spends no check on a text that names none of these keys. */
function heldSignerOf({ key, text }: BackupObject, keys: BackupKey[]): string | undefined {
  try {
    return text && keys.some(({ signer }) => text.includes(signer)) ? signerOfJson(text, key) : undefined;
  } catch {
    return undefined;
  }
}

/** Empty if it cannot be had, since the originals are then read, and their errors say what is wrong. */
async function readCache(store: Archive, call: StoreCall): Promise<Map<string, Copy>> {
  try {
    const stored = await store.get(DESCRIPTION_CACHE_KEY, call);
    if (!stored) return new Map();
    const json = await promisify(gunzip)(stored.body, { maxOutputLength: LARGEST_BYTES });
    const { groups } = parseVersioned(cacheSchema, FORMAT, json.toString(), DESCRIPTION_CACHE_KEY);
    const copies = new Map<string, Copy>();
    for (const { texts, signature } of groups) {
      const signerId = signature && signerOf(signature, DESCRIPTION_CACHE_KEY, texts);
      for (const [stamp, text] of texts) copies.set(stamp, { text, signerId });
    }
    return copies;
  } catch {
    return new Map();
  }
}
