import type { EtcdClient } from '../etcd/client.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { compare } from './keys.js';
import type { KeyEntry, KeyView } from './keys.js';

/** Within etcd's defaults of 128 operations and 1.5 MiB a request. A larger key goes alone. */
const OPERATIONS_PER_TXN = 128;
const BYTES_PER_TXN = 1 << 20;
const LEASE_ATTEMPTS = 3;

/** For a lease that the source no longer knows. Its keys must not become permanent. */
const UNKNOWN_TTL_SECONDS = '60';

export interface PrefixCopy {
  /** Missing from the live cluster. */
  created: number;
  /** There with another value or lease. */
  overwritten: number;
  unchanged: number;
  /** Only in the live cluster, and left there. */
  liveOnly: number;
}

export interface CopyPrefixOptions {
  /** Counts, and writes nothing. */
  dryRun?: boolean | undefined;
  onOverwrite?: ((key: Buffer) => unknown) | undefined;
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
export async function copyKeys(
  from: KeyView,
  to: EtcdClient,
  prefix: string | Buffer,
  { dryRun, onOverwrite, signal }: CopyPrefixOptions = {},
): Promise<PrefixCopy> {
  const counts: PrefixCopy = { created: 0, overwritten: 0, unchanged: 0, liveOnly: 0 };
  let batch: KeyEntry[] = [];
  let batchBytes = 0;
  let written = 0;
  const flush = async (): Promise<void> => {
    try {
      if (!dryRun && batch.length > 0) await putAll(batch, from.client, to);
    } catch (cause) {
      throw new ManagerError('failed', `the copy stopped after ${written} keys: ${messageOf(cause)}`, {
        hint: 'those keys stay, and running it again copies the rest',
        cause,
      });
    }
    written += batch.length;
    batch = [];
    batchBytes = 0;
  };
  for await (const change of compare({ client: to }, from, { prefix, signal })) {
    if (change.kind === 'removed') counts.liveOnly++;
    else if (change.kind === 'same') counts.unchanged++;
    else {
      const bytes = change.key.length + change.after.value.length;
      if (batch.length === OPERATIONS_PER_TXN || batchBytes + bytes > BYTES_PER_TXN) await flush();
      batch.push(change.after);
      batchBytes += bytes;
      counts[change.kind === 'added' ? 'created' : 'overwritten']++;
      if (change.kind === 'changed') onOverwrite?.(change.key);
    }
  }
  await flush();
  return counts;
}

export function checkPrefix(prefix: string | Buffer): void {
  if (prefix.length > 0) return;
  throw new ManagerError('usage', 'the prefix is empty', {
    hint: 'leave it out to restore the whole cluster',
  });
}

async function putAll(entries: KeyEntry[], from: EtcdClient, to: EtcdClient): Promise<void> {
  const success = entries.map(({ key, value, lease }) => ({
    request_put: { key, value, lease: String(lease) },
  }));
  const leases = [...new Set(entries.map(({ lease }) => lease))].filter((lease) => lease !== 0n);
  for (let attempt = 1; ; attempt++) {
    await Promise.all(leases.map((lease) => grantIfMissing(String(lease), from, to)));
    try {
      await to.raw.kv.txn({ success });
      return;
    } catch (error) {
      const text = messageOf(error);
      if (entries.length > 1 && /too many operations|too large|larger than max/.test(text)) {
        // The operator has set lower limits than etcd's own.
        await putAll(entries.slice(0, entries.length >> 1), from, to);
        return putAll(entries.slice(entries.length >> 1), from, to);
      }
      // A lease that the live cluster still had can run out just before the write.
      if (!/lease/i.test(text) || attempt === LEASE_ATTEMPTS) throw error;
    }
  }
}

async function grantIfMissing(ID: string, from: EtcdClient, to: EtcdClient): Promise<void> {
  const { grantedTTL } = await from.raw.leaseClient.leaseTimeToLive({ ID });
  try {
    await to.raw.leaseClient.leaseGrant({
      ID,
      TTL: Number(grantedTTL) > 0 ? grantedTTL : UNKNOWN_TTL_SECONDS,
    });
  } catch (error) {
    if (!messageOf(error).includes('lease already exists')) throw error;
  }
}
