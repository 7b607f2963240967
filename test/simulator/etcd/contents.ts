import { createHash } from 'node:crypto';
import type { Entry } from './data.js';

export interface Content {
  entry: Entry;
  /** Of the data that it was read from. */
  token: string | undefined;
}

const PAGE_BYTES = 512;
const SNAPSHOT_BYTES = 2 * PAGE_BYTES + 32;

/** Bytes that stand for entries of the log, so that the checks can tell what came back from the store. */
export class Contents {
  readonly #all: Content[] = [];
  readonly #values = new Map<Entry, Buffer>();

  /** The same for an entry however often it is sent. */
  valueOf(content: Content): Buffer {
    if (!this.#values.has(content.entry))
      this.#values.set(content.entry, Buffer.from(String(this.#all.push(content) - 1)));
    return this.#values.get(content.entry);
  }

  ofValue(value: Buffer): Content {
    return this.#all[Number(value.toString())];
  }

  /** The smallest that passes for one: bbolt's header, two pages and the checksum. */
  snapshotOf(content: Content): Buffer {
    const bytes = Buffer.alloc(SNAPSHOT_BYTES);
    const fields = {
      16: 0xed0cdaed,
      20: 2,
      24: PAGE_BYTES,
      56: 2,
      [PAGE_BYTES]: this.#all.push(content) - 1,
    };
    for (const [at, value] of Object.entries(fields)) bytes.writeUInt32LE(value, Number(at));
    const database = bytes.subarray(0, 2 * PAGE_BYTES);
    createHash('sha256').update(database).digest().copy(bytes, database.length);
    return bytes;
  }

  /** Undefined for one that was cut short. */
  ofSnapshot(bytes: Buffer): Content | undefined {
    return bytes.length === SNAPSHOT_BYTES ? this.#all[bytes.readUInt32LE(PAGE_BYTES)] : undefined;
  }
}
