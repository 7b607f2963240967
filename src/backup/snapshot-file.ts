import { createWriteStream } from 'node:fs';
import { rename } from 'node:fs/promises';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { SnapshotCheck } from './snapshot-check.js';
import type { SnapshotCheckOptions } from './snapshot-check.js';
import { inTemporaryDirectory, requireFreeSpace } from './work-space.js';

export interface SnapshotFileOptions extends SnapshotCheckOptions {
  /** The free space that must be there, given the snapshot's size. Default: room for the file alone. */
  neededBytes?: (sizeBytes: number) => number;
  signal?: AbortSignal | undefined;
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

/** The file appears, readable by its owner alone, only if the stream ends well. */
export function writeWhole(source: AsyncIterable<Buffer>, file: string, signal?: AbortSignal): Promise<void> {
  return inTemporaryDirectory(path.dirname(file), async (directory) => {
    const partial = path.join(directory, 'partial');
    await pipeline(source, createWriteStream(partial, { mode: 0o600, highWaterMark: 4 << 20 }), { signal });
    await rename(partial, file);
  });
}
