import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { appendFile, open } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { BOLT_HEADER_BYTES, parseBoltHeader, readBoltFile, type BoltBuckets } from './bolt-file.js';
import { inspectSnapshot } from './inspect-snapshot.js';
import { decodeIntegers } from './integer-fields.js';

/** A header's checksum follows it, and covers all but its page's own 16 bytes. */
const SUMMED_FROM = 16;
const TRANSACTION_AT = 64;
const OTHER_BUCKETS = [
  'meta',
  'lease',
  'alarm',
  'cluster',
  'members',
  'members_removed',
  'auth',
  'authUsers',
  'authRoles',
];

/** Turns a copy of a member's `db` file into the snapshot that etcd would have made of it, once it proves sound. */
export async function makeSnapshotOfDatabase(
  file: string,
  what: string,
  signal?: AbortSignal,
): Promise<void> {
  const damaged = (why: string, cause?: unknown): ManagerError =>
    new ManagerError('damaged', `${what} is damaged: ${why}`, { cause });
  const problem = await keepLastCommit(file);
  if (problem) throw damaged(problem);
  const isEtcd = await checkContents(file, signal).catch((cause: unknown) => {
    signal?.throwIfAborted();
    throw damaged(messageOf(cause).replace(/^the snapshot's database is unreadable: /, ''), cause);
  });
  if (!isEtcd) throw new ManagerError('damaged', `${what} is a bbolt database, but not etcd's`);
  const hash = createHash('sha256');
  await pipeline(createReadStream(file, { highWaterMark: 1 << 20 }), hash, { signal });
  await appendFile(file, hash.digest());
}

/** Commits write two headers in turn, and the file is grown ahead of need. A snapshot has one commit and no slack. */
async function keepLastCommit(file: string): Promise<string | undefined> {
  await using handle = await open(file, 'r+');
  const read = async (at: number): Promise<Buffer> =>
    (await handle.read(Buffer.alloc(BOLT_HEADER_BYTES + 8), 0, BOLT_HEADER_BYTES + 8, at)).buffer;
  const first = await read(0);
  const pageBytes = parseBoltHeader(first)?.pageBytes ?? 0;
  const [last] = [first, await read(pageBytes)]
    .flatMap((bytes) => {
      const header = parseBoltHeader(bytes);
      return header && bytes.readBigUInt64LE(BOLT_HEADER_BYTES) === checksumOf(bytes)
        ? [{ bytes, ...header }]
        : [];
    })
    .sort((a, b) => Number(b.transaction - a.transaction));
  if (!last) return 'neither of its headers matches its checksum';
  const { size } = await handle.stat();
  if (size < last.sizeBytes) return `it ends after ${size} of ${last.sizeBytes} bytes`;
  for (const page of [0n, 1n]) {
    last.bytes.writeBigUInt64LE(page, 0);
    last.bytes.writeBigUInt64LE(BigInt.asUintN(64, last.transaction - page), TRANSACTION_AT);
    last.bytes.writeBigUInt64LE(checksumOf(last.bytes), BOLT_HEADER_BYTES);
    await handle.write(last.bytes, 0, last.bytes.length, Number(page) * pageBytes);
  }
  await handle.truncate(last.sizeBytes);
  return undefined;
}

/** FNV-1a. */
function checksumOf(header: Buffer): bigint {
  return header
    .subarray(SUMMED_FROM, BOLT_HEADER_BYTES)
    .reduce((sum, byte) => BigInt.asUintN(64, (sum ^ BigInt(byte)) * 0x100000001b3n), 0xcbf29ce484222325n);
}

/**
 * No checksum covers the pages, so every entry is read. A copy that was made while etcd wrote holds pages of
 * other commits, which show as entries out of order or as missing revisions. False if the database is not etcd's.
 */
function checkContents(file: string, signal: AbortSignal | undefined): Promise<boolean> {
  return readBoltFile(file, async (buckets) => {
    const inOrder: BoltBuckets = async function* (bucket) {
      let previous: Buffer | undefined;
      for await (const entry of buckets(bucket)) {
        signal?.throwIfAborted();
        if (previous && previous.compare(entry.key) >= 0) throw new Error('its entries are out of order');
        previous = entry.key;
        yield entry;
      }
    };
    let isEtcd = false;
    for (const bucket of OTHER_BUCKETS)
      for await (const { key } of inOrder(bucket)) isEtcd ||= key.toString() === 'consistent_index';
    if (!isEtcd) return false;
    let reached = (await inspectSnapshot(file)).compactRevision;
    for await (const { key, value } of inOrder('key')) {
      const revision = key.readBigInt64BE(0);
      // The first write is revision 2. A delete's entry holds no revision of its own.
      if (revision > reached + 1n && revision > 2n) throw new Error(`it lacks revision ${revision - 1n}`);
      const [, , written] = decodeIntegers(value);
      if (written !== 0n && written !== revision)
        throw new Error(`its entry for revision ${revision} is another's`);
      if (revision > reached) reached = revision;
    }
    return true;
  });
}
