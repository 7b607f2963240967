import { messageOf } from '../runtime/errors.js';
import type { EtcdClient, KvHash } from './client.js';

export function isCompacted(error: unknown): boolean {
  return messageOf(error).includes('revision has been compacted');
}

/** 3.2 has no HashKV, and some later releases refuse it at exactly the compaction revision. */
export function hashIfPossible(
  client: EtcdClient,
  revision: bigint,
  signal?: AbortSignal,
): Promise<KvHash | undefined> {
  return client.hashKv(revision, { signal }).catch((error: unknown) => {
    if (isCompacted(error) || /unknown method|future revision/.test(messageOf(error))) return undefined;
    throw error;
  });
}
