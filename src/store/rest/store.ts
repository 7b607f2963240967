import type { IncomingMessage } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { explain, hasCode, ignoring, refused } from '../../runtime/errors.js';
import { untilStalled } from '../../runtime/deadline.js';
import { checkKey, checkSmall, folderOf, isKey, isSegment, locationOf } from '../keys.js';
import {
  type ListedObject,
  type ObjectStore,
  PROBE,
  type PutCondition,
  type StoreCall,
  type StoredObject,
  type PutCall,
  type Download,
} from '../object-store.js';
import { type Part, partsOf } from './parts.js';
import type { Requests } from './requests.js';

type Signal = AbortSignal | undefined;

export interface PageQuery {
  prefix: string;
  delimiter?: '/';
  /** The service may leave out the keys before this one. */
  from?: string | undefined;
  token?: string | undefined;
}

export interface Page {
  objects: ListedObject[];
  /** Each is a whole prefix that ends in a slash. */
  folders: string[];
  token: string | undefined;
}

/** All that differs between the stores that are called without an SDK. Keys are relative to the store's root. */
export interface Bucket {
  url: string;
  requests: Requests;
  /** Well formed, and no object's. */
  wrongVersion: string;
  read(key: string, signal: Signal): Promise<{ version: string; sizeBytes: number; body: IncomingMessage }>;
  write(key: string, body: Buffer, condition: PutCondition | undefined, signal: Signal): Promise<string>;
  /** Returns what takes the parts, in order. The object appears with the last. */
  beginUpload(key: string, signal: Signal): (part: Part) => Promise<void>;
  page(query: PageQuery, signal: Signal): Promise<Page>;
  remove(key: string, signal: Signal): Promise<void>;
}

const DELETES_AT_ONCE = 8;

export class RestStore implements ObjectStore {
  readonly url: string;

  constructor(private readonly bucket: Bucket) {
    this.url = bucket.url;
  }

  async get(key: string, options?: StoreCall): Promise<StoredObject | undefined> {
    const object = await this.#open(key, options, checkSmall).catch(ignoring('not-found'));
    return object && { body: await buffer(object.body), version: object.version };
  }

  async put(key: string, body: Buffer | string, { condition, signal }: PutCall = {}): Promise<string> {
    checkKey(key);
    return this.bucket.write(key, Buffer.from(body), condition, signal);
  }

  download(key: string, options?: StoreCall): Promise<Download> {
    return this.#open(key, options);
  }

  async upload(key: string, body: AsyncIterable<Buffer>, { signal }: StoreCall = {}): Promise<void> {
    checkKey(key);
    const send = this.bucket.beginUpload(key, signal);
    for await (const part of partsOf(body)) {
      await (part.offset === 0 && part.isLast
        ? this.bucket.write(key, part.content, undefined, signal)
        : send(part));
    }
  }

  async *list(
    prefix: string,
    { after, signal }: StoreCall & { after?: string } = {},
  ): AsyncIterable<ListedObject> {
    for await (const { objects } of this.#pages({ prefix, from: after }, signal))
      yield* objects.filter(({ key }) => isKey(key) && key > (after ?? ''));
  }

  async listFolders(prefix: string, { signal }: StoreCall = {}): Promise<string[]> {
    const names: string[] = [];
    for await (const { folders } of this.#pages({ prefix, delimiter: '/' }, signal))
      names.push(...folders.map((folder) => folder.slice(prefix.length, -1)));
    return [...new Set(names)].filter(isSegment).sort();
  }

  /** Earlier versions are left to the bucket's lifecycle rules. */
  async delete(keys: string[], { signal }: StoreCall = {}): Promise<{ key: string; reason: string }[]> {
    keys.forEach(checkKey);
    const failures: { key: string; reason: string }[] = [];
    const remove = (key: string): Promise<void> =>
      this.bucket.remove(key, signal).catch((error: unknown) => {
        if (hasCode(error, 'unavailable')) throw error;
        if (!hasCode(error, 'not-found')) failures.push({ key, reason: explain(error) });
      });
    for (let start = 0; start < keys.length; start += DELETES_AT_ONCE)
      await Promise.all(keys.slice(start, start + DELETES_AT_ONCE).map(remove));
    return failures;
  }

  /** Both services drop an unfinished upload after a week. */
  sweepUnfinished(): Promise<number> {
    return Promise.resolve(0);
  }

  /** The services keep the conditions, but not everything that stands in for them does. */
  async checkConditionalWrites({ signal }: StoreCall = {}): Promise<void> {
    const writes = (condition: PutCondition): Promise<boolean> =>
      this.bucket.write(PROBE.key, PROBE.body, condition, signal).then(
        () => true,
        (error: Error) => (hasCode(error, 'conflict') ? false : Promise.reject(error)),
      );
    const createsTwice = (await writes({ ifAbsent: true })) && (await writes({ ifAbsent: true }));
    if (!createsTwice && !(await writes({ ifVersion: this.bucket.wrongVersion }))) return;
    throw refused(
      `${this.url} ignores the conditions on writes, so it cannot keep two leaders from writing at once`,
      'use the service itself, not a stand-in for it',
    );
  }

  close(): void {
    this.bucket.requests.close();
  }

  async #open(
    key: string,
    { signal }: StoreCall = {},
    checkSize?: typeof checkSmall,
  ): Promise<Download & { version: string }> {
    checkKey(key);
    const { requests } = this.bucket;
    const purpose = { verb: 'read', key, signal } as const;
    const location = locationOf(this, key);
    const { version, sizeBytes, body } = await this.bucket.read(key, signal);
    try {
      if (!version || !Number.isInteger(sizeBytes))
        throw requests.unanswered(new Error("the reply is not the store's"), purpose);
      checkSize?.(location, sizeBytes);
    } catch (error) {
      body.destroy();
      throw error;
    }
    async function* chunks(): AsyncGenerator<Buffer> {
      try {
        const what = `reading ${location}`;
        yield* untilStalled<Buffer>(() => body, { what, stallMs: requests.timeoutMs, signal });
      } catch (error) {
        throw requests.unanswered(error, purpose);
      } finally {
        body.destroy();
      }
    }
    return { version, sizeBytes, body: chunks() };
  }

  async *#pages(query: PageQuery, signal: Signal): AsyncGenerator<Page> {
    folderOf(query.prefix);
    let token: string | undefined;
    do {
      const page = await this.bucket.page({ ...query, token }, signal);
      yield page;
      token = page.token;
    } while (token);
  }
}
