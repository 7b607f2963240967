import { rm, statfs, truncate } from 'node:fs/promises';
import path from 'node:path';
import { ETCD_OVERHEAD_BYTES, sweepTemporaryDirectories } from '../snapshot/work-space.js';
import type { Layout } from './layout.js';

/**
 * Gives an etcd that fails on a full volume the room of our own files, the least useful first. Data that was set aside
 * may be the only copy of something, and is never touched.
 */
export async function makeRoom({ baseDir, ownDir, workDir }: Layout): Promise<void> {
  const log = path.join(ownDir, 'etcd.log');
  const steps = [() => sweepTemporaryDirectories(workDir), () => rm(`${log}.1`), () => truncate(log)];
  for (const step of steps) {
    const { bavail, bsize } = await statfs(baseDir);
    if (bavail * bsize >= ETCD_OVERHEAD_BYTES) return;
    await step().catch(() => {});
  }
}
