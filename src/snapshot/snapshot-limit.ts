import prettyBytes from 'pretty-bytes';
import type { EtcdTuning } from '../etcd/launch.js';
import { quotaBytesOf } from '../etcd/settings.js';
import { refused } from '../runtime/errors.js';

export const ETCD_LARGEST_QUOTA_BYTES = 8 * 2 ** 30;
const SLACK_BYTES = 64 * 2 ** 20;

/**
 * Refuses a snapshot far past the quota; with no tuning, past the largest that etcd suggests. A full
 * database is somewhat larger than its quota, and must still restore.
 */
export function checkSnapshotSize(what: string, sizeBytes: number, tuning: EtcdTuning | undefined): void {
  const quotaBytes = tuning ? quotaBytesOf(tuning) : ETCD_LARGEST_QUOTA_BYTES;
  if (sizeBytes <= 2 * quotaBytes + SLACK_BYTES) return;
  const [size, quota] = [sizeBytes, quotaBytes].map((bytes) => prettyBytes(bytes, { binary: true }));
  throw refused(
    `${what} unpacks to ${size}, far past the quota of ${quota}`,
    tuning
      ? "if it is the right one, raise etcd's quota on every host first"
      : 'compact and defragment its cluster, and take the snapshot again',
  );
}
