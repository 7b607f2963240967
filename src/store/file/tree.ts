import { constants, type Dirent, type Stats } from 'node:fs';
import { mkdir, readdir, rmdir, stat, unlink } from 'node:fs/promises';
import path from 'node:path';
import { hasCode, ignoring } from '../../runtime/errors.js';
import type { FileCalls, OpenFile } from './calls.js';
import { isSegment } from '../keys.js';
import type { ListedObject } from '../object-store.js';

export const FOLDER_MODE = 0o770;

/** The folders and files under a store's root, for the length of one call. Paths are relative to the root. */
export class FileTree {
  constructor(
    private readonly root: string,
    readonly calls: FileCalls,
    readonly signal: AbortSignal | undefined,
  ) {}

  path(...parts: string[]): string {
    return path.join(this.root, ...parts);
  }

  run<T>(call: () => Promise<T>): Promise<T> {
    return this.calls.run(call, this.signal);
  }

  /** A share that is not mounted must never read as an empty store. */
  async checkRoot(): Promise<void> {
    const stats = await this.run(() => stat(this.root)).catch((error: unknown) => {
      throw hasCode(error, 'ENOENT') ? new Error(`the directory ${this.root} does not exist`) : error;
    });
    if (!stats.isDirectory()) throw new Error(`${this.root} is not a directory`);
  }

  async open(key: string): Promise<(OpenFile & { sizeBytes: number }) | undefined> {
    // Without O_NONBLOCK, opening a FIFO waits for a writer.
    const flags = constants.O_RDONLY | constants.O_NONBLOCK;
    const file = await this.#ifPresent(this.calls.open(this.path(key), flags, this.signal));
    if (!file) return undefined;
    try {
      const stats = await this.run(() => file.handle.stat());
      if (!stats.isFile()) throw new Error('it is not a regular file');
      return { ...file, sizeBytes: stats.size };
    } catch (error) {
      file[Symbol.dispose]();
      throw error;
    }
  }

  async entries(folder: string): Promise<Dirent[]> {
    const reading = this.run(() => readdir(this.path(folder), { withFileTypes: true }));
    return (await this.#ifPresent(reading, 'ENOTDIR')) ?? [];
  }

  /** The keys and folders directly in a folder, in key order. Folders end in a slash. */
  async children(folder: string): Promise<string[]> {
    const children: string[] = [];
    for (const entry of await this.entries(folder)) {
      const key = folder + entry.name;
      if (!isSegment(entry.name) || key === 'lost+found') continue;
      const kind = entry.isFile() || entry.isDirectory() ? entry : await this.#stat(key);
      if (kind) children.push(kind.isDirectory() ? `${key}/` : key);
    }
    return children.sort();
  }

  async *walk(folder: string, prefix: string, after: string): AsyncGenerator<ListedObject> {
    for (const key of await this.children(folder)) {
      if (!key.startsWith(prefix)) continue;
      if (key.endsWith('/')) {
        if (key > after || after.startsWith(key)) yield* this.walk(key, prefix, after);
      } else if (key > after) {
        const stats = await this.#stat(key);
        if (stats) yield { key, sizeBytes: stats.size, modifiedMs: Math.round(stats.mtimeMs) };
      }
    }
  }

  async holdsObjects(folder: string): Promise<boolean> {
    for (const key of await this.children(folder)) {
      if (!key.endsWith('/') || (await this.holdsObjects(key))) return true;
    }
    return false;
  }

  /** One level at a time, because a recursive mkdir would make a missing root too. */
  async makeParents(key: string): Promise<void> {
    for (const folder of parentsOf(key)) {
      const making = this.run(() => mkdir(this.path(folder), FOLDER_MODE));
      await making.then(() => this.syncParent(folder), ignoring('EEXIST'));
    }
  }

  async syncParent(key: string): Promise<void> {
    const flags = constants.O_RDONLY | constants.O_DIRECTORY;
    using folder = await this.calls.open(this.path(path.dirname(key)), flags, this.signal);
    await this.run(() => folder.handle.sync());
  }

  /** Deletes a file and the folders that this leaves empty. */
  async remove(key: string): Promise<void> {
    await this.#ifPresent(this.run(() => unlink(this.path(key))));
    let highest = key;
    for (const folder of parentsOf(key).reverse()) {
      const stays = await this.run(() => rmdir(this.path(folder))).catch(
        (error) => !hasCode(error, 'ENOENT'),
      );
      if (stays) break;
      highest = folder;
    }
    await this.#ifPresent(this.syncParent(highest));
  }

  #stat(key: string): Promise<Stats | undefined> {
    return this.#ifPresent(this.run(() => stat(this.path(key))));
  }

  async #ifPresent<T>(work: Promise<T>, ...alsoAbsent: `E${string}`[]): Promise<T | undefined> {
    try {
      return await work;
    } catch (error) {
      if (!hasCode(error, 'ENOENT', ...alsoAbsent)) throw error;
      await this.checkRoot();
      return undefined;
    }
  }
}

/** `a` and `a/b` for `a/b/c`. */
function parentsOf(key: string): string[] {
  const segments = key.split('/');
  return segments.slice(1).map((_, index) => segments.slice(0, index + 1).join('/'));
}
