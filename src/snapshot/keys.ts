import type { IKeyValue, IRangeRequest, IRangeResponse } from 'etcd3';
import type { EtcdClient } from '../etcd/client.js';
import { ManagerError, messageOf } from '../runtime/errors.js';

/** An etcd's keys, at one revision or (with none) as they stand. An opened snapshot is one. */
export interface KeyView {
  client: EtcdClient;
  revision?: bigint | undefined;
}

export interface KeyEntry {
  key: Buffer;
  value: Buffer;
  createRevision: bigint;
  modRevision: bigint;
  version: bigint;
  /** 0 if it has none. */
  lease: bigint;
}

export interface KeyScope {
  prefix?: string | Buffer | undefined;
  signal?: AbortSignal | undefined;
}

export type KeyChange =
  | { kind: 'added'; key: Buffer; after: KeyEntry }
  | { kind: 'removed'; key: Buffer; before: KeyEntry }
  | { kind: 'changed' | 'same'; key: Buffer; before: KeyEntry; after: KeyEntry };

/** etcd walks the whole rest of a range for every page. So names come in long pages, and values in short closed ranges. */
const NAMES_PER_PAGE = 4096;
const VALUES_PER_PAGE = 64;
const ZERO = Buffer.from([0]);

export async function getKey(view: KeyView, key: string | Buffer): Promise<KeyEntry | undefined> {
  if (key.length === 0) return undefined;
  const [found] = (await range(view, { key: Buffer.from(key) })).kvs;
  return found && toEntry(found);
}

/** The first name from one key up to another. */
export async function firstKey(view: KeyView, from: Buffer, end: Buffer): Promise<Buffer | undefined> {
  return (await range(view, { key: from, range_end: end, limit: 1, keys_only: true })).kvs[0]?.key;
}

/** The count, and the revision at which it was taken. */
export async function countKeys(view: KeyView): Promise<{ revision: bigint; keyCount: number }> {
  const { header, count } = await range(view, { key: ZERO, range_end: ZERO, count_only: true });
  return { revision: view.revision ?? BigInt(header.revision), keyCount: Number(count) };
}

/** Pages of names, ascending. etcd reads and decodes each value all the same. */
export async function* keyNames(
  view: KeyView,
  { prefix = '', signal }: KeyScope = {},
): AsyncGenerator<Buffer[]> {
  const start = Buffer.from(prefix);
  const request = { range_end: endOfPrefix(start), limit: NAMES_PER_PAGE, keys_only: true };
  for (let key: Buffer | undefined = start.length > 0 ? start : ZERO; key;) {
    signal?.throwIfAborted();
    const { kvs, more }: IRangeResponse = await range(view, { ...request, key });
    yield kvs.map((found) => found.key);
    const last = kvs.at(-1);
    key = more && last ? successor(last.key) : undefined;
  }
}

/** Every key with its value, ascending. */
export async function* keyEntries(view: KeyView, scope: KeyScope = {}): AsyncGenerator<KeyEntry, undefined> {
  for await (const names of keyNames(view, scope)) {
    for (let at = 0; at < names.length; at += VALUES_PER_PAGE) {
      scope.signal?.throwIfAborted();
      const page = names.slice(at, at + VALUES_PER_PAGE);
      const { kvs } = await range(view, { key: page[0], range_end: successor(page.at(-1) ?? ZERO) });
      yield* kvs.map(toEntry);
    }
  }
}

/** The keys whose value or lease differs between two views, ascending. */
export async function* diff(
  before: KeyView,
  after: KeyView,
  scope: KeyScope = {},
): AsyncGenerator<KeyChange> {
  for await (const change of compare(before, after, scope)) if (change.kind !== 'same') yield change;
}

/** As `diff`, with the keys that are the same too. */
export async function* compare(from: KeyView, to: KeyView, scope: KeyScope = {}): AsyncGenerator<KeyChange> {
  const [left, right] = [keyEntries(from, scope), keyEntries(to, scope)];
  let before = (await left.next()).value;
  let after = (await right.next()).value;
  while (before ?? after) {
    if (before && after?.key.equals(before.key)) {
      const same = before.value.equals(after.value) && before.lease === after.lease;
      yield { kind: same ? 'same' : 'changed', key: before.key, before, after };
      before = (await left.next()).value;
      after = (await right.next()).value;
    } else if (before && (!after || before.key.compare(after.key) < 0)) {
      yield { kind: 'removed', key: before.key, before };
      before = (await left.next()).value;
    } else if (after) {
      yield { kind: 'added', key: after.key, after };
      after = (await right.next()).value;
    }
  }
}

function range({ client, revision = 0n }: KeyView, request: IRangeRequest): Promise<IRangeResponse> {
  return client.raw.kv.range({ ...request, revision: String(revision) }).catch((cause: unknown) => {
    throw new ManagerError('unavailable', `etcd's keys could not be read: ${messageOf(cause)}`, { cause });
  });
}

function successor(key: Buffer): Buffer {
  return Buffer.concat([key, ZERO]);
}

/** The first key after all that have the prefix. A zero byte means no end. */
export function endOfPrefix(prefix: Buffer): Buffer {
  const last = prefix.findLastIndex((byte) => byte < 0xff);
  return last < 0 ? ZERO : Buffer.from([...prefix.subarray(0, last), prefix.readUInt8(last) + 1]);
}

function toEntry(found: IKeyValue): KeyEntry {
  return {
    key: found.key,
    value: found.value,
    createRevision: BigInt(found.create_revision),
    modRevision: BigInt(found.mod_revision),
    version: BigInt(found.version),
    lease: BigInt(found.lease),
  };
}
