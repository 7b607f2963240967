import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { createReadStream } from 'node:fs';
import { appendFile, readdir, truncate } from 'node:fs/promises';
import path from 'node:path';
import { ManagerError } from '../runtime/errors.js';
import { decodeIntegers } from './integer-fields.js';

// etcd's write-ahead log: each record has a length word, padding to 8 bytes, and a CRC-32C that runs on from the last.
const ENTRY = 2;
const STATE = 3;
const CRC_SEED = 4;
const SNAPSHOT = 5;
const WORD_BYTES = 8;
const SECTOR_BYTES = 512;

interface Tail {
  /** Where the last sound record ends, and its checksum. */
  offset: number;
  crc: number;
  state?: { term: bigint; vote: bigint; commit: bigint };
  entry?: { term: bigint; index: bigint } | undefined;
  snapshot?: { term: bigint; index: bigint } | undefined;
}

/**
 * Marks every entry in a copy of a member's log as committed.
 *
 * etcd syncs entries before it acknowledges them, but not its commit index, and `--force-new-cluster`
 * discards what lies past that index: a killed member would lose its last acknowledged writes. Keeping
 * them all is what Raft itself does when this member wins an election.
 */
export async function commitWholeLog(walDir: string): Promise<void> {
  const { last, offset, crc, state, entry } = await readLog(walDir);
  if (!state || !entry || entry.index <= state.commit) return;

  const data = new BinaryWriter();
  [entry.term > state.term ? entry.term : state.term, state.vote, entry.index].forEach((value, at) =>
    data.tag(at + 1, WireType.Varint).uint64(value),
  );
  await truncate(last, offset);
  await appendFile(last, frame(STATE, crc, data.finish()));
}

/** How many entries at the end of a stopped member's log it does not know to be committed. */
export async function uncommittedEntries(walDir: string): Promise<bigint> {
  const { state, entry } = await readLog(walDir);
  return state && entry && entry.index > state.commit ? entry.index - state.commit : 0n;
}

/** The last entry of a stopped member's log. One that installed a snapshot may be committed beyond it. */
export async function endOfLog(walDir: string): Promise<{ term: bigint; index: bigint; committed: bigint }> {
  const { state, entry = { term: 0n, index: 0n }, snapshot } = await readLog(walDir);
  const committed = state?.commit ?? 0n;
  const isInstalled = snapshot && snapshot.index > entry.index && snapshot.index <= committed;
  return { ...(isInstalled ? snapshot : entry), committed };
}

/** Passes every entry in a member's log to `onEntry`, and gives the index of the snapshot that etcd would start from. */
export async function scanLog(walDir: string, onEntry: (entry: Uint8Array) => void): Promise<bigint> {
  let index = 0n;
  for (const file of await logFiles(walDir)) index = (await readTail(file, onEntry)).snapshot?.index ?? index;
  return index;
}

async function logFiles(walDir: string): Promise<string[]> {
  const names = (await readdir(walDir)).filter((name) => name.endsWith('.wal')).sort();
  return names.map((name) => path.join(walDir, name));
}

async function readLog(walDir: string): Promise<Tail & { last: string }> {
  const [last, ...earlier] = (await logFiles(walDir)).reverse();
  if (!last) throw new ManagerError('not-found', `${walDir} holds no log`);
  const tail = await readTail(last);
  // A file that has just been started holds no entry yet.
  for (const file of earlier) {
    if (tail.entry) break;
    const { entry, snapshot } = await readTail(file);
    tail.entry = entry;
    tail.snapshot ??= snapshot;
  }
  return { ...tail, last };
}

async function readTail(file: string, onEntry?: (entry: Uint8Array) => void): Promise<Tail> {
  const tail: Tail = { offset: 0, crc: 0 };
  let unread = Buffer.alloc(0);
  for await (const chunk of createReadStream(file, { highWaterMark: 1 << 20 }) as AsyncIterable<Buffer>) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= WORD_BYTES) {
      const length = unread.readUIntLE(0, 6);
      if (length === 0) return tail;
      const end = WORD_BYTES + length + (unread.readUInt8(7) & 7);
      if (unread.length < end) break;
      if (!take(unread.subarray(WORD_BYTES, WORD_BYTES + length), tail, onEntry)) {
        if (isTorn(unread.subarray(WORD_BYTES, end), tail.offset + WORD_BYTES)) return tail;
        throw new ManagerError(
          'damaged',
          `etcd's log ${path.basename(file)} is damaged at byte ${tail.offset}`,
        );
      }
      tail.offset += end;
      unread = unread.subarray(end);
    }
  }
  return tail;
}

/** Notes a record in the tail, or returns false if it is not sound. */
function take(bytes: Buffer, tail: Tail, onEntry?: (entry: Uint8Array) => void): boolean {
  const record = decodeRecord(bytes);
  if (!record || (record.type !== CRC_SEED && record.crc !== crc32c(tail.crc, record.data))) return false;
  tail.crc = record.crc;
  if (record.type === ENTRY) {
    const [, term, index] = decodeIntegers(record.data);
    tail.entry = { term, index };
    onEntry?.(record.data);
  } else if (record.type === STATE) {
    const [term, vote, commit] = decodeIntegers(record.data);
    tail.state = { term, vote, commit };
  } else if (record.type === SNAPSHOT) {
    const [index, term] = decodeIntegers(record.data);
    tail.snapshot = { term, index };
  }
  return true;
}

function decodeRecord(bytes: Buffer): { type: number; crc: number; data: Uint8Array } | undefined {
  try {
    const reader = new BinaryReader(bytes);
    const after = <T>(field: number, read: () => T): T => {
      if (reader.tag()[0] !== field) throw new RangeError();
      return read();
    };
    const type = after(1, () => reader.uint32());
    const crc = after(2, () => reader.uint32());
    return { type, crc, data: reader.pos < reader.len ? after(3, () => reader.bytes()) : new Uint8Array() };
  } catch {
    return undefined;
  }
}

/** As etcd judges it: a write that was cut short leaves a sector of the file's preallocated zeros. */
function isTorn(bytes: Buffer, offset: number): boolean {
  for (let at = 0; at < bytes.length;) {
    const end = at + SECTOR_BYTES - ((offset + at) % SECTOR_BYTES);
    if (bytes.subarray(at, end).every((byte) => byte === 0)) return true;
    at = end;
  }
  return false;
}

function frame(type: number, previousCrc: number, data: Uint8Array): Buffer {
  const writer = new BinaryWriter().tag(1, WireType.Varint).uint32(type);
  writer.tag(2, WireType.Varint).uint32(crc32c(previousCrc, data));
  const record = writer.tag(3, WireType.LengthDelimited).bytes(data).finish();
  const padding = -record.length & 7;
  const framed = Buffer.alloc(WORD_BYTES + record.length + padding);
  framed.writeUInt32LE(record.length, 0);
  if (padding > 0) framed.writeUInt8(0x80 | padding, 7);
  framed.set(record, WORD_BYTES);
  return framed;
}

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

function crc32c(previous: number, data: Uint8Array): number {
  let crc = ~previous;
  for (let at = 0; at < data.length; at++)
    crc = (CRC_TABLE[(crc ^ (data[at] ?? 0)) & 0xff] ?? 0) ^ (crc >>> 8);
  return ~crc >>> 0;
}
