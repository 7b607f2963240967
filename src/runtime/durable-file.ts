import { mkdir, open, readdir, rename } from 'node:fs/promises';
import path from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { ignoring, ManagerError } from './errors.js';

const LARGEST_FILE_BYTES = 16 * 1024 ** 2;

/** Replaces a file so that a crash or a power cut leaves the old content or the new, never a mix. */
export async function writeDurably(file: string, content: string | Buffer, mode = 0o600): Promise<void> {
  await writeFileAtomic(file, content, { mode }).catch((error: NodeJS.ErrnoException) => {
    // Node names no file where a call on an open one fails, as on a full disk.
    if (!error.path) error.message += ` '${file}'`;
    throw error;
  });
  await syncDirectory(path.dirname(file));
}

/** Moves a file or directory, making the target's parent if need be. */
export async function moveDurably(from: string, to: string): Promise<void> {
  await mkdir(path.dirname(to), { recursive: true, mode: 0o700 });
  await rename(from, to);
  await Promise.all([syncDirectory(path.dirname(from)), syncDirectory(path.dirname(to))]);
}

/** A new or renamed entry is on disk only once its directory is. */
export async function syncDirectory(directory: string): Promise<void> {
  await using handle = await open(directory, 'r');
  await handle.sync();
}

/** A small file. Undefined only if there is none. Any other failure is not an answer, and throws. */
export async function readIfPresent(file: string): Promise<Buffer | undefined> {
  await using handle = await open(file, 'r').catch(ignoring('ENOENT'));
  if (!handle) return undefined;
  if ((await handle.stat()).size <= LARGEST_FILE_BYTES) return await handle.readFile();
  throw new ManagerError('damaged', `${file} is larger than 16 MiB`, {
    hint: 'find out what wrote it, then replace it',
  });
}

/** Empty only if there is no such directory. */
export async function entriesOf(directory: string): Promise<string[]> {
  return (await readdir(directory).catch(ignoring('ENOENT'))) ?? [];
}
