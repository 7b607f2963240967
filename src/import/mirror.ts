import { callEtcd } from '../etcd/calls.js';
import type { EtcdClient } from '../etcd/client.js';
import { COMPACTED } from '../etcd/hash.js';
import { grantedTtl } from '../journal/lease-ttls.js';
import { compactIfBehind } from '../journal/same-keys.js';
import { ignoring } from '../runtime/errors.js';
import type { LeaseKeeper } from '../snapshot/lease-keeper.js';

const LEASES_PER_ROUND = 500;

/** A watch brings neither compactions nor the end of a lease. Without them a long import would fill the target. */
export async function mirrorHousekeeping(
  source: EtcdClient,
  target: { client: EtcdClient; leases: LeaseKeeper; revision: bigint },
  signal: AbortSignal,
): Promise<void> {
  const compacted = await oldestReadable(source, target.revision, signal);
  if (compacted > 1n) await compactIfBehind(target.client, compacted, signal);
  // Newest first: the oldest are the long-lived ones.
  for (const id of target.leases.held.slice(-LEASES_PER_ROUND)) {
    if ((await grantedTtl(source, id)) === undefined) await target.leases.release(id, signal);
  }
}

/** The compaction revision, if it is no higher than `ceiling`. Not every release has a call that reports it. */
async function oldestReadable(client: EtcdClient, ceiling: bigint, signal: AbortSignal): Promise<bigint> {
  let [low, high] = [1n, ceiling];
  while (low < high) {
    const middle = (low + high) / 2n;
    const request = { key: Buffer.from([0]), revision: String(middle), count_only: true, serializable: true };
    if (await callEtcd(client, 'KV.Range', request, { signal }).catch(ignoring(COMPACTED))) high = middle;
    else low = middle + 1n;
  }
  return low;
}
