import { createHash } from 'node:crypto';
import type { EtcdClient } from '../etcd/client.js';
import { hashIfPossible, isCompacted } from '../etcd/hash.js';
import { systemClock } from '../runtime/clock.js';
import { withDeadline } from '../runtime/deadline.js';
import { ignoring, ManagerError } from '../runtime/errors.js';
import { firstDifference, hashesAgree } from '../journal/same-keys.js';
import { watchChanges } from '../journal/watch.js';
import type { Replicator, FollowOptions } from './replicator.js';

export interface Verified {
  revision: bigint;
  /** `changes` compared only what happened since an earlier verification. */
  method: 'hash' | 'keys' | 'changes';
}

const ATTEMPTS = 3;
const CHANGES_TIMEOUT_MS = 30_000;

/** Compares the whole copy with its source at one revision, while writes go on. Do it before the cut-over's pause. */
export async function verifyBulk(replicator: Replicator, signal?: AbortSignal): Promise<Verified> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await verifyAt(replicator.options, await replicator.caughtUp(signal), undefined, signal);
    } catch (error) {
      // The source compacted the revision away while it was being read.
      if (!isCompacted(error) || attempt === ATTEMPTS) throw error;
    }
  }
}

/** Fails with `conflict` if the copy differs from the source at this revision, which both must have reached. */
export function verifyAt(
  { source, target, prefix }: Omit<FollowOptions, 'peer'>,
  revision: bigint,
  earlier: Verified | undefined,
  signal?: AbortSignal,
): Promise<Verified> {
  return source.use(async (client): Promise<Verified> => {
    if (earlier && (await sameChanges([client, target], earlier.revision, revision, signal))) {
      return { revision, method: 'changes' };
    }
    const hash = await hashIfPossible(client, revision, signal);
    if (hash && (await hashesAgree(target, hash, signal))) return { revision, method: 'hash' };
    // Releases differ in what compaction leaves behind, so unequal hashes prove nothing here. The keys do.
    const difference = await firstDifference(client, target, revision, { prefix, signal });
    if (!difference) return { revision, method: 'keys' };
    throw new ManagerError(
      'conflict',
      `the copy differs from its source at revision ${revision}: ${difference}`,
      {
        hint: 'no client has used the copy; start again from a snapshot',
      },
    );
  }, signal);
}

/** Reads both histories afresh, so its cost follows the writes since `after` and not the database's size. */
async function sameChanges(
  sides: EtcdClient[],
  after: bigint,
  last: bigint,
  signal?: AbortSignal,
): Promise<boolean> {
  if (after >= last) return after === last;
  // Undefined if that history cannot be had.
  const digestOf = (side: EtcdClient): Promise<string | undefined> =>
    withDeadline(CHANGES_TIMEOUT_MS, signal, (bounded) => digestOfChanges(side, after, last, bounded)).catch(
      ignoring('conflict', /^no answer within/),
    );
  const [ours, theirs] = await Promise.all(sides.map(digestOf));
  return ours !== undefined && ours === theirs;
}

async function digestOfChanges(
  client: EtcdClient,
  after: bigint,
  last: bigint,
  signal: AbortSignal,
): Promise<string | undefined> {
  const hash = createHash('sha256');
  for await (const changes of watchChanges(client, { after, clock: systemClock, signal })) {
    for (const { revision, events } of changes) {
      for (const { key, value, lease, createRevision, version } of events) {
        hash.update(`${[revision, createRevision, version, lease, key.length, value?.length].join()};`);
        hash.update(key).update(value ?? '');
      }
      if (revision === last) return hash.digest('hex');
    }
  }
  return undefined;
}
