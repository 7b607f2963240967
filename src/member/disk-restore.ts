import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import path from 'node:path';
import type { Archive } from '../archive/archive.js';
import { describeBackup } from '../archive/catalog.js';
import { proveDataDir, snapshotOfDatabase, snapshotOfDataDir } from '../snapshot/data-dir-snapshot.js';
import { fetchBackup } from '../archive/fetch.js';
import { inspectSnapshot, lastAppliedOf, type SnapshotFacts } from '../snapshot/inspect-snapshot.js';
import { catchUpFromStore } from '../journal/catch-up.js';
import { storedEpochs } from '../journal/reach.js';
import { snapshotOfMoment, type MomentOptions } from '../journal/replay.js';
import type { OpenOptions } from '../snapshot/open-snapshot.js';
import { hashDataDir, stageDataDir } from '../snapshot/stage.js';
import { storeBackup } from '../archive/store-backup.js';
import { blamingBackup } from '../archive/verdicts.js';
import { endOfLog } from '../snapshot/wal-tail.js';
import { inTemporaryDirectory } from '../snapshot/work-space.js';
import type { Lineage } from '../cluster/lineage.js';
import type { MomentPlan } from '../cluster/moment-plan.js';
import {
  isCommitted,
  restoredRevision,
  type LogEnd,
  type Prepared,
  type RestoreOperation,
  type Staged,
} from '../cluster/operations/restore/state.js';
import { maxRevision } from '../cluster/revision.js';
import { minorOf, type ClusterSpec } from '../cluster/spec.js';
import { entriesOf } from '../runtime/durable-file.js';
import { ManagerError } from '../runtime/errors.js';
import { hasUsableLog } from './damage.js';
import type { RestoreWork } from './data-work.js';
import type { JobControls } from './jobs.js';
import type { Layout } from './layout.js';
import type { Trash } from './trash.js';

export interface DiskRestoreOptions extends Pick<OpenOptions, 'binaries' | 'tuning'> {
  name: string;
  layout: Layout;
  trash: Trash;
  store: Archive;
  saveLegacySnapshot: (file: string, controls: JobControls) => Promise<SnapshotFacts>;
  /** For the description of a backup that a restore makes. */
  spec: () => ClusterSpec | undefined;
}

/** A restore's work with real files, etcd and etcdutl. */
export class DiskRestore implements RestoreWork {
  constructor(private readonly options: DiskRestoreOptions) {}

  async readLog(operation: RestoreOperation): Promise<LogEnd> {
    const dataDir = await this.#sourceDir(operation);
    if (!(await this.#takesDatabase(operation, dataDir))) return endOfLog(path.join(dataDir, 'member/wal'));
    const { index, term } = await lastAppliedOf(path.join(dataDir, 'member/snap/db'));
    return { term: 0n, index, appliedTerm: term };
  }

  async prepare(operation: RestoreOperation, lineage: Lineage, controls: JobControls): Promise<Prepared> {
    const { source } = operation;
    const isReady = source.kind === 'stored' && (await this.#isPlainBackup(source.plan, controls));
    const made = isReady
      ? { backup: source.plan.base, revision: 0n }
      : await this.#storeSource(operation, lineage, controls);
    return { ...made, ...(await storedEpochs(this.options.store, { signal: controls.signal })) };
  }

  async stage(operation: RestoreOperation, { signal, progress }: JobControls): Promise<Staged> {
    const { name, layout, store, binaries, tuning } = this.options;
    const { token, members, prepared, floorRevision = 0n, etcdVersion: version } = operation;
    const targetDir = layout.stagedDir(token);
    const backup = { store, name: prepared?.backup ?? '', signal };
    if ((await entriesOf(targetDir)).length === 0) {
      await inTemporaryDirectory(layout.workDir, async (directory) => {
        const file = path.join(directory, 'snapshot.db');
        const fetch = { ...backup, ...expectationsOf(operation), file, tuning, onProgress: progress };
        const { revision } = (await fetchBackup(fetch)).snapshot;
        const isLegacy = operation.source.kind === 'legacy';
        const targetRevision = isLegacy ? undefined : restoredRevision(maxRevision(revision, floorRevision));
        const peers = members.map((member) => ({ name: member.name, peerUrls: member.urls.peer }));
        await blamingBackup(fetch, () =>
          stageDataDir({
            binaries,
            snapshotFile: file,
            targetDir,
            version,
            name,
            peers,
            token,
            targetRevision,
            isVerified: true,
            // Only an import's own freeze gets this far.
            allowCorruptAlarm: isLegacy,
            signal,
          }),
        );
      });
    }
    return blamingBackup({ ...backup, file: path.join(targetDir, 'member/snap/db') }, async () => {
      const hashing = hashDataDir(targetDir, { binaries, signal });
      // After the commit this only checks again what has been proven.
      const proving =
        isCommitted(operation) ||
        proveDataDir({ binaries, tuning, version, signal, dataDir: targetDir, workDir: layout.workDir });
      await Promise.allSettled([hashing, proving]);
      await proving;
      return hashing;
    });
  }

  async tidy(stagedToken: string | undefined, neededToken?: string): Promise<void> {
    const { layout } = this.options;
    for (const entry of await entriesOf(layout.stagedRoot)) {
      // A running job's temporary directory is here too.
      if (entry === stagedToken || (stagedToken !== undefined && entry.startsWith('.'))) continue;
      await rm(path.join(layout.stagedRoot, entry), { recursive: true, force: true });
    }
    if (stagedToken === undefined) await this.options.trash.cap(neededToken);
  }

  async #isPlainBackup(
    { base, lineage, revision, exact }: MomentPlan,
    { signal }: JobControls,
  ): Promise<boolean> {
    const { sidecar } = await describeBackup(this.options.store, base, { signal });
    return !exact && (!lineage || revision <= (sidecar?.revision ?? 0n));
  }

  #storeSource(
    operation: RestoreOperation,
    lineage: Lineage,
    controls: JobControls,
  ): Promise<Pick<Prepared, 'backup' | 'sha256' | 'revision'>> {
    const { store, layout, spec } = this.options;
    const { signal, progress } = controls;
    return inTemporaryDirectory(layout.workDir, async (directory) => {
      const file = path.join(directory, 'snapshot.db');
      const { revision, clusterVersion, auth } = await this.#snapshot(file, operation, lineage, controls);
      progress({ message: 'storing the snapshot' });
      const body = createReadStream(file, { highWaterMark: 1 << 20 }) as AsyncIterable<Buffer>;
      const known = {
        reason: { kind: 'restored' },
        etcdVersion: clusterVersion ?? operation.etcdVersion,
        revision,
      } as const;
      const options = { store, spec: spec(), signal, onProgress: progress };
      const snapshot = { what: 'the snapshot', body, auth: () => auth };
      const { name, sidecar } = await storeBackup(snapshot, known, options);
      return { backup: name, sha256: sidecar.sha256, revision };
    });
  }

  async #snapshot(
    file: string,
    operation: RestoreOperation,
    lineage: Lineage,
    { signal, progress }: JobControls,
  ): Promise<SnapshotFacts> {
    const { source, purpose, etcdVersion } = operation;
    const onReplay: MomentOptions['onReplay'] = ({ doneRevisions, totalRevisions }) =>
      progress({ message: `replaying the journal: ${doneRevisions} of ${totalRevisions} revisions` });
    const { store, binaries, tuning, layout } = this.options;
    const options = {
      store,
      binaries,
      tuning,
      workDir: layout.workDir,
      file,
      signal,
      onProgress: progress,
      onReplay,
      version: etcdVersion,
    };
    if (source.kind === 'legacy') {
      progress({ message: "saving the source's snapshot" });
      return this.options.saveLegacySnapshot(file, { signal, progress });
    }
    if (source.kind === 'stored') {
      progress({ message: `fetching backup ${source.plan.base}` });
      return snapshotOfMoment({ ...options, plan: source.plan });
    }
    progress({ message: 'making a snapshot of its data' });
    const dataDir = await this.#sourceDir(operation);
    const own = (await this.#takesDatabase(operation, dataDir))
      ? await snapshotOfDatabase({ ...options, dataDir })
      : await snapshotOfDataDir({ ...options, dataDir, version: await this.#writerOf(dataDir, etcdVersion) });
    return purpose === 'recover' ? catchUpFromStore(own, lineage, options) : own;
  }

  /** A recover's plan names those who go without their log. Data is often set aside for the want of one. */
  async #takesDatabase({ source, etcdVersion }: RestoreOperation, dataDir: string): Promise<boolean> {
    if (source.kind === 'members') return source.byDatabase?.includes(this.options.name) ?? false;
    return !(await hasUsableLog(dataDir, etcdVersion));
  }

  async #sourceDir({ source, oldToken }: RestoreOperation): Promise<string> {
    const { name, layout, trash } = this.options;
    const own = layout.dataDir(oldToken);
    const hasLostLog =
      source.kind === 'members' && source.byDatabase?.includes(name) && (await entriesOf(own)).length === 0;
    if (source.kind !== 'set-aside' && !hasLostLog) return own;
    const wanted = source.kind === 'set-aside' ? source.token : oldToken;
    const found = (await trash.list()).find(({ token }) => token === wanted);
    if (found) return found.directory;
    throw new ManagerError('not-found', `${layout.trashRoot} no longer holds ${wanted}`);
  }

  /** etcd starts only on the log of its own minor version, or of the one before. */
  async #writerOf(dataDir: string, fallback: string): Promise<string> {
    const { clusterVersion = fallback } = await inspectSnapshot(path.join(dataDir, 'member/snap/db'));
    const versions = await this.options.binaries.versions();
    const ofMinor = (minor: number): string | undefined =>
      versions.findLast((each) => minorOf(each) === minor);
    return ofMinor(minorOf(clusterVersion)) ?? ofMinor(minorOf(clusterVersion) + 1) ?? clusterVersion;
  }
}

/** What shows that the backup which a member stages is still the one that was chosen, or made. */
function expectationsOf({ source, prepared }: RestoreOperation): Pick<MomentPlan, 'sha256' | 'signers'> {
  if (source.kind !== 'stored' || source.plan.base !== prepared?.backup) return { sha256: prepared?.sha256 };
  return { sha256: source.plan.sha256, signers: source.plan.signers };
}
