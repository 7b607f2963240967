import type { Archive } from '../archive/archive.js';
import type { Lineage } from '../cluster/lineage.js';
import type { EtcdClient } from '../etcd/client.js';
import { hashIfPossible } from '../etcd/hash.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { ManagerError } from '../runtime/errors.js';
import type { OpenSnapshot } from '../snapshot/open-snapshot.js';
import { listEntries } from './entries.js';
import { replayOnto } from './replay.js';
import { firstDifference, hashesAgree } from './same-keys.js';

const GRACE_MS = 30_000;

/** Replays the journal onto an opened backup, up to the live cluster's revision, and proves the two the same. */
export async function drillJournal(
  opened: OpenSnapshot,
  options: {
    store: Archive;
    lineage: Lineage;
    signers?: string[];
    live: EtcdClient;
    intervalMs: number;
    clock: Clock;
    signal: AbortSignal | undefined;
  },
): Promise<bigint> {
  const { store, lineage, signers, live, intervalMs, clock, signal } = options;
  const revision = await live.linearizableRevision({ signal });
  // Now, before a compaction can take this revision away.
  const hash = await hashIfPossible(live, revision, signal);
  const deadlineMs = clock.monotonicMs() + intervalMs + GRACE_MS;
  const isStored = async (): Promise<boolean> =>
    revision === opened.revision ||
    (await listEntries(store, lineage, { signal })).some(({ last }) => last >= revision);
  while (!(await isStored())) {
    if (clock.monotonicMs() > deadlineMs) {
      throw new ManagerError(
        'unavailable',
        `the journal has not stored revision ${revision}, so it was not replayed`,
      );
    }
    await sleep(clock, Math.min(intervalMs, 1000), signal);
    signal?.throwIfAborted();
  }
  await replayOnto(opened, { lineage, revision, signers }, options);
  const agree = hash && (await hashesAgree(opened.client, hash, signal));
  if (agree) return revision;
  const difference =
    agree === false
      ? 'their hashes differ'
      : await firstDifference(live, opened.client, revision, { signal });
  if (!difference) return revision;
  throw new ManagerError(
    'failed',
    `the replayed journal differs from the cluster at revision ${revision}: ${difference}`,
    {
      hint: "take a new backup, and compare the members' hashes with `etcdctl endpoint hashkv --cluster`",
    },
  );
}
