import { constants } from 'node:fs';
import { copyFile, mkdir, readdir, stat } from 'node:fs/promises';
import path from 'node:path';
import type { Binaries } from '../etcd/binaries.js';
import type { EtcdTuning } from '../etcd/launch.js';
import { findEtcds, sameDirectory } from '../etcd/processes.js';
import { startScratchEtcd } from '../etcd/scratch.js';
import { hasCode, ManagerError } from '../runtime/errors.js';
import { inspectSnapshot } from './inspect-snapshot.js';
import type { SnapshotFacts } from './inspect-snapshot.js';
import type { Progress } from './snapshot-check.js';
import { writeSnapshotFile } from './snapshot-file.js';
import { commitWholeLog } from './wal-tail.js';
import { ETCD_OVERHEAD_BYTES, inTemporaryDirectory, requireFreeSpace } from './work-space.js';

const DATABASE = 'member/snap/db';

export interface DataDirSnapshotOptions {
  binaries: Binaries;
  /** The etcd that last ran on the directory. */
  version: string;
  tuning: EtcdTuning;
  /** A stopped member's. It is only read. */
  dataDir: string;
  /** The snapshot to write. The copy is made beside it. */
  file: string;
  onProgress?: ((progress: Progress) => void) | undefined;
  signal?: AbortSignal | undefined;
}

/** A snapshot of everything in a stopped member's log, whose tail its database may lack. */
export async function snapshotOfDataDir(options: DataDirSnapshotOptions): Promise<SnapshotFacts> {
  const { binaries, version, tuning, dataDir, file, onProgress, signal } = options;
  const what = `the snapshot of ${dataDir}`;
  const files = await memberFiles(dataDir);
  const sizeOf = async (name: string): Promise<number> => (await stat(path.join(dataDir, name))).size;
  const sizes = await Promise.all([DATABASE, ...files].map(sizeOf));
  await inTemporaryDirectory(path.dirname(file), async (directory) => {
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
    try {
      // Leases start afresh when etcd does, and a snapshot is fixed as it begins: so it begins at once.
      await writeSnapshotFile(etcd.client.snapshot({ signal }), file, { what, onProgress, signal });
    } finally {
      await etcd.stop();
    }
  });
  return inspectSnapshot(file);
}

async function memberFiles(dataDir: string): Promise<string[]> {
  for (const etcd of await findEtcds()) {
    if (await sameDirectory(etcd.dataDir, dataDir)) {
      throw new ManagerError('refused', `etcd is running on ${dataDir}, so a copy would be torn`, {
        hint: 'stop that member first',
      });
    }
  }
  const names = await readdir(dataDir, { recursive: true }).catch((error: unknown) => {
    if (hasCode(error, 'ENOENT')) return [];
    throw error;
  });
  const files = names.filter((name) => /^member\/(snap\/(db|.*\.snap(\.db)?)|wal\/.*\.wal)$/.test(name));
  // Without its log, etcd would start as a new and empty cluster.
  if (!files.includes(DATABASE) || !files.some((name) => name.endsWith('.wal'))) {
    throw new ManagerError('not-found', `${dataDir} does not hold a member's database and log`);
  }
  return files;
}
