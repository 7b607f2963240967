import { rename } from 'node:fs/promises';
import path from 'node:path';
import type { Archive } from '../archive/archive.js';
import { signersOf } from '../archive/encryption/trust.js';
import type { Lineage } from '../cluster/lineage.js';
import type { EtcdTuning } from '../etcd/launch.js';
import { quotaBytesOf } from '../etcd/settings.js';
import { hasCode, ManagerError, refused } from '../runtime/errors.js';
import { fetchBackup } from '../archive/fetch.js';
import { inspectSnapshot, type SnapshotFacts } from '../snapshot/inspect-snapshot.js';
import { openSnapshot, type OpenOptions, type OpenSnapshot } from '../snapshot/open-snapshot.js';
import type { Progress } from '../snapshot/snapshot-check.js';
import { writeSnapshotFile } from '../snapshot/snapshot-file.js';
import { refuseCorruptAlarm } from '../snapshot/stage.js';
import { blamingBackup, DamagedBackup } from '../archive/verdicts.js';
import { inTemporaryDirectory } from '../snapshot/work-space.js';
import { bulkApplier } from './bulk-apply.js';
import type { MomentPlan } from '../cluster/moment-plan.js';
import { readJournal } from './read.js';

/** For a scratch member that replays: nothing compacts it meanwhile, so it may pass the quota. */
export const REPLAY_VARIABLES = { ETCD_QUOTA_BACKEND_BYTES: '-1' };

const ATTEMPTS = 3;

export interface ReplayOptions {
  store: Archive;
  onReplay?: ((progress: { doneRevisions: number; totalRevisions: number }) => void) | undefined;
  signal?: AbortSignal | undefined;
}

/** The last revision to replay, and whose journal holds it. */
export interface ReplayTarget {
  lineage: Lineage;
  revision: bigint;
  /** Whose segments are replayed. By default, the cluster's present signers'. */
  signers?: string[] | undefined;
}

export interface MomentOptions extends OpenOptions, ReplayOptions {
  plan: MomentPlan;
  /** Of the base backup's download. */
  onProgress?: ((progress: Progress) => void) | undefined;
}

/** Carries an opened snapshot forward: one Txn for each revision, with the same lease ids. */
export async function replayOnto(
  opened: OpenSnapshot,
  target: ReplayTarget,
  options: ReplayOptions,
): Promise<void> {
  const { store, onReplay, signal } = options;
  // A backup taken while the database was full would refuse the writes that came after it was mended.
  for (const alarm of opened.snapshot.alarms) await opened.client.disarm(alarm, { signal });
  const apply = await bulkApplier(opened.client, { url: `unix://${opened.peerSocket}` });
  const range = { first: opened.revision + 1n, last: target.revision, signers: target.signers, signal };
  const totalRevisions = Number(target.revision - opened.revision);
  let doneRevisions = 0;
  for await (const changes of readJournal(store, target.lineage, range)) {
    await opened.leases.grantFor(changes, signal);
    await apply(changes, signal);
    onReplay?.({ doneRevisions: (doneRevisions += changes.length), totalRevisions });
  }
}

/** A private etcd that holds the moment, to look inside or to copy a prefix from. */
export function openMoment(options: MomentOptions): Promise<OpenSnapshot> {
  return inTemporaryDirectory(options.workDir, async (directory) => {
    const file = path.join(directory, 'base.db');
    return withBase(file, options, (_base, target) =>
      target ? openAt(file, target, options) : openSnapshot(file, options),
    );
  });
}

/** Writes a checked snapshot of the moment, for a restore to stage. `version` is the etcd that will run it. */
export function snapshotOfMoment(
  options: MomentOptions & { file: string; version: string },
): Promise<SnapshotFacts> {
  return inTemporaryDirectory(path.dirname(options.file), async (directory) => {
    const file = path.join(directory, 'moment.db');
    const snapshot = await withBase(file, options, async (base, target) =>
      target ? advanceSnapshot(file, target, options) : base,
    );
    await rename(file, options.file);
    return snapshot;
  });
}

/** Replaces a snapshot file by one at exactly the target, which is later. After a failure the file is as it was. */
export async function advanceSnapshot(
  file: string,
  target: ReplayTarget,
  options: OpenOptions & ReplayOptions & { version: string },
): Promise<SnapshotFacts> {
  const { signal } = options;
  refuseCorruptAlarm(await inspectSnapshot(file));
  const opened = await openAt(file, target, options);
  try {
    await shrinkToFit(opened, options.tuning, signal);
    return await inTemporaryDirectory(path.dirname(file), async (directory) => {
      const replayed = path.join(directory, 'replayed.db');
      await writeSnapshotFile(opened.client.snapshot({ signal }), replayed, {
        what: 'the replayed snapshot',
        signal,
      });
      const snapshot = await inspectSnapshot(replayed);
      if (snapshot.revision !== target.revision) {
        throw new ManagerError(
          'failed',
          `the replay ended at revision ${snapshot.revision}, not ${target.revision}`,
        );
      }
      await rename(replayed, file);
      return snapshot;
    });
  } finally {
    await opened.close();
  }
}

async function openAt(
  file: string,
  target: ReplayTarget,
  options: OpenOptions & ReplayOptions,
): Promise<OpenSnapshot> {
  for (let attempt = 1; ; attempt++) {
    const opened = await openSnapshot(file, {
      ...options,
      variables: { ...REPLAY_VARIABLES, ...options.variables },
    });
    try {
      await replayOnto(opened, target, options);
      return { ...opened, revision: target.revision };
    } catch (error) {
      await opened.close();
      // A host that stalls for longer than a lease's TTL lets it expire in the copy.
      if (!hasCode(error, 'conflict') || attempt === ATTEMPTS) throw error;
    }
  }
}

/** The source compacted as it went and the replay did not, so its history alone could pass the quota. */
async function shrinkToFit(
  { client, revision }: OpenSnapshot,
  tuning: EtcdTuning,
  signal?: AbortSignal,
): Promise<void> {
  if ((await client.status({ signal })).dbSizeBytes < quotaBytesOf(tuning) / 2) return;
  await client.compact(revision, { signal });
  await client.defragment({ signal });
}

/** Fetches the first of the plan's backups that is sound and not too late, and gives `use` what is left to replay. */
async function withBase<T>(
  file: string,
  options: MomentOptions,
  use: (base: SnapshotFacts, target: ReplayTarget | undefined) => Promise<T>,
): Promise<T> {
  const { plan } = options;
  let held = 0n;
  let damage: Error | undefined;
  for (const name of [plan.base, ...plan.fallbacks]) {
    try {
      const { snapshot } = await fetchBackup({ ...options, name, file, signers: signersOf(plan) });
      held = snapshot.revision;
      if (plan.exact && held > plan.revision) continue;
      return await blamingBackup({ ...options, name, file }, () =>
        use(snapshot, targetBeyond(snapshot, plan)),
      );
    } catch (error) {
      if (!(error instanceof DamagedBackup)) throw error;
      damage ??= error;
    }
  }
  if (damage) throw damage;
  throw refused(
    `revision ${plan.revision} was written while the oldest usable backup began`,
    `the nearest that can be restored is revision ${held}`,
  );
}

function targetBeyond(base: SnapshotFacts, plan: MomentPlan): ReplayTarget | undefined {
  const { lineage, revision } = plan;
  return lineage && revision > base.revision ? { lineage, revision, signers: signersOf(plan) } : undefined;
}
