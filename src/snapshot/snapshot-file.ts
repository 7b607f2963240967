import { createWriteStream } from 'node:fs';
import { lstat, rename, stat } from 'node:fs/promises';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { syncDirectory } from '../runtime/durable-file.js';
import { ManagerError, refused } from '../runtime/errors.js';
import { parallelGzip } from './gzip.js';
import { SnapshotCheck, type JobOptions, type SnapshotCheckOptions } from './snapshot-check.js';
import { inTemporaryDirectory, requireFreeSpace } from './work-space.js';

export interface SnapshotFileOptions extends SnapshotCheckOptions, JobOptions {
  /** The free space that must be there, given the snapshot's size. Default: room for the file alone. */
  neededBytes?: (sizeBytes: number) => number;
}

/** Checks a snapshot stream into a file, which appears only if the whole is sound. */
export async function writeSnapshotFile(
  source: AsyncIterable<Buffer>,
  file: string,
  options: SnapshotFileOptions,
): Promise<void> {
  const { what, admit, onProgress, neededBytes = (sizeBytes) => sizeBytes, signal } = options;
  const check = new SnapshotCheck({
    what,
    onProgress,
    async admit(sizeBytes) {
      await admit?.(sizeBytes);
      await requireFreeSpace(path.dirname(file), neededBytes(sizeBytes), what);
    },
  });
  await writeWhole(check.pass(source), file, signal);
}

/** Writes a new file for an operator to keep, gzipped if its name ends in `.gz`. */
export async function saveSnapshot(
  source: AsyncIterable<Buffer>,
  file: string,
  options: SnapshotFileOptions,
): Promise<void> {
  const directory = path.dirname(file);
  if (await lstat(file).catch(() => undefined)) {
    throw refused(`${file} exists already`, 'name a new file, or remove that one');
  }
  if (!(await stat(directory).catch(() => undefined))?.isDirectory()) {
    throw new ManagerError('not-found', `there is no directory ${directory}`, { hint: 'create it first' });
  }
  if (/\.gz$/i.test(file))
    await writeWhole(parallelGzip(new SnapshotCheck(options).pass(source)), file, options.signal);
  else await writeSnapshotFile(source, file, options);
  for (const written of [file, directory]) await syncDirectory(written);
}

/** The file appears, readable by its owner alone, only if the stream ends well. */
function writeWhole(source: AsyncIterable<Buffer>, file: string, signal?: AbortSignal): Promise<void> {
  return inTemporaryDirectory(path.dirname(file), async (directory) => {
    const partial = path.join(directory, 'partial');
    await pipeline(source, createWriteStream(partial, { mode: 0o600, highWaterMark: 4 << 20 }), { signal });
    await rename(partial, file);
  });
}
