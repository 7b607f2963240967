import { rm, stat } from 'node:fs/promises';
import path from 'node:path';
import { entriesOf } from '../runtime/durable-file.js';
import { hasCode } from '../runtime/errors.js';
import type { Layout } from './layout.js';

const MOST_KEPT = 3;

export interface SetAsideData {
  directory: string;
  token: string;
  /** When its etcd last wrote. */
  atMs: number;
  sizeBytes: number;
}

/** The members' data in the volume's trash, newest first. Anything else there is an operator's, and is left out. */
export async function listSetAside({ trashRoot }: Layout): Promise<SetAsideData[]> {
  const found: SetAsideData[] = [];
  for (const name of await entriesOf(trashRoot)) {
    const token = /^([\w-]{1,64})(\.\d+)?$/.exec(name)?.[1];
    const directory = path.join(trashRoot, name);
    try {
      const { mtimeMs, size } = await stat(path.join(directory, 'member/snap/db'));
      if (token) found.push({ directory, token, atMs: Math.floor(mtimeMs), sizeBytes: size });
    } catch (error) {
      if (!hasCode(error, 'ENOENT', 'ENOTDIR')) throw error;
    }
  }
  return found.sort((a, b) => b.atMs - a.atMs);
}

/**
 * Older copies of one epoch go first, so that joins that keep failing cannot push out what a restore kept. The data
 * that an import's abort would bring back stays, however often the source is loaded again.
 */
export async function capSetAside(layout: Layout, neededToken?: string): Promise<void> {
  const all = await listSetAside(layout);
  const isRepeat = (data: SetAsideData): number =>
    Number(all.find(({ token }) => token === data.token) !== data);
  const rank = (data: SetAsideData): number => isRepeat(data) || -Number(data.token === neededToken);
  for (const { directory } of all.toSorted((a, b) => rank(a) - rank(b)).slice(MOST_KEPT)) {
    await rm(directory, { recursive: true, force: true });
  }
}
