import { stat } from 'node:fs/promises';
import type { AuthState } from '../cluster/auth-state.js';
import type { EtcdAlarm } from '../cluster/etcd-facts.js';
import { maxRevision } from '../cluster/revision.js';
import { readBoltFile, type BoltBuckets } from './bolt-file.js';
import { decodeIntegers } from './integer-fields.js';
import { authIn } from './read-auth.js';

export interface SnapshotFacts {
  sizeBytes: number;
  /** The revision at which an etcd restored from it starts. */
  revision: bigint;
  /** The highest revision among stored keys, to which etcdutl adds its bump. Compaction can leave it lower. */
  lastKeyRevision: bigint;
  /** 0 if it was never compacted. */
  compactRevision: bigint;
  /** Such as `3.5.0`. Undefined if the cluster had not yet agreed on one. */
  clusterVersion: string | undefined;
  /** These come back with a restore. */
  alarms: EtcdAlarm[];
  auth: AuthState;
}

/** What etcd records until its leader has reached every member, whatever they run. */
const UNDECIDED_VERSION = '3.0.0';

/** Reads a handful of pages, however large the snapshot is. */
export async function inspectSnapshot(file: string): Promise<SnapshotFacts> {
  const { size } = await stat(file);
  return readBoltFile(file, async (buckets) => {
    let lastKeyRevision = 0n;
    for await (const { key } of buckets('key', 'descending')) {
      lastKeyRevision = key.readBigInt64BE(0);
      break;
    }
    const compactRevision = maxRevision(
      (await valueOf(buckets, 'meta', 'finishedCompactRev'))?.readBigInt64BE(0) ?? 0n,
      (await valueOf(buckets, 'meta', 'scheduledCompactRev'))?.readBigInt64BE(0) ?? 0n,
    );
    const alarms: EtcdAlarm[] = [];
    for await (const { key } of buckets('alarm')) {
      const [memberId, type] = decodeIntegers(key);
      alarms.push({ memberId, type: type === 1n ? 'NOSPACE' : 'CORRUPT' });
    }
    const version = (await valueOf(buckets, 'cluster', 'clusterVersion'))?.toString();
    return {
      sizeBytes: size,
      revision: maxRevision(1n, lastKeyRevision, compactRevision),
      lastKeyRevision,
      compactRevision,
      clusterVersion: version === UNDECIDED_VERSION ? undefined : version,
      alarms,
      auth: await authIn(buckets),
    };
  });
}

/** The last entry of the log that a member's database has applied: etcd's consistent index, and from 3.5 its term. */
export function lastAppliedOf(file: string): Promise<{ index: bigint; term: bigint | undefined }> {
  return readBoltFile(file, async (buckets) => ({
    index: (await valueOf(buckets, 'meta', 'consistent_index'))?.readBigUInt64BE(0) ?? 0n,
    term: (await valueOf(buckets, 'meta', 'term'))?.readBigUInt64BE(0) || undefined,
  }));
}

/** Each lease's granted TTL in seconds, by its id. */
export function leasesOfSnapshot(file: string): Promise<Map<bigint, number>> {
  return readBoltFile(file, async (buckets) => {
    const leases = new Map<bigint, number>();
    for await (const { value } of buckets('lease')) {
      const [id, ttl] = decodeIntegers(value);
      leases.set(BigInt.asIntN(64, id), Number(ttl));
    }
    return leases;
  });
}

async function valueOf(buckets: BoltBuckets, bucket: string, name: string): Promise<Buffer | undefined> {
  for await (const { key, value } of buckets(bucket)) if (key.toString() === name) return value;
  return undefined;
}
