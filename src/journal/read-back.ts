import type { EtcdClient } from '../etcd/client.js';
import { isCompacted } from '../etcd/hash.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { getKey } from '../snapshot/keys.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';

/**
 * Stands in for a watch, which would make etcd load every later revision too. It reads the last key that each change
 * names, at that revision, and empties the changes that etcd did not make. Fails with `conflict` at a compacted one.
 */
export async function* readBack(
  client: EtcdClient,
  batches: AsyncIterable<RevisionChange[]>,
  signal: AbortSignal,
): AsyncGenerator<RevisionChange[]> {
  for await (const changes of batches) {
    for (const change of changes) {
      signal.throwIfAborted();
      const isMade = await wasMade(client, change).catch((cause: unknown) => {
        throw isCompacted(cause) ? new ManagerError('conflict', messageOf(cause), { cause }) : cause;
      });
      yield [isMade ? change : { ...change, events: [] }];
    }
  }
}

async function wasMade(client: EtcdClient, { revision, events }: RevisionChange): Promise<boolean> {
  const event = events.at(-1);
  if (!event) return true;
  const { key, value, lease } = event;
  const found = await getKey({ client, revision }, key);
  if (value) return found?.modRevision === revision && found.value.equals(value) && found.lease === lease;
  if (found) return false;
  // Nested transactions can create a key and delete it in one revision.
  if (events.some((each) => each.value && each.key.equals(key))) return true;
  return (await getKey({ client, revision: revision - 1n }, key)) !== undefined;
}
