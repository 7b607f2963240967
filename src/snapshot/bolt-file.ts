import { open, type FileHandle } from 'node:fs/promises';
import { ManagerError } from '../runtime/errors.js';

// Just enough of bbolt's file format (version 2) to read a few entries without starting etcd.
const MAGIC = 0xed0cdaed;
const PAGE_HEADER_BYTES = 16;
const ELEMENT_BYTES = 16;
const BUCKET_HEADER_BYTES = 16;
const BRANCH = 1;
const LEAF = 2;
const DEEPEST_TREE = 64;

export const BOLT_HEADER_BYTES = 72;

export interface BoltHeader {
  pageBytes: number;
  rootPage: number;
  /** A snapshot holds exactly this much before its trailer. */
  sizeBytes: number;
  transaction: bigint;
}

/** Undefined if the bytes do not begin a bbolt database. */
export function parseBoltHeader(head: Buffer): BoltHeader | undefined {
  if (head.length < BOLT_HEADER_BYTES || head.readUInt32LE(16) !== MAGIC || head.readUInt32LE(20) !== 2) {
    return undefined;
  }
  const pageBytes = head.readUInt32LE(24);
  const sizeBytes = Number(head.readBigUInt64LE(56)) * pageBytes;
  if (pageBytes < 512 || sizeBytes < 2 * pageBytes) return undefined;
  return {
    pageBytes,
    rootPage: Number(head.readBigUInt64LE(32)),
    sizeBytes,
    transaction: head.readBigUInt64LE(64),
  };
}

export interface BoltEntry {
  key: Buffer;
  value: Buffer;
  /** Where the value lies in the file. */
  valueAt: number;
}

interface Page {
  bytes: Buffer;
  at: number;
}

/** A bucket's entries in key order, read a page at a time. A missing bucket has none. */
export type BoltBuckets = (bucket: string | undefined, order?: Order) => AsyncGenerator<BoltEntry>;

/** With `from`, ascending, and starting on the page that holds that key. With no bucket's name, every bucket in turn. */
type Order = 'ascending' | 'descending' | { from: Buffer };

/** Reads a snapshot, or a database that nothing has open. With `needsBuckets`, a missing bucket counts as damage. */
export async function readBoltFile<T>(
  file: string,
  read: (buckets: BoltBuckets) => Promise<T>,
  { needsBuckets = false } = {},
): Promise<T> {
  await using handle = await open(file, 'r');
  try {
    const header = await newestHeader(handle);
    return await read(async function* (bucket, order = 'ascending') {
      const pages = async (id: number): Promise<Page> => ({
        bytes: await readPage(handle, header, id),
        at: id * header.pageBytes,
      });
      let isFound = false;
      for await (const { key, value, valueAt } of walk(pages, await pages(header.rootPage), 'ascending', 0)) {
        if (bucket !== undefined && key.toString() !== bucket) continue;
        // A small bucket has no root of its own: its one page follows its header.
        const rootPage = Number(value.readBigUInt64LE(0));
        const inline = { bytes: value.subarray(BUCKET_HEADER_BYTES), at: valueAt + BUCKET_HEADER_BYTES };
        const root = rootPage === 0 ? inline : await pages(rootPage);
        isFound = true;
        yield* walk(pages, root, order, 0);
      }
      if (needsBuckets && !isFound) throw new RangeError(`it has no bucket ${bucket}`);
    });
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    throw new ManagerError('damaged', `the snapshot's database is unreadable: ${cause.message}`, { cause });
  }
}

/** A database's pages as a snapshot has them: with the header of its last commit in both places, and no unused tail. */
export async function* lastCommitOf(file: string): AsyncGenerator<Buffer> {
  await using handle = await open(file, 'r');
  const { page, pageBytes, sizeBytes } = await newestHeader(handle);
  for (const id of [0n, 1n]) {
    const header = await readAt(handle, page * pageBytes, pageBytes);
    header.writeBigUInt64LE(id, 0);
    yield header;
  }
  const range = { start: 2 * pageBytes, end: sizeBytes - 1, highWaterMark: 1 << 20, autoClose: false };
  yield* handle.createReadStream(range) as AsyncIterable<Buffer>;
}

async function newestHeader(handle: FileHandle): Promise<BoltHeader & { page: number }> {
  const first = parseBoltHeader(await readAt(handle, 0, BOLT_HEADER_BYTES));
  if (!first) throw new RangeError('it has no database header');
  const second = parseBoltHeader(await readAt(handle, first.pageBytes, BOLT_HEADER_BYTES));
  // Commits write the two headers in turn. A snapshot's second is its first, renumbered.
  return second && second.transaction > first.transaction ? { ...second, page: 1 } : { ...first, page: 0 };
}

async function* walk(
  pages: (id: number) => Promise<Page>,
  { bytes: page, at: pageAt }: Page,
  order: Order,
  depth: number,
): AsyncGenerator<BoltEntry> {
  const kind = page.readUInt16LE(8);
  if ((kind !== BRANCH && kind !== LEAF) || depth > DEEPEST_TREE) throw new RangeError('its tree is broken');
  const count = page.readUInt16LE(10);
  for (let step = 0; step < count; step++) {
    const at = PAGE_HEADER_BYTES + ELEMENT_BYTES * (order === 'descending' ? count - 1 - step : step);
    if (kind === BRANCH) {
      if (
        typeof order === 'object' &&
        step < count - 1 &&
        branchKey(page, at + ELEMENT_BYTES).compare(order.from) <= 0
      )
        continue;
      yield* walk(pages, await pages(Number(page.readBigUInt64LE(at + 8))), order, depth + 1);
    } else {
      const keyAt = at + page.readUInt32LE(at + 4);
      const valueAt = keyAt + page.readUInt32LE(at + 8);
      const value = page.subarray(valueAt, valueAt + page.readUInt32LE(at + 12));
      yield { key: page.subarray(keyAt, valueAt), value, valueAt: pageAt + valueAt };
    }
  }
}

function branchKey(page: Buffer, at: number): Buffer {
  const keyAt = at + page.readUInt32LE(at);
  return page.subarray(keyAt, keyAt + page.readUInt32LE(at + 4));
}

async function readPage(
  handle: FileHandle,
  { pageBytes, sizeBytes }: BoltHeader,
  id: number,
): Promise<Buffer> {
  const read = (count: number): Promise<Buffer> => {
    if ((id + count) * pageBytes > sizeBytes) throw new RangeError(`page ${id} lies past its end`);
    return readAt(handle, id * pageBytes, count * pageBytes);
  };
  const first = await read(1);
  if (first.readBigUInt64LE(0) !== BigInt(id)) throw new RangeError(`page ${id} holds something else`);
  const overflow = first.readUInt32LE(12);
  return overflow === 0 ? first : read(1 + overflow);
}

async function readAt(handle: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(length), 0, length, position);
  if (bytesRead < length) throw new RangeError('it is cut short');
  return buffer;
}
