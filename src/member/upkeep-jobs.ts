import type * as z from 'zod';
import type { HashResult } from '../cluster/operations/compare/state.js';
import { DEFRAGMENT } from '../cluster/operations/defrag/state.js';
import { diskToDefragment } from '../cluster/space.js';
import { COMPACTED, isCompacted } from '../etcd/hash.js';
import { sleep } from '../runtime/clock.js';
import { ignoring } from '../runtime/errors.js';
import type { Work } from './jobs.js';
import type { MemberClient } from './local-etcd.js';
import { clientOf, confirmOthersServe, type OrderContext } from './order-context.js';

type DefragInput = z.infer<typeof DEFRAGMENT.input>;

/** The others compact at the same time, and may miss a probe for it. A failed job would end the whole round. */
const SECOND_LOOK_MS = 2000;

export async function beginDefragmenting(
  input: DefragInput,
  context: OrderContext,
): Promise<Work<{ wonBytes: number }>> {
  await confirmOthersServe(input.others, context.peers);
  return ({ signal }) => defragment(input, context, signal);
}

async function defragment(
  { others, compactTo }: DefragInput,
  { etcd, peers, work, clock }: OrderContext,
  signal: AbortSignal,
): Promise<{ wonBytes: number }> {
  // Where another member asked first, the refusal comes once this one has finished compacting too.
  if (compactTo !== undefined) await clientOf(etcd).compact(compactTo, { signal }).catch(ignoring(COMPACTED));
  // Defragmenting waits for an open snapshot, and would hold the member's clients until the backup ends.
  return work.upkeep.betweenBackups(async () => {
    const before = await clientOf(etcd).status({ signal });
    await work.upkeep.requireDisk(diskToDefragment(before.dbInUseBytes));
    await confirmOthersServe(others, peers).catch(async () => {
      await sleep(clock, SECOND_LOOK_MS, signal);
      await confirmOthersServe(others, peers);
    });
    await clientOf(etcd).defragment({ signal });
    const after = await clientOf(etcd).status({ signal });
    return { wonBytes: Math.max(0, before.dbSizeBytes - after.dbSizeBytes) };
  });
}

export async function hashAt(
  client: MemberClient,
  revision: bigint,
  signal: AbortSignal,
): Promise<HashResult> {
  // After a linearizable read, a sound member has every revision that another had before it.
  const own = await client.linearizableRevision({ signal });
  if (own < revision) return { stuckAt: String(own) };
  const found = await client.hashKv(revision, { signal }).catch(async (error: unknown) => {
    // Older releases refuse the very revision that they compacted to, but hash it as their newest.
    if (!isCompacted(error)) throw error;
    const newest = await client.hashKv(0n, { signal });
    if (newest.revision !== revision) throw error;
    return newest;
  });
  return { hash: String(found.hash), compacted: String(found.compactRevision) };
}
