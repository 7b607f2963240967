import type { IRangeRequest, ITxnRequest } from 'etcd3';
import { entryAt, type Entry, type Keys } from './data.js';
import { COMPACTED, FUTURE } from './database.js';

/** What `restore --prefix` is asked for. Some keys lie outside it. */
export const PREFIX = '/a/';
const NAMES = [`${PREFIX}1`, `${PREFIX}2`, `${PREFIX}3`, '/b'];

/** What the clients' write at that revision leaves. Some are deletions. */
export function afterWrite(keys: Keys, revision: number): Keys {
  const value = revision % 7 === 0 ? undefined : String(revision);
  return { ...keys, [NAMES[revision % NAMES.length]]: { value, revision } };
}

/** etcd's Range, for the ranges that snapshot/keys.ts asks for. They all fit in one page. */
export function range(head: Entry, request: IRangeRequest) {
  const revision = Number(request.revision ?? 0) || head.revision;
  if (revision > head.revision) throw FUTURE;
  if (revision < head.compacted) throw COMPACTED;
  const [start, end] = [String(request.key), String(request.range_end)];
  const kvs = Object.entries(entryAt(head, revision).keys)
    .filter(([name, { value }]) => value !== undefined && name >= start && (end === '\0' || name < end))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, { value, revision }]) => ({
      key: Buffer.from(name),
      value: Buffer.from(value),
      mod_revision: String(revision),
      create_revision: '0',
      version: '0',
      lease: '0',
    }));
  return { header: { revision: String(head.revision) }, count: String(kvs.length), kvs, more: false };
}

/** A Txn of puts, guarded by each key's last change being below some revision. Undefined if a guard fails. */
export function transact(head: Entry, { compare, success }: ITxnRequest): Partial<Entry> | undefined {
  // To etcd, a key that does not exist was changed at revision 0.
  const changedAt = (name: string) => (head.keys[name]?.value === undefined ? 0 : head.keys[name].revision);
  if (compare.some(({ key, mod_revision }) => changedAt(String(key)) >= Number(mod_revision)))
    return undefined;
  const revision = head.revision + 1;
  const keys = { ...head.keys };
  for (const { request_put: put } of success) keys[String(put.key)] = { value: String(put.value), revision };
  return { revision, keys };
}
