import { invalid, ManagerError } from '../runtime/errors.js';

/** `get` holds an object in memory, so it refuses more than this. `download` has no limit. */
const MAX_SMALL_OBJECT_BYTES = 64 * 1024 * 1024;

/** Begins the names of the file store's temporary and lock folders. No key may use it. */
export const RESERVED_PREFIX = '.etcd-manager-';

const LONGEST_KEY_BYTES = 900;

/** A part that is empty, `.`, `..` or reserved, or a control character. One pattern, since every listed key meets it. */
const FORBIDDEN = new RegExp(`(?:^|/)(?:\\.{0,2}(?:/|$)|\\${RESERVED_PREFIX})|\\p{Cc}`, 'u');

/** Whether the text can stand between two slashes of a key. */
export function isSegment(text: string): boolean {
  return !text.includes('/') && !FORBIDDEN.test(text);
}

export function isKey(key: string): boolean {
  return Buffer.byteLength(key) <= LONGEST_KEY_BYTES && !FORBIDDEN.test(key);
}

/** Keys come from backup names that people type, so none may lead out of the store. */
export function checkKey(key: string): void {
  if (isKey(key)) return;
  throw invalid(
    `${JSON.stringify(key.slice(0, 200))} is not a name in the store`,
    `use at most ${LONGEST_KEY_BYTES} bytes, with no control characters and no empty, "." or ".." part`,
  );
}

/** The part of a prefix up to and including its last slash, once checked. */
export function folderOf(prefix: string): string {
  const folder = prefix.slice(0, prefix.lastIndexOf('/') + 1);
  if (folder) checkKey(folder.slice(0, -1));
  return folder;
}

export function checkSmall(location: string, sizeBytes: number): void {
  if (sizeBytes <= MAX_SMALL_OBJECT_BYTES) return;
  throw new ManagerError('damaged', `${location} holds ${sizeBytes} bytes, far more than it should`, {
    hint: 'find out what wrote it, then replace or delete it',
  });
}

/** Where a key is, for messages. */
export function locationOf(store: { url: string }, key: string): string {
  return `${store.url.replace(/\/+$/, '')}/${key}`;
}
