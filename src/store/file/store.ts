import { createHash } from 'node:crypto';
import path from 'node:path';
import { systemClock, within } from '../../runtime/clock.js';
import { hasCode, ManagerError, messageOf } from '../../runtime/errors.js';
import { FileCalls, type OpenFile } from './calls.js';
import { FileTree } from './tree.js';
import { checkKey, checkSmall, folderOf, locationOf } from '../keys.js';
import {
  changedByAnother,
  type ListedObject,
  type ObjectStore,
  type PutCondition,
  type StoreCall,
  type StoredObject,
  type PutCall,
  type Download,
} from '../object-store.js';
import { StagedFile, sweepStaged } from './staged-file.js';

const DEFAULT_TIMEOUT_MS = 10_000;
const CLEAN_UP_MS = 1000;
const CHUNK_BYTES = 1024 * 1024;

/** A store in a directory, which processes and hosts may share. */
export class FileStore implements ObjectStore {
  readonly url: string;
  readonly #root: string;
  readonly #calls: FileCalls;

  constructor(root: string, { timeoutMs = DEFAULT_TIMEOUT_MS }: { timeoutMs?: number } = {}) {
    this.#root = path.resolve(root);
    this.#calls = new FileCalls(timeoutMs);
    this.url = `file://${this.#root}`;
  }

  async get(key: string, options?: StoreCall): Promise<StoredObject | undefined> {
    checkKey(key);
    return this.#read(this.#tree(options), key).catch(this.#failure('read', key));
  }

  async put(key: string, content: Buffer | string, options?: PutCall): Promise<string> {
    checkKey(key);
    const body = Buffer.from(content);
    const tree = this.#tree(options);
    const untilMs = systemClock.monotonicMs() + this.#calls.timeoutMs;
    for (;;) {
      const committed = await this.#stage(tree, key, async (staged) => {
        await staged.write([body]);
        await staged.lock(untilMs);
        if (options?.condition) await this.#require(tree, key, options.condition);
        return staged.commit();
      }).catch(this.#failure('write', key));
      if (committed) return versionOf(body);
      if (systemClock.monotonicMs() > untilMs) this.#failure('write', key)(new Error('it took too long'));
    }
  }

  async download(key: string, options?: StoreCall): Promise<Download> {
    checkKey(key);
    const tree = this.#tree(options);
    // The body opens the file again, so that one that is never read holds no descriptor.
    using file = await this.#open(tree, key);
    return { sizeBytes: file.sizeBytes, body: this.#chunks(tree, key, file.sizeBytes) };
  }

  async upload(key: string, body: AsyncIterable<Buffer>, options?: StoreCall): Promise<void> {
    checkKey(key);
    let sourceFailure: unknown;
    async function* source(): AsyncGenerator<Buffer> {
      try {
        yield* body;
      } catch (error) {
        sourceFailure = error;
        throw error;
      }
    }
    await this.#stage(this.#tree(options), key, async (staged) => {
      await staged.write(source());
      if (!(await staged.commit())) throw new Error('its temporary file was removed');
    }).catch((error: unknown) => {
      if (error === sourceFailure) throw error;
      this.#failure('write', key)(error);
    });
  }

  async *list(prefix: string, options?: StoreCall & { after?: string }): AsyncIterable<ListedObject> {
    try {
      yield* this.#tree(options).walk(folderOf(prefix), prefix, options?.after ?? '');
    } catch (error) {
      this.#failure('list', prefix)(error);
    }
  }

  async listFolders(prefix: string, options?: StoreCall): Promise<string[]> {
    const tree = this.#tree(options);
    const names: string[] = [];
    try {
      for (const key of await tree.children(folderOf(prefix))) {
        if (key.endsWith('/') && (await tree.holdsObjects(key))) names.push(path.basename(key));
      }
    } catch (error) {
      this.#failure('list', prefix)(error);
    }
    return names.sort();
  }

  async delete(keys: string[], options?: StoreCall): Promise<{ key: string; reason: string }[]> {
    keys.forEach(checkKey);
    const tree = this.#tree(options);
    const failures: { key: string; reason: string }[] = [];
    for (const key of keys) {
      await tree.remove(key).catch((error: unknown) => {
        if (!hasCode(error, 'EACCES', 'EPERM', 'EROFS', 'EISDIR', 'EBUSY'))
          this.#failure('delete', key)(error);
        failures.push({ key, reason: messageOf(error) });
      });
    }
    return failures;
  }

  sweepUnfinished(beforeMs: number, options?: StoreCall): Promise<number> {
    return sweepStaged(this.#tree(options), beforeMs).catch(this.#failure('clean', ''));
  }

  /** The conditions are this class's own work, so a root that is there is enough. */
  checkConditionalWrites(options?: StoreCall): Promise<void> {
    return this.#tree(options).checkRoot().catch(this.#failure('use', ''));
  }

  close(): void {}

  #tree(options: StoreCall | undefined): FileTree {
    return new FileTree(this.#root, this.#calls, options?.signal);
  }

  async #stage<T>(tree: FileTree, key: string, work: (staged: StagedFile) => Promise<T>): Promise<T> {
    const staged = new StagedFile(tree, key);
    try {
      return await work(staged);
    } finally {
      await within(systemClock, CLEAN_UP_MS, staged.discard(), () => {});
    }
  }

  async #read(tree: FileTree, key: string): Promise<StoredObject | undefined> {
    using file = await tree.open(key);
    if (!file) return undefined;
    checkSmall(locationOf(this, key), file.sizeBytes);
    const body = await tree.run(() => file.handle.readFile());
    return { body, version: versionOf(body) };
  }

  async #require(tree: FileTree, key: string, condition: PutCondition): Promise<void> {
    const wanted = 'ifVersion' in condition ? condition.ifVersion : undefined;
    if ((await this.#read(tree, key))?.version === wanted) return;
    throw changedByAnother(locationOf(this, key));
  }

  async #open(tree: FileTree, key: string): Promise<OpenFile & { sizeBytes: number }> {
    const file = await tree.open(key).catch(this.#failure('read', key));
    if (!file) throw new ManagerError('not-found', `${locationOf(this, key)} does not exist`);
    return file;
  }

  async *#chunks(tree: FileTree, key: string, sizeBytes: number): AsyncGenerator<Buffer> {
    using file = await this.#open(tree, key);
    const { handle, sizeBytes: nowBytes } = file;
    const failure = this.#failure('read', key);
    for (let offset = 0; offset < sizeBytes;) {
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, sizeBytes - offset));
      const { bytesRead } = await tree.run(() => handle.read(chunk, 0, chunk.length, offset)).catch(failure);
      if (bytesRead === 0 || nowBytes !== sizeBytes) failure(new Error('it changed while being read'));
      offset += bytesRead;
      yield chunk.subarray(0, bytesRead);
    }
  }

  #failure(verb: string, key: string): (cause: unknown) => never {
    return (cause) => {
      if (cause instanceof ManagerError) throw cause;
      // Node's message ends by naming the path again.
      const message = `cannot ${verb} ${locationOf(this, key)}: ${messageOf(cause).replace(/, \w+ '.*'$/, '')}`;
      if (hasCode(cause, 'EACCES', 'EPERM', 'EROFS')) {
        throw new ManagerError('denied', message, {
          cause,
          hint: `let this user read and write ${this.#root}`,
        });
      }
      const hint = hasCode(cause, 'ENOSPC', 'EDQUOT')
        ? `free some space in ${this.#root}`
        : `check that ${this.#root} exists and that its file system is mounted and answering`;
      throw new ManagerError('unavailable', message, { cause, hint });
    };
  }
}

function versionOf(body: Buffer): string {
  return createHash('sha256').update(body).digest('hex');
}
