import { KeyValue } from '../generated/etcd/watch.js';
import { readBoltFile, type BoltBuckets, type BoltEntry } from './bolt-file.js';
import type { RevisionChange, KeyEvent } from './revision-changes.js';

/** In etcd's `key` bucket: the revision, `_` and the place within it, with a `t` after them for a delete. */
const REVISION_KEY_BYTES = 17;

/** Reads every page that holds data, and fails with `damaged` at the first that etcd could not have written. */
export function checkEveryPage(file: string, signal?: AbortSignal): Promise<void> {
  return readBoltFile(file, async (buckets) => {
    for await (const entry of buckets(undefined)) void (entry && signal?.throwIfAborted());
    for await (const changes of changesFrom(buckets, 0n)) void (changes && signal?.throwIfAborted());
  });
}

/** What a snapshot's revisions did from `first` on, as far as compaction has left them. */
export async function* changesFrom(buckets: BoltBuckets, first: bigint): AsyncGenerator<RevisionChange[]> {
  const from = Buffer.alloc(8);
  from.writeBigInt64BE(first);
  let change: RevisionChange | undefined;
  for await (const entry of buckets('key', { from })) {
    const revision = entry.key.readBigInt64BE(0);
    // etcdutl raises the revision with an empty entry.
    if (revision < first || entry.value.length === 0) continue;
    if (change && change.revision !== revision) yield [change];
    if (change?.revision !== revision) change = { revision, receivedMs: 0, events: [] };
    change.events.push(eventOf(entry));
  }
  if (change) yield [change];
}

function eventOf(entry: BoltEntry): KeyEvent {
  try {
    const { key, value, lease } = KeyValue.decode(entry.value);

    if (key.length === 0) throw new Error('it has no key');
    return { key, value: entry.key.length > REVISION_KEY_BYTES ? undefined : value, lease, ttlSeconds: 0 };
  } catch (cause) {
    throw new RangeError(`revision ${entry.key.readBigInt64BE(0)} is not one of etcd's`, { cause });
  }
}
