import type { EtcdClient } from '../etcd/client.js';
import type { PrefixRestore } from '../generated/etcdmanager/v1/backup.js';
import { ignoring, invalid, ManagerError, messageOf } from '../runtime/errors.js';
import { compare, getKey, type KeyChange, type KeyEntry, type KeyView } from './keys.js';

/** Within etcd's defaults of 128 operations and 1.5 MiB a request. A larger key goes alone. */
const OPERATIONS_PER_TXN = 128;
const BYTES_PER_TXN = 1 << 20;
const LEASE_ATTEMPTS = 3;

/** For a lease that the source no longer knows. Its keys must not become permanent. */
const UNKNOWN_TTL_SECONDS = '60';

export type PrefixCopy = Pick<PrefixRestore, 'created' | 'overwritten' | 'unchanged' | 'liveOnly' | 'newer'>;

type Write = Extract<KeyChange, { after: KeyEntry }>;

export interface CopyPrefixOptions {
  /** Counts, and writes nothing. */
  dryRun?: boolean | undefined;
  /** The live revision that a backup holds. A later value is in no backup, so it is never overwritten. */
  keepAfter?: bigint | undefined;
  /** Overwrites nothing, not even a key that appears meanwhile. */
  onlyMissing?: boolean | undefined;
  onWrite?: ((key: Buffer, how: 'created' | 'overwritten') => unknown) | undefined;
  signal?: AbortSignal | undefined;
}

/** Puts a snapshot's keys under a prefix into a running cluster, with their leases. It is safe to repeat. */
export async function copyPrefix(
  from: KeyView,
  to: EtcdClient,
  prefix: string | Buffer,
  options: CopyPrefixOptions = {},
): Promise<PrefixCopy> {
  checkPrefix(prefix);
  return copyKeys(from, to, prefix, options);
}

/** The same, where an empty prefix means every key. */
export function copyKeys(
  from: KeyView,
  to: EtcdClient,
  prefix: string | Buffer,
  options: CopyPrefixOptions = {},
): Promise<PrefixCopy> {
  return copyChanges(from, to, compare({ client: to }, from, { prefix, signal: options.signal }), options);
}

/** The same for whole keys, in their order. A group that fits in one transaction is not split. */
export function copyGroups(
  from: KeyView,
  to: EtcdClient,
  groups: Buffer[][],
  options: CopyPrefixOptions = {},
): Promise<PrefixCopy> {
  async function changeOf(key: Buffer): Promise<KeyChange[]> {
    const [before, after] = await Promise.all([getKey({ client: to }, key), getKey(from, key)]);
    if (!after) return [];
    if (!before) return [{ kind: 'added', key, after }];
    const isSame = before.value.equals(after.value) && before.lease === after.lease;
    return [{ kind: isSame ? 'same' : 'changed', key, before, after }];
  }
  async function* changes(): AsyncGenerator<KeyChange[]> {
    for (const group of groups) {
      for (let at = 0; at < group.length; at += OPERATIONS_PER_TXN) {
        options.signal?.throwIfAborted();
        yield (await Promise.all(group.slice(at, at + OPERATIONS_PER_TXN).map(changeOf))).flat();
      }
    }
  }
  return copyChanges(from, to, changes(), options);
}

async function copyChanges(
  from: KeyView,
  to: EtcdClient,
  changes: AsyncIterable<KeyChange | KeyChange[]>,
  { dryRun, onlyMissing, onWrite, signal, ...options }: CopyPrefixOptions,
): Promise<PrefixCopy> {
  // To etcd, a missing key was last changed at revision 0.
  const keepAfter = onlyMissing ? 0n : options.keepAfter;
  const counts: PrefixCopy = { created: 0, overwritten: 0, unchanged: 0, liveOnly: 0, newer: 0 };
  const batch: Write[] = [];
  let batchBytes = 0;
  const write = async (writes: Write[]): Promise<void> => {
    const entries = writes.map(({ after }) => after);
    if (dryRun || writes.length === 0 || (await putAll(entries, from.client, to, keepAfter))) {
      for (const { kind, key } of writes) {
        const how = kind === 'added' ? 'created' : 'overwritten';
        counts[how]++;
        onWrite?.(key, how);
      }
    } else if (writes.length === 1) counts.newer++;
    else {
      await write(writes.slice(0, writes.length >> 1));
      await write(writes.slice(writes.length >> 1));
    }
  };
  const makeRoomFor = async (writes: Write[]): Promise<void> => {
    if (batch.length + writes.length <= OPERATIONS_PER_TXN && batchBytes + bytesOf(writes) <= BYTES_PER_TXN)
      return;
    await write(batch.splice(0));
    batchBytes = 0;
  };
  try {
    for await (const group of changes) {
      const writes: Write[] = [];
      for (const change of [group].flat()) {
        if (change.kind === 'removed') counts.liveOnly++;
        else if (change.kind === 'added' || (change.kind === 'changed' && !onlyMissing)) writes.push(change);
        else counts.unchanged++;
      }
      await makeRoomFor(writes);
      for (const each of writes) {
        await makeRoomFor([each]);
        batch.push(each);
        batchBytes += bytesOf([each]);
      }
    }
    await write(batch);
  } catch (cause) {
    if (dryRun || signal?.aborted) throw cause;
    const written = counts.created + counts.overwritten;
    throw new ManagerError('failed', `the copy stopped after ${written} keys: ${messageOf(cause)}`, {
      hint: 'those keys stay, and running it again copies the rest',
      cause,
    });
  }
  return counts;
}

function bytesOf(writes: Write[]): number {
  return writes.reduce((sum, { key, after }) => sum + key.length + after.value.length, 0);
}

export function checkPrefix(prefix: string | Buffer): void {
  if (prefix.length > 0) return;
  throw invalid('the prefix is empty', 'leave it out to restore the whole cluster');
}

/** False, with nothing written, if one of the keys is newer than `keepAfter` or etcd wants fewer at once. */
async function putAll(
  entries: KeyEntry[],
  from: EtcdClient,
  to: EtcdClient,
  keepAfter: bigint | undefined,
): Promise<boolean> {
  const guards =
    keepAfter === undefined
      ? []
      : entries.map(
          ({ key }) =>
            ({ key, target: 'Mod', result: 'Less', mod_revision: String(keepAfter + 1n) }) as const,
        );
  const success = entries.map(({ key, value, lease }) => ({
    request_put: { key, value, lease: String(lease) },
  }));
  const leases = [...new Set(entries.map(({ lease }) => lease))].filter((lease) => lease !== 0n);
  for (let attempt = 1; ; attempt++) {
    await Promise.all(leases.map((lease) => grantIfMissing(String(lease), from, to)));
    try {
      return (await to.raw.kv.txn({ compare: guards, success })).succeeded;
    } catch (error) {
      const text = messageOf(error);
      // The operator has set lower limits than etcd's own.
      if (entries.length > 1 && /too many operations|too large|larger than max/.test(text)) return false;
      // A lease that the live cluster still had can run out just before the write.
      if (!/lease/i.test(text) || attempt === LEASE_ATTEMPTS) throw error;
    }
  }
}

async function grantIfMissing(ID: string, from: EtcdClient, to: EtcdClient): Promise<void> {
  const { grantedTTL } = await from.raw.leaseClient.leaseTimeToLive({ ID });
  const TTL = Number(grantedTTL) > 0 ? grantedTTL : UNKNOWN_TTL_SECONDS;
  await to.raw.leaseClient.leaseGrant({ ID, TTL }).catch(ignoring(/lease already exists/));
}
