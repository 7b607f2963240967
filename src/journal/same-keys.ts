import type { EtcdClient, KvHash } from '../etcd/client.js';
import { COMPACTED, hashIfPossible } from '../etcd/hash.js';
import { ignoring } from '../runtime/errors.js';
import { quotedKey } from '../snapshot/key-text.js';
import { compare, getKey, type KeyScope } from '../snapshot/keys.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import { diverged } from './guarded-txn.js';

const SAMPLED_EVENTS = 16;
const FIELDS = ['createRevision', 'modRevision', 'version', 'lease'] as const;

/** Compacts the copy as far as its source, and compares hashes. Undefined if they cannot be made comparable. */
export async function hashesAgree(
  copy: EtcdClient,
  source: KvHash,
  signal?: AbortSignal,
): Promise<boolean | undefined> {
  if (source.compactRevision > 0n) await compactIfBehind(copy, source.compactRevision, signal);
  const own = await hashIfPossible(copy, source.revision, signal);
  return own?.compactRevision === source.compactRevision ? own.hash === source.hash : undefined;
}

export async function compactIfBehind(
  client: EtcdClient,
  revision: bigint,
  signal?: AbortSignal,
): Promise<void> {
  await client.compact(revision, { signal }).catch(ignoring(COMPACTED));
}

/** Streams both sides at one revision, and describes the first key that differs in any way. It shows no value. */
export async function firstDifference(
  source: EtcdClient,
  copy: EtcdClient,
  revision: bigint,
  scope: KeyScope = {},
): Promise<string | undefined> {
  for await (const change of compare({ client: source, revision }, { client: copy, revision }, scope)) {
    const key = (): string => `key ${quotedKey(change.key)}`;
    if (change.kind === 'added') return `${key()} is only in the copy`;
    if (change.kind === 'removed') return `${key()} is not in the copy`;
    const { before, after } = change;
    const field = FIELDS.find((name) => before[name] !== after[name]);
    if (field) return `${key()} has ${field} ${after[field]} in the copy, not ${before[field]}`;
    if (change.kind === 'changed') return `${key()} has another value in the copy`;
  }
  return undefined;
}

/** A copy at a revision shows what the source did in it, unless the revision was one of the copy's own. */
export async function checkApplied(copy: EtcdClient, { revision, events }: RevisionChange): Promise<void> {
  for (const { key, value } of events.slice(0, SAMPLED_EVENTS)) {
    const found = await getKey({ client: copy, revision }, key);
    if (value ? found?.modRevision === revision && found.value.equals(value) : !found) continue;
    throw diverged(revision, `key ${quotedKey(key)} differs`);
  }
}
