import type { IRangeResponse } from 'etcd3';
import { callEtcd } from '../etcd/calls.js';
import type { EtcdClient } from '../etcd/client.js';
import { isCompacted } from '../etcd/hash.js';
import { systemClock as clock } from '../runtime/clock.js';
import { withDeadline } from '../runtime/deadline.js';
import { hasCode, ManagerError } from '../runtime/errors.js';
import type { KeyEvent } from '../snapshot/revision-changes.js';
import { grantedTtl } from '../journal/lease-ttls.js';
import { watchChanges } from '../journal/watch.js';

const READ_TIMEOUT_MS = 60_000;

/**
 * The first revision in the range at which a client wrote under the prefix, if any. Leases go on running out in a
 * cluster that nobody uses, and that is no write. A revision that was compacted away counts as one.
 */
export async function firstClientWrite(
  client: EtcdClient,
  { after, last, prefix = '' }: { after: bigint; last: bigint; prefix?: string },
  signal?: AbortSignal,
): Promise<bigint | undefined> {
  if (last <= after) return undefined;
  const start = Buffer.from(prefix);
  let next = after + 1n;
  try {
    return await withDeadline(READ_TIMEOUT_MS, signal, async (bounded) => {
      for await (const changes of watchChanges(client, { after, clock, signal: bounded })) {
        for (const { revision, events } of changes) {
          const own = events.filter(({ key }) => start.equals(key.subarray(0, start.length)));
          if (!(await isEndOfLease(client, revision, own, bounded))) return revision;
          if (++next > last) return undefined;
        }
      }
      throw new ManagerError('unavailable', `etcd at ${client.url} did not send revision ${next}`);
    });
  } catch (error) {
    if (hasCode(error, 'conflict') || isCompacted(error)) return next;
    throw error;
  }
}

async function isEndOfLease(
  client: EtcdClient,
  revision: bigint,
  events: KeyEvent[],
  signal: AbortSignal,
): Promise<boolean> {
  const leases = new Set<bigint>();
  for (const { key, value } of events) {
    if (value) return false;
    // With `keys_only`, etcd 3.7 leaves the lease out.
    const request = { key, revision: String(revision - 1n) };
    const { kvs } = await callEtcd<IRangeResponse>(client, 'KV.Range', request, { signal });
    leases.add(BigInt(kvs[0]?.lease ?? 0));
    if (leases.has(0n) || leases.size > 1) return false;
  }
  const [lease] = leases;
  return lease === undefined || (await grantedTtl(client, lease)) === undefined;
}
