import { randomBytes } from 'node:crypto';
import { mkdir, readdir, rm, statfs } from 'node:fs/promises';
import path from 'node:path';
import prettyBytes from 'pretty-bytes';
import { hasCode, ignoring, refused } from '../runtime/errors.js';

/** etcd allocates two 64 MB log files as it starts. */
export const ETCD_OVERHEAD_BYTES = 128e6;

/** A temporary directory's name says which process made it, so that a sweep can tell when it is abandoned. */
const TEMPORARY = /^\.backup-tmp-(\d+)-([0-9a-f]+)-/;
const THIS_RUN = randomBytes(4).toString('hex');

export interface TemporaryDirectory {
  path: string;
  remove(): Promise<void>;
}

/** Makes a private directory in the parent, having removed those that killed processes left there. */
export async function makeTemporaryDirectory(parent: string): Promise<TemporaryDirectory> {
  await mkdir(parent, { recursive: true, mode: 0o700 });
  await sweepTemporaryDirectories(parent);
  const directory = path.join(
    parent,
    `.backup-tmp-${process.pid}-${THIS_RUN}-${randomBytes(4).toString('hex')}`,
  );
  await mkdir(directory, { mode: 0o700 });
  return { path: directory, remove: () => rm(directory, { recursive: true, force: true, maxRetries: 3 }) };
}

export async function inTemporaryDirectory<T>(
  parent: string,
  work: (directory: string) => Promise<T>,
): Promise<T> {
  const directory = await makeTemporaryDirectory(parent);
  try {
    return await work(directory.path);
  } finally {
    await directory.remove();
  }
}

/** Removes the temporary directories of processes that are gone, and any scratch etcd still running in one. */
export async function sweepTemporaryDirectories(parent: string): Promise<void> {
  const entries = (await readdir(parent, { withFileTypes: true }).catch(ignoring('ENOENT'))) ?? [];
  for (const { name } of entries.filter((entry) => entry.isDirectory())) {
    const [, pid, run] = TEMPORARY.exec(name) ?? [];
    if (pid === undefined) continue;
    // In a container, every daemon has the same process id as the one before it.
    if (Number(pid) === process.pid ? run === THIS_RUN : isRunning(Number(pid))) continue;
    const { killStrayScratch } = await import('../etcd/scratch.js');
    await killStrayScratch(path.join(parent, name));
    // It may be another user's, in a directory such as /tmp.
    await rm(path.join(parent, name), { recursive: true, force: true }).catch(ignoring('EACCES', 'EPERM'));
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return !hasCode(error, 'ESRCH');
  }
}

/** A full volume would stop the member that lives on it, so large writes ask first. */
export async function requireFreeSpace(
  directory: string,
  neededBytes: number,
  purpose: string,
): Promise<void> {
  const { bavail, bsize } = await statfs(directory);
  if (bavail * bsize >= neededBytes) return;
  throw refused(
    `${purpose} needs ${prettyBytes(neededBytes)}, and ${directory} has ${prettyBytes(bavail * bsize)} free`,
    'free some space or enlarge the volume, and try again',
  );
}
