import { sameAuth, type AuthState } from '../cluster/auth-state.js';
import type { ClusterSpec } from '../cluster/spec.js';
import type { Lineage } from '../cluster/lineage.js';
import type { EtcdClient } from '../etcd/client.js';
import { hashIfPossible } from '../etcd/hash.js';
import type { BackupReason } from './descriptions.js';
import { countKeys } from '../snapshot/keys.js';
import { storeBackup, type StoreBackupOptions, type StoredBackup } from './store-backup.js';

/** A member applies no write while it hashes its keys, which takes about a second for each gigabyte. */
const LARGEST_HASHED_BYTES = 500e6;

/** The member that a backup is taken from. */
export interface BackupSource {
  client: EtcdClient;
  lineage: Lineage | undefined;
  spec: ClusterSpec;
  etcdVersion: string;
  member?: string | undefined;
  /** Of the same member. */
  readAuth?: (() => Promise<AuthState>) | undefined;
}

interface TakeOptions {
  reason: BackupReason;
  /** What stands in for the hash of a large database. */
  lastChanges?: (revision: bigint) => Promise<string | undefined>;
  largestHashedBytes?: number;
}

/** Streams a member's snapshot into the store, with no copy on disk or in memory. */
export async function takeBackup(
  options: BackupSource & StoreBackupOptions & TakeOptions,
): Promise<StoredBackup> {
  const { client, lineage, etcdVersion, member, reason, signal } = options;
  // A member without quorum still hands out snapshots, however stale. This read fails on one.
  await client.linearizableRevision({ signal });
  const { revision, keyCount } = await countKeys({ client });
  const readAuth = async (): Promise<AuthState | undefined> => options.readAuth?.().catch(() => undefined);
  const before = await readAuth();
  // Only a state that stood both before and after the snapshot is sure to be the one in it.
  const auth = async (): Promise<AuthState | undefined> => {
    const after = await readAuth();
    return after && sameAuth(before, after) ? before : undefined;
  };
  const { dbInUseBytes } = await client.status({ signal });
  const isLarge = dbInUseBytes > (options.largestHashedBytes ?? LARGEST_HASHED_BYTES);
  const found = isLarge ? undefined : await hashIfPossible(client, revision, signal);
  const lastChanges = isLarge ? await options.lastChanges?.(revision) : undefined;
  const hash = found && { value: found.hash, compactRevision: found.compactRevision };
  return storeBackup(
    { what: "etcd's snapshot", body: client.snapshot({ signal }), auth },
    {
      reason,
      etcdVersion,
      lineage,
      revision,
      keyCount,
      hash,
      member,
      dbInUseBytes,
      ...(lastChanges && { lastChanges }),
    },
    options,
  );
}
