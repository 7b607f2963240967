import { createHash, randomBytes } from 'node:crypto';
import { mkdir, rename, rm, rmdir, unlink } from 'node:fs/promises';
import path from 'node:path';
import { sleep, systemClock } from '../../runtime/clock.js';
import { hasCode } from '../../runtime/errors.js';
import { FOLDER_MODE, type FileTree } from './tree.js';
import { RESERVED_PREFIX } from '../keys.js';

const STAGING_PREFIX = `${RESERVED_PREFIX}tmp-`;
/** Evicting a live holder is safe, and only costs it a retry. */
const EVICT_AFTER_MS = 1000;
const LOCK_POLL_MS = 10;
/** Keeps each sync short enough for its deadline. */
const SYNC_EVERY_BYTES = 32 * 1024 * 1024;

/**
 * New content on its way to a key: one uniquely named file, alone in a folder.
 *
 * The folder is also the key's lock. A writer locks by renaming its folder to the lock's name, which fails
 * while another's file is in there, and commits by renaming its file out of it. Deleting a stalled holder's
 * file therefore frees the lock and makes that holder's commit fail, in one atomic step and with no shared clock.
 */
export class StagedFile {
  readonly #name = `${Date.now()}-${randomBytes(12).toString('hex')}`;
  #folder: string;

  constructor(
    private readonly tree: FileTree,
    private readonly key: string,
  ) {
    this.#folder = tree.path(STAGING_PREFIX + this.#name);
  }

  get #file(): string {
    return path.join(this.#folder, this.#name);
  }

  async write(body: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<void> {
    const { tree } = this;
    await tree.checkRoot();
    await tree.run(() => mkdir(this.#folder, FOLDER_MODE));
    using file = await tree.calls.open(this.#file, 'wx', tree.signal);
    const { handle } = file;
    let unsyncedBytes = 0;
    for await (const chunk of body) {
      await tree.run(() => handle.writeFile(chunk));
      unsyncedBytes += chunk.length;
      if (unsyncedBytes < SYNC_EVERY_BYTES) continue;
      await tree.run(() => handle.datasync());
      unsyncedBytes = 0;
    }
    await tree.run(() => handle.sync());
  }

  async lock(untilMs: number): Promise<void> {
    const { tree } = this;
    const id = createHash('sha256').update(this.key).digest('hex').slice(0, 16);
    const lock = path.join(path.dirname(this.key), `${RESERVED_PREFIX}lock-${id}`);
    const firstSeenMs = new Map<string, number>();
    while (!(await this.#moveFolder(tree.path(lock)))) {
      const nowMs = systemClock.monotonicMs();
      if (nowMs > untilMs) throw new Error('other writers kept it locked');
      for (const { name } of await tree.entries(lock)) {
        const sinceMs = firstSeenMs.get(name) ?? nowMs;
        firstSeenMs.set(name, sinceMs);
        if (nowMs - sinceMs >= EVICT_AFTER_MS)
          await tree.run(() => rm(tree.path(lock, name), { force: true }));
      }
      await sleep(systemClock, LOCK_POLL_MS * (0.5 + Math.random()), tree.signal);
    }
  }

  /** False if this writer was evicted, or swept away, and so changed nothing. */
  async commit(): Promise<boolean> {
    const { tree } = this;
    try {
      await this.#intoParent(() => rename(this.#file, tree.path(this.key)));
    } catch (error) {
      if (hasCode(error, 'ENOENT')) return false;
      throw error;
    }
    await tree.syncParent(this.key);
    return true;
  }

  /** Runs after a cancellation too. `rmdir` spares the lock if another writer holds it by now. */
  async discard(): Promise<void> {
    const removal = async (): Promise<void> => {
      await unlink(this.#file).catch(() => {});
      await rmdir(this.#folder);
    };
    await this.tree.calls.run(removal).catch(() => {});
  }

  async #moveFolder(lock: string): Promise<boolean> {
    try {
      await this.#intoParent(() => rename(this.#folder, lock));
    } catch (error) {
      if (hasCode(error, 'ENOTEMPTY', 'EEXIST')) return false;
      throw error;
    }
    this.#folder = lock;
    return true;
  }

  /** The key's folder may be new, or a delete may just have removed it for being empty. */
  async #intoParent(move: () => Promise<void>): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      try {
        if (attempt > 1) await this.tree.makeParents(this.key);
        return await this.tree.run(move);
      } catch (error) {
        if (!hasCode(error, 'ENOENT') || attempt === 5) throw error;
      }
    }
  }
}

/** Removes what writers that began before the given time left behind, and returns how many. */
export async function sweepStaged(tree: FileTree, beforeMs: number): Promise<number> {
  const old = (await tree.entries('')).filter(
    ({ name }) => name.startsWith(STAGING_PREFIX) && parseInt(name.slice(STAGING_PREFIX.length)) < beforeMs,
  );
  for (const { name } of old) await tree.run(() => rm(tree.path(name), { recursive: true, force: true }));
  return old.length;
}
