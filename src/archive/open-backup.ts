import path from 'node:path';
import { openSnapshot, type OpenOptions, type OpenSnapshot } from '../snapshot/open-snapshot.js';
import { inTemporaryDirectory } from '../snapshot/work-space.js';
import type { Backup } from './catalog.js';
import { fetchBackup, type FetchOptions } from './fetch.js';
import { blamingBackup } from './verdicts.js';

export type OpenBackupOptions = OpenOptions & Pick<FetchOptions, 'store' | 'name' | 'stallMs' | 'onProgress'>;

/** Fetches a backup and opens it. */
export function openBackup(options: OpenBackupOptions): Promise<OpenSnapshot & { backup: Backup }> {
  return inTemporaryDirectory(options.workDir, async (directory) => {
    const file = path.join(directory, 'snapshot.db');
    const { backup } = await fetchBackup({ ...options, file });
    const opened = await blamingBackup({ ...options, file }, () => openSnapshot(file, options));
    return { ...opened, backup };
  });
}
