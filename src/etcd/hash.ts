import { ignoring, messageOf } from '../runtime/errors.js';
import type { EtcdClient, KvHash } from './client.js';

/** etcd's refusal of a revision that it no longer has. */
export const COMPACTED = /revision has been compacted/;

export function isCompacted(error: unknown): boolean {
  return COMPACTED.test(messageOf(error));
}

/** 3.2 has no HashKV, and some later releases refuse it at exactly the compaction revision. */
export function hashIfPossible(
  client: EtcdClient,
  revision: bigint,
  signal?: AbortSignal,
): Promise<KvHash | undefined> {
  return client.hashKv(revision, { signal }).catch(ignoring(COMPACTED, /unknown method|future revision/));
}
