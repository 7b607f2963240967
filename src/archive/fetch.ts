import { createHash } from 'node:crypto';
import type { EtcdTuning } from '../etcd/launch.js';
import { hasCode, ManagerError, messageOf } from '../runtime/errors.js';
import type { Archive } from './archive.js';
import { describeBackup } from './catalog.js';
import type { Backup } from './catalog.js';
import { gunzip } from '../snapshot/gzip.js';
import { inspectSnapshot } from '../snapshot/inspect-snapshot.js';
import type { SnapshotFacts } from '../snapshot/inspect-snapshot.js';
import { backupKey } from './names.js';
import type { Progress } from '../snapshot/snapshot-check.js';
import { writeSnapshotFile } from '../snapshot/snapshot-file.js';
import { checkSnapshotSize } from '../snapshot/snapshot-limit.js';
import { untilStalled } from '../runtime/stall.js';
import { condemn } from './verdicts.js';
import { ETCD_OVERHEAD_BYTES } from '../snapshot/work-space.js';

interface ReadOptions {
  store: Archive;
  name: string;
  /** What the stored data must hash to, where an admin has signed for exactly that. */
  sha256?: string | undefined;
  stallMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface FetchOptions extends ReadOptions {
  file: string;
  /** Counts the snapshot's bytes, after unpacking. */
  onProgress?: ((progress: Progress) => void) | undefined;
  /** Gives the quota. */
  tuning: EtcdTuning;
}

/** The first step of a restore: a backup becomes a checked local snapshot. `damaged` means that the backup is. */
export async function fetchBackup(
  options: FetchOptions,
): Promise<{ backup: Backup; snapshot: SnapshotFacts }> {
  const { file, tuning, onProgress, signal } = options;
  return readBackup(options, async (backup, body, what) => {
    await writeSnapshotFile(body, file, {
      what,
      admit(sizeBytes) {
        if (backup.sidecar && backup.sidecar.snapshotBytes !== sizeBytes) {
          throw new ManagerError('damaged', `${what} is damaged: its size is not the recorded one`);
        }
        checkSnapshotSize(what, sizeBytes, tuning);
      },
      // The file, and the data directory that is made of it.
      neededBytes: (sizeBytes) => 2 * sizeBytes + ETCD_OVERHEAD_BYTES,
      onProgress,
      signal,
    });
    return { backup, snapshot: await inspectSnapshot(file) };
  });
}

/** Gives `use` the unpacked snapshot. A backup that is damaged is marked so, and the error names the newest good one. */
export async function readBackup<T>(
  options: ReadOptions,
  use: (backup: Backup, snapshot: AsyncIterable<Buffer>, what: string) => Promise<T>,
): Promise<T> {
  const { store, name, stallMs, signal } = options;
  const backup = await describeBackup(store, name, { signal });
  const what = `backup ${name}`;
  async function* download(signal: AbortSignal): AsyncGenerator<Buffer> {
    const { sizeBytes, body } = await store.download(backupKey(name, 'data'), { signal });
    const hash = createHash('sha256');
    let doneBytes = 0;
    for await (const chunk of body) {
      hash.update(chunk);
      doneBytes += chunk.length;
      yield chunk;
    }
    // A cut connection must not read as a damaged backup.
    if (doneBytes < sizeBytes) throw new ManagerError('unavailable', `the download of ${what} was cut short`);
    const sha256 = hash.digest('hex');
    if (sha256 !== (options.sha256 ?? sha256)) {
      throw new ManagerError('refused', `${what} is not the data that the restore was signed for`, {
        hint: 'find out who changed it in the store',
      });
    }
    if (backup.sidecar && backup.sidecar.sha256 !== sha256) {
      throw new ManagerError('damaged', `${what} is damaged: its checksum does not match`);
    }
  }
  try {
    if (!backup.sizeBytes) throw new ManagerError('damaged', `${what} is damaged: its data is missing`);
    const packed = untilStalled(download, { what: `the download of ${what}`, stallMs, signal });
    return await use(backup, gunzip(packed, what), what);
  } catch (cause) {
    if (!hasCode(cause, 'damaged')) throw cause;
    throw await condemn(options, messageOf(cause), cause);
  }
}
