import { createHash } from 'node:crypto';
import { constants } from 'node:fs';
import { copyFile, mkdir, readdir, stat } from 'node:fs/promises';
import path from 'node:path';
import { maxRevision } from '../cluster/revision.js';
import type { EtcdClient } from '../etcd/client.js';
import { isEtcdRunningOn } from '../etcd/processes.js';
import { startScratchEtcd, type ScratchOptions } from '../etcd/scratch.js';
import { ignoring, ManagerError, refused } from '../runtime/errors.js';
import { lastCommitOf } from './bolt-file.js';
import { checkEveryPage } from './snapshot-changes.js';
import { inspectSnapshot, type SnapshotFacts } from './inspect-snapshot.js';
import type { JobOptions } from './snapshot-check.js';
import { writeSnapshotFile } from './snapshot-file.js';
import { commitWholeLog, uncommittedEntries } from './wal-tail.js';
import { ETCD_OVERHEAD_BYTES, inTemporaryDirectory, requireFreeSpace } from './work-space.js';

const DATABASE = 'member/snap/db';

export interface DataDirSnapshotOptions extends JobOptions, Pick<ScratchOptions, 'binaries' | 'tuning'> {
  /** The etcd that last ran on the directory. */
  version: string;
  /** A stopped member's. It is only read. */
  dataDir: string;
  /** The snapshot to write. The copy is made beside it. */
  file: string;
}

/**
 * A snapshot of everything in a stopped member's log, whose tail its database may lack.
 * The revisions up to `committedRevision` are known to have been committed.
 */
export async function snapshotOfDataDir(
  options: DataDirSnapshotOptions,
): Promise<SnapshotFacts & { committedRevision: bigint }> {
  const { dataDir, file, onProgress, signal } = options;
  const what = `the snapshot of ${dataDir}`;
  // Leases start afresh when etcd does, and a snapshot is fixed as it begins: so it begins at once.
  await withCopy({ ...options, workDir: path.dirname(file), what }, (client) =>
    writeSnapshotFile(client.snapshot({ signal }), file, { what, onProgress, signal }),
  );
  const facts = await inspectSnapshot(file);
  // etcd applies only what is committed, and an entry makes at most one revision.
  const applied = await inspectSnapshot(path.join(dataDir, DATABASE)).catch(ignoring('damaged'));
  const logged = facts.revision - (await uncommittedEntries(path.join(dataDir, 'member/wal')));
  return { ...facts, committedRevision: maxRevision(applied?.revision ?? 0n, logged) };
}

/** A snapshot of a stopped member's database alone, for one whose log is of no use. */
export async function snapshotOfDatabase(
  options: Pick<DataDirSnapshotOptions, 'dataDir' | 'file' | 'onProgress' | 'signal'>,
): Promise<SnapshotFacts & { committedRevision: bigint }> {
  const { dataDir, file, onProgress, signal } = options;
  const database = path.join(dataDir, DATABASE);
  await checkEveryPage(database, signal);
  async function* withTrailer(): AsyncGenerator<Buffer> {
    const hash = createHash('sha256');
    for await (const chunk of lastCommitOf(database)) {
      hash.update(chunk);
      yield chunk;
    }
    yield hash.digest();
  }
  await writeSnapshotFile(withTrailer(), file, { what: `the snapshot of ${database}`, onProgress, signal });
  const facts = await inspectSnapshot(file);
  return { ...facts, committedRevision: facts.revision };
}

type CopyOptions = Pick<DataDirSnapshotOptions, 'binaries' | 'version' | 'tuning' | 'dataDir' | 'signal'> & {
  workDir: string;
};

/** Safety rule 7: staged data has started and served a read, on the binary that will run it, before anything stops. */
export async function proveDataDir(options: CopyOptions): Promise<void> {
  const { dataDir, version, signal } = options;
  const { revision } = await inspectSnapshot(path.join(dataDir, DATABASE));
  const served = await withCopy({ ...options, what: 'a trial of the staged data' }, (client) =>
    client.linearizableRevision({ signal }),
  );
  if (served < revision)
    throw new ManagerError(
      'failed',
      `etcd ${version} started the staged data at revision ${served}, not ${revision}`,
    );
}

/** Runs a lone, private etcd on a copy of a member's files. */
async function withCopy<T>(
  options: CopyOptions & { what: string },
  use: (client: EtcdClient) => Promise<T>,
): Promise<T> {
  const { binaries, version, tuning, dataDir, workDir, what, signal } = options;
  const files = await memberFiles(dataDir);
  const sizeOf = async (name: string): Promise<number> => (await stat(path.join(dataDir, name))).size;
  const sizes = await Promise.all([DATABASE, ...files].map(sizeOf));
  return inTemporaryDirectory(workDir, async (directory) => {
    await requireFreeSpace(
      directory,
      sizes.reduce((sum, size) => sum + size, ETCD_OVERHEAD_BYTES),
      what,
    );
    const copy = path.join(directory, 'data');
    for (const name of files) {
      signal?.throwIfAborted();
      await mkdir(path.dirname(path.join(copy, name)), { recursive: true, mode: 0o700 });
      await copyFile(path.join(dataDir, name), path.join(copy, name), constants.COPYFILE_FICLONE);
    }
    await commitWholeLog(path.join(copy, 'member/wal'));
    const etcd = await startScratchEtcd({
      binaries,
      version,
      tuning,
      dataDir: copy,
      forceNewCluster: true,
      signal,
    });
    return use(etcd.client).finally(() => etcd.stop());
  });
}

async function memberFiles(dataDir: string): Promise<string[]> {
  if (await isEtcdRunningOn(dataDir)) {
    throw refused(`etcd is running on ${dataDir}, so a copy would be torn`, 'stop that member first');
  }
  const names = (await readdir(dataDir, { recursive: true }).catch(ignoring('ENOENT'))) ?? [];
  const files = names.filter((name) => /^member\/(snap\/(db|.*\.snap(\.db)?)|wal\/.*\.wal)$/.test(name));
  // Without its log, etcd would start as a new and empty cluster.
  if (!files.includes(DATABASE) || !files.some((name) => name.endsWith('.wal'))) {
    throw new ManagerError('not-found', `${dataDir} does not hold a member's database and log`);
  }
  return files;
}
