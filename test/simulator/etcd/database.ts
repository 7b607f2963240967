import type { KvHash } from '../../../src/etcd/client.js';
import { entryAt } from './data.js';
import type { EtcdProcess } from './process.js';
import { etcdSays, runs } from './reconfiguration.js';

export const QUOTA_BYTES = 200e6;
/** Writes go to a few keys, so all but the newest revision is history. */
export const BYTES_PER_REVISION = 1000;
const EMPTY_BYTES = 1e6;

export const COMPACTED = etcdSays('refused', 'mvcc: required revision has been compacted');
export const FUTURE = etcdSays('refused', 'mvcc: required revision is a future revision');

/** Compacting frees pages, and only defragmenting shrinks the file. */
export function sizesOf({ data, applied }: EtcdProcess): { dbSizeBytes: number; dbInUseBytes: number } {
  const dbInUseBytes = EMPTY_BYTES + (applied.revision - applied.compacted) * BYTES_PER_REVISION;
  data.fileBytes = Math.max(data.fileBytes ?? 0, dbInUseBytes);
  return { dbSizeBytes: data.fileBytes, dbInUseBytes };
}

export function hashOf(process: EtcdProcess, wanted: bigint): KvHash {
  const { revision: newest, compacted } = process.applied;
  const revision = Number(wanted) || newest;
  if (revision > newest) throw FUTURE;
  const isLenient = runs(process, '~3.4.27 || >=3.5.10');
  if (wanted !== 0n && (revision < compacted || (revision === compacted && !isLenient))) throw COMPACTED;
  const { writeId } = entryAt(process.applied, revision);
  const hash =
    (Math.imul(revision, 2654435761) + compacted + writeId * 31 + (process.data.damage ?? 0) * 7919) >>> 0;
  return { hash, compactRevision: BigInt(compacted), revision: BigInt(revision) };
}
