import type { Peers } from '../cluster/peer.js';
import type { Job } from '../cluster/report.js';
import type { RotationStep, UpkeepOrder } from '../cluster/upkeep/orders.js';
import { diskToDefragment } from '../cluster/space.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { confirmOthersServe } from './interruption.js';
import type { Jobs } from './jobs.js';
import type { LocalEtcd, MemberClient } from './local-etcd.js';

/** What upkeep needs of the host besides its etcd. */
export interface UpkeepWork {
  /** Runs the task while this daemon takes no backup. */
  betweenBackups<T>(task: () => Promise<T>): Promise<T>;
  /** Throws unless the volume has this much free. */
  requireDisk(neededBytes: number): Promise<void>;
  renewCertificates(): Promise<void>;
  rotateAuthorities(rotationId: string, change: RotationStep): Promise<void>;
}

interface UpkeepContext {
  etcd: LocalEtcd;
  jobs: Jobs;
  peers: Peers;
  work: { upkeep: UpkeepWork };
}

export async function carryOutUpkeep(order: UpkeepOrder, context: UpkeepContext): Promise<void> {
  const { etcd, jobs, work } = context;
  switch (order.kind) {
    case 'defragment':
      await confirmOthersServe(order.others, context.peers);
      return jobs.start(order.jobId, ({ signal }) => defragment(order, context, signal));
    case 'hash':
      return jobs.start(order.jobId, ({ signal }) => hashAt(clientOf(etcd), order.revision, signal));
    case 'disarm':
      for (const alarm of order.alarms) await clientOf(etcd).disarm(alarm);
      return;
    case 'renew-certificates':
      return work.upkeep.renewCertificates();
    case 'rotate-ca':
      return work.upkeep.rotateAuthorities(order.rotationId, order.change);
  }
}

async function defragment(
  { others, compactTo }: UpkeepOrder & { kind: 'defragment' },
  { etcd, peers, work }: UpkeepContext,
  signal: AbortSignal,
): Promise<Job['result']> {
  // Where another member asked first, the refusal comes once this one has finished compacting too.
  if (compactTo !== undefined) await clientOf(etcd).compact(compactTo, { signal }).catch(ignoreCompacted);
  // Defragmenting waits for an open snapshot, and would hold the member's clients until the backup ends.
  return work.upkeep.betweenBackups(async () => {
    const before = await clientOf(etcd).status({ signal });
    await work.upkeep.requireDisk(diskToDefragment(before.dbInUseBytes));
    await confirmOthersServe(others, peers);
    await clientOf(etcd).defragment({ signal });
    const after = await clientOf(etcd).status({ signal });
    return { wonBytes: String(Math.max(0, before.dbSizeBytes - after.dbSizeBytes)) };
  });
}

async function hashAt(client: MemberClient, revision: bigint, signal: AbortSignal): Promise<Job['result']> {
  // After a linearizable read, a sound member has every revision that another had before it.
  const own = await client.linearizableRevision({ signal });
  if (own < revision) return { stuckAt: String(own) };
  const found = await client.hashKv(revision, { signal }).catch(async (error: unknown) => {
    // Older releases refuse the very revision that they compacted to, but hash it as their newest.
    ignoreCompacted(error);
    const newest = await client.hashKv(0n, { signal });
    if (newest.revision !== revision) throw error;
    return newest;
  });
  return { hash: String(found.hash), compacted: String(found.compactRevision) };
}

function ignoreCompacted(error: unknown): void {
  if (!messageOf(error).includes('required revision has been compacted')) throw error;
}

function clientOf(etcd: LocalEtcd): MemberClient {
  const client = etcd.client();
  if (!client) throw new ManagerError('refused', 'its etcd is not running');
  return client;
}
