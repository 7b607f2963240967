import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import path from 'node:path';
import { inTempDir } from '../command.js';

/** Fills a folder unless it exists. It appears whole or not at all, so an interrupted run leaves no half. */
export async function fillOnce(folder: string, fill: (staging: string) => Promise<unknown>): Promise<void> {
  if (existsSync(folder)) return;
  await mkdir(path.dirname(folder), { recursive: true });
  await inTempDir(async (work) => {
    const staging = path.join(work, 'staging');
    await mkdir(staging);
    await fill(staging);
    await rename(staging, folder).catch((error: unknown) => {
      // Another run got there first.
      if (!existsSync(folder)) throw error;
    });
  }, path.dirname(folder));
}
