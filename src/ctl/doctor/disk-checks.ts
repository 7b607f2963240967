import { open, rm, statfs } from 'node:fs/promises';
import path from 'node:path';
import prettyBytes from 'pretty-bytes';
import { ManagerError } from '../../runtime/errors.js';
import type { CheckResult } from './findings.js';

/** etcd makes each file of its log this large at once, and keeps the next one ready. */
const LOG_FILE_BYTES = 64_000_000;
/** A restore holds the old data, the download and the new data. */
const RESTORE_COPIES = 3;
/** etcd's own guide: the 99th percentile of a log sync should be below this. */
const SLOW_SYNC_MS = 10;
const SYNCS = 200;
const SYNC_LIMIT_MS = 2000;
const ENTRY = Buffer.alloc(2300);

export async function checkFreeSpace(directory: string, dbSizeBytes: number): Promise<CheckResult> {
  const { bavail, blocks, bsize } = await statfs(directory);
  const freeBytes = bavail * bsize;
  const detail = `${prettyBytes(freeBytes)} of ${prettyBytes(blocks * bsize)} is free`;
  if (freeBytes < LOG_FILE_BYTES) throw new ManagerError('failed', `${detail}, too little for etcd's log`);
  const wantedBytes = RESTORE_COPIES * dbSizeBytes + 2 * LOG_FILE_BYTES;
  if (freeBytes >= wantedBytes) return { detail };
  return { detail: `${detail}, and a restore needs ${prettyBytes(wantedBytes)}`, fix: 'enlarge the volume' };
}

/** Appends and syncs small entries as etcd's log does, in a file that is unlinked at once. */
export async function checkSyncLatency(directory: string): Promise<CheckResult> {
  const file = path.join(directory, `.doctor-${process.pid}`);
  await using handle = await open(file, 'wx', 0o600);
  const timesMs: number[] = [];
  await rm(file);
  const endMs = performance.now() + SYNC_LIMIT_MS;
  while (timesMs.length < SYNCS && performance.now() < endMs) {
    await handle.write(ENTRY);
    const startMs = performance.now();
    await handle.datasync();
    timesMs.push(performance.now() - startMs);
  }
  return judgeSyncs(timesMs);
}

export function judgeSyncs(timesMs: number[]): CheckResult {
  const slowMs = timesMs.toSorted((a, b) => a - b)[Math.ceil(timesMs.length * 0.99) - 1] ?? 0;
  const detail = `99% of ${timesMs.length} syncs took at most ${slowMs.toFixed(1)} ms`;
  if (slowMs <= SLOW_SYNC_MS) return { detail };
  return {
    detail,
    fix: `etcd wants ${SLOW_SYNC_MS} ms or less: give it a faster disk, such as gp3 or io2, to itself`,
  };
}
