import { createHash } from 'node:crypto';
import { ManagerError } from '../../src/runtime/errors.js';
import { checkKey, folderOf } from '../../src/store/keys.js';
import type { ObjectStore } from '../../src/store/object-store.js';

/** A store for unit tests and the simulator. It uses no timer and does no I/O. */
export class MemoryStore implements ObjectStore {
  readonly url = 'memory://store';
  readonly objects = new Map<string, { body: Buffer; version: string; modifiedMs: number }>();
  /** While set, every call fails with it. */
  failure: Error | undefined;

  constructor(private readonly wallMs: () => number = Date.now) {}

  async get(key, options?) {
    this.#enter(options, key);
    const object = this.objects.get(key);
    return object && { body: Buffer.from(object.body), version: object.version };
  }

  async put(key, content, options?) {
    this.#enter(options, key);
    if (options?.condition && this.objects.get(key)?.version !== options.condition.ifVersion) {
      throw new ManagerError('conflict', `${this.url}/${key} was changed by another writer`);
    }
    const body = Buffer.from(content);
    const version = createHash('sha256').update(body).digest('hex');
    this.objects.set(key, { body, version, modifiedMs: this.wallMs() });
    return version;
  }

  async download(key, options?) {
    const object = await this.get(key, options);
    if (!object) throw new ManagerError('not-found', `${this.url}/${key} does not exist`);
    async function* chunks() {
      for (let at = 0; at < object.body.length; at += 65_536) yield object.body.subarray(at, at + 65_536);
    }
    return { sizeBytes: object.body.length, body: chunks() };
  }

  async upload(key, body, options?) {
    this.#enter(options, key);
    const chunks = [];
    for await (const chunk of body) chunks.push(chunk);
    await this.put(key, Buffer.concat(chunks), options);
  }

  async *list(prefix, options?) {
    for (const key of this.#keys(prefix, options)) {
      const object = this.objects.get(key);
      if (object && key > (options?.after ?? '')) {
        yield { key, sizeBytes: object.body.length, modifiedMs: object.modifiedMs };
      }
    }
  }

  async listFolders(prefix, options?) {
    const paths = this.#keys(prefix, options).map((key) => key.slice(prefix.length).split('/'));
    return [...new Set(paths.filter((parts) => parts.length > 1).map(([name]) => name))].sort();
  }

  async delete(keys, options?): Promise<{ key: string; reason: string }[]> {
    this.#enter(options, ...keys);
    for (const key of keys) this.objects.delete(key);
    return [];
  }

  async sweepUnfinished(_beforeMs, options?) {
    this.#enter(options);
    return 0;
  }

  async checkConditionalWrites(options?) {
    this.#enter(options);
  }

  close() {}

  #keys(prefix, options) {
    folderOf(prefix);
    this.#enter(options);
    return [...this.objects.keys()].filter((key) => key.startsWith(prefix)).sort();
  }

  #enter(options, ...keys) {
    keys.forEach(checkKey);
    if (this.failure) throw this.failure;
    if (options?.signal?.aborted) throw new ManagerError('unavailable', 'the call was cancelled');
  }
}
