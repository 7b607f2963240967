import type { Dirent, Stats } from 'node:fs';
import { constants } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { mkdir, readdir, rmdir, stat, unlink } from 'node:fs/promises';
import path from 'node:path';
import { hasCode } from '../../runtime/errors.js';
import type { FileCalls } from './calls.js';
import { isSegment } from '../keys.js';
import type { ListedObject } from '../object-store.js';

export const FOLDER_MODE = 0o770;

export interface OpenFile {
  handle: FileHandle;
  sizeBytes: number;
}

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

  /** The caller closes the handle. */
  async open(key: string): Promise<OpenFile | undefined> {
    // Without O_NONBLOCK, opening a FIFO waits for a writer.
    const flags = constants.O_RDONLY | constants.O_NONBLOCK;
    const handle = await this.#ifPresent(this.calls.open(this.path(key), flags, this.signal), 'ENOENT');
    if (!handle) return undefined;
    try {
      const stats = await this.run(() => handle.stat());
      if (!stats.isFile()) throw new Error('it is not a regular file');
      return { handle, sizeBytes: stats.size };
    } catch (error) {
      this.calls.close(handle);
      throw error;
    }
  }

  async entries(folder: string): Promise<Dirent[]> {
    const reading = this.run(() => readdir(this.path(folder), { withFileTypes: true }));
    return (await this.#ifPresent(reading, 'ENOENT', 'ENOTDIR')) ?? [];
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
      try {
        await this.run(() => mkdir(this.path(folder), FOLDER_MODE));
        await this.syncParent(folder);
      } catch (error) {
        if (!hasCode(error, 'EEXIST')) throw error;
      }
    }
  }

  async syncParent(key: string): Promise<void> {
    const flags = constants.O_RDONLY | constants.O_DIRECTORY;
    const handle = await this.calls.open(this.path(path.dirname(key)), flags, this.signal);
    await this.run(() => handle.sync()).finally(() => this.calls.close(handle));
  }

  /** Deletes a file and the folders that this leaves empty. */
  async remove(key: string): Promise<void> {
    await this.#ifPresent(
      this.run(() => unlink(this.path(key))),
      'ENOENT',
    );
    let highest = key;
    for (const folder of parentsOf(key).reverse()) {
      const stays = await this.run(() => rmdir(this.path(folder))).catch((error: unknown) => {
        return !hasCode(error, 'ENOENT');
      });
      if (stays) break;
      highest = folder;
    }
    await this.#ifPresent(this.syncParent(highest), 'ENOENT');
  }

  #stat(key: string): Promise<Stats | undefined> {
    return this.#ifPresent(
      this.run(() => stat(this.path(key))),
      'ENOENT',
    );
  }

  async #ifPresent<T>(work: Promise<T>, ...absent: `E${string}`[]): Promise<T | undefined> {
    try {
      return await work;
    } catch (error) {
      if (!hasCode(error, ...absent)) throw error;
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
