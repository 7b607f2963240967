import type { RevisionChange, KeyEvent } from '../snapshot/revision-changes.js';

const CHANGE_HEAD_BYTES = 24;
const EVENT_HEAD_BYTES = 24;
/** Stands for the value's length in a delete. */
const DELETED = 0xffffffff;
/** A range delete of a few million keys fits. */
export const LARGEST_RECORD_BYTES = 512 * 2 ** 20;

/** Lays a change out as docs/reference/journal.md specifies, in a length-prefixed record, and returns where that ends. */
export function writeRecord(change: RevisionChange, out: Buffer, start: number): number {
  let at = out.writeUInt32BE(recordBytes(change), start);
  at = out.writeBigInt64BE(change.revision, at);
  at = out.writeBigInt64BE(BigInt(change.receivedMs), at);
  at = out.writeUInt32BE(change.events.length, at);
  for (const { key, value, lease, ttlSeconds } of change.events) {
    at = out.writeUInt32BE(key.length, at);
    at = out.writeUInt32BE(value?.length ?? DELETED, at);
    at = out.writeBigInt64BE(lease, at);
    at = out.writeBigInt64BE(BigInt(ttlSeconds), at);
    at += key.copy(out, at);
    at += value?.copy(out, at) ?? 0;
  }
  return at;
}

/** Writes each lease's time to live into records that were made before it was known. */
export function setTtls(records: Buffer, ttlSecondsOf: (lease: bigint) => number): void {
  for (let at = 0; at < records.length;) {
    const end = at + records.readUInt32BE(at);
    for (at += CHANGE_HEAD_BYTES; at < end;) {
      const [keyBytes, valueBytes] = [records.readUInt32BE(at), records.readUInt32BE(at + 4)];
      const lease = records.readBigInt64BE(at + 8);
      if (lease) records.writeBigInt64BE(BigInt(ttlSecondsOf(lease)), at + 16);
      at += EVENT_HEAD_BYTES + keyBytes + (valueBytes === DELETED ? 0 : valueBytes);
    }
  }
}

export function recordBytes({ events }: RevisionChange): number {
  return events.reduce(
    (sum, { key, value }) => sum + EVENT_HEAD_BYTES + key.length + (value?.length ?? 0),
    CHANGE_HEAD_BYTES,
  );
}

/** Yields the records that each chunk completes, holding no more than a chunk and one record. */
export async function* decodeRecords(chunks: AsyncIterable<Buffer>): AsyncGenerator<RevisionChange[]> {
  let held: Buffer[] = [];
  let heldBytes = 0;
  let wantedBytes = 4;
  for await (const chunk of chunks) {
    held.push(chunk);
    heldBytes += chunk.length;
    if (heldBytes < wantedBytes) continue;
    let rest = Buffer.concat(held);
    const changes: RevisionChange[] = [];
    while (rest.length >= (wantedBytes = nextRecordBytes(rest))) {
      changes.push(decodeRecord(rest.subarray(0, wantedBytes)));
      rest = rest.subarray(wantedBytes);
    }
    held = [rest];
    heldBytes = rest.length;
    yield changes;
  }
  if (heldBytes > 0) throw new Error('its last record is cut short');
}

function nextRecordBytes(data: Buffer): number {
  if (data.length < 4) return 4;
  const size = data.readUInt32BE(0);
  if (size < CHANGE_HEAD_BYTES || size > LARGEST_RECORD_BYTES)
    throw new Error(`a record claims ${size} bytes`);
  return size;
}

function decodeRecord(record: Buffer): RevisionChange {
  const revision = record.readBigInt64BE(4);
  const events: KeyEvent[] = [];
  let at = CHANGE_HEAD_BYTES;
  while (at + EVENT_HEAD_BYTES <= record.length) {
    const valueBytes = record.readUInt32BE(at + 4);
    const keyEnd = at + EVENT_HEAD_BYTES + record.readUInt32BE(at);
    const end = valueBytes === DELETED ? keyEnd : keyEnd + valueBytes;
    events.push({
      key: record.subarray(at + EVENT_HEAD_BYTES, keyEnd),
      value: valueBytes === DELETED ? undefined : record.subarray(keyEnd, end),
      lease: record.readBigInt64BE(at + 8),
      ttlSeconds: Number(record.readBigInt64BE(at + 16)),
    });
    at = end;
  }
  if (at !== record.length || events.length === 0 || events.length !== record.readUInt32BE(20)) {
    throw new Error(`the record of revision ${revision} is malformed`);
  }
  return { revision, receivedMs: Number(record.readBigInt64BE(12)), events };
}
