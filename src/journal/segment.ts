import { subtle } from 'node:crypto';
import { promisify } from 'node:util';
import { createGunzip, gzip } from 'node:zlib';
import * as z from 'zod';
import type { Archive } from '../archive/archive.js';
import { lineageSchema, sameLineage } from '../cluster/lineage.js';
import type { Lineage } from '../cluster/lineage.js';
import { ManagerError, hasCode, messageOf } from '../runtime/errors.js';
import { bigintText, parseVersioned, toJson } from '../runtime/json.js';
import type { StoreCall } from '../store/object-store.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import { entryKey } from './entries.js';
import type { JournalEntry } from './entries.js';
import { LARGEST_RECORD_BYTES, decodeRecords } from './records.js';

const FORMAT = 1;
const CHECKSUM_BYTES = 32;
const LONGEST_HEADER_BYTES = 4096;
const LARGEST_SEGMENT_BYTES = LARGEST_RECORD_BYTES + 32 * 2 ** 20;

const headerSchema = z.object({ lineage: lineageSchema, first: bigintText, last: bigintText });

export type Extent = Pick<JournalEntry, 'first' | 'last' | 'timeMs'>;
/** An object that is ready to be stored. */
export interface Sealed extends JournalEntry {
  body: Buffer;
}

/** The records are of the extent's revisions, in order. Compression and hashing run off the event loop. */
export async function sealSegment(lineage: Lineage, extent: Extent, records: Buffer): Promise<Sealed> {
  return wrapSegment(lineage, extent, [await promisify(gzip)(records, { level: 1, chunkSize: 2 ** 18 })]);
}

/** Gzip members can be laid end to end, so a merge compresses nothing again. */
export async function wrapSegment(lineage: Lineage, extent: Extent, packed: Buffer[]): Promise<Sealed> {
  const header = `${toJson({ format: FORMAT, lineage, first: extent.first, last: extent.last })}\n`;
  const content = Buffer.concat([Buffer.from(header), ...packed]);
  return sealed(lineage, 'segment', extent, Buffer.concat([content, await sha256(content)]));
}

export function sealGap(lineage: Lineage, extent: Extent, reason: string): Sealed {
  const text = toJson({ format: FORMAT, lineage, first: extent.first, last: extent.last, reason });
  return sealed(lineage, 'gap', extent, Buffer.from(`${text}\n`));
}

/** Never overwrites. An object of the same name holds the same revisions, so it does as well as ours. */
export async function putSealed(store: Archive, object: Sealed, call: StoreCall = {}): Promise<void> {
  try {
    await store.put(object.key, object.body, { ...call, condition: { ifAbsent: true } });
  } catch (error) {
    // S3 also reports a conflict while another write to the key is under way, and that one may fail.
    if (!hasCode(error, 'conflict') || !(await store.get(object.key, call))) throw error;
  }
}

/** The compressed records, once the checksum and the header hold. Fails with `not-found` or `damaged`. */
export async function fetchSegment(
  store: Archive,
  lineage: Lineage,
  entry: JournalEntry,
  call: StoreCall = {},
): Promise<Buffer> {
  if (entry.sizeBytes > LARGEST_SEGMENT_BYTES) throw damaged(entry, 'it is larger than any segment can be');
  const chunks: Buffer[] = [];
  for await (const chunk of (await store.download(entry.key, call)).body) chunks.push(chunk);
  const body = Buffer.concat(chunks);
  const headerEnd = body.subarray(0, LONGEST_HEADER_BYTES).indexOf('\n');
  if (headerEnd < 0) throw damaged(entry, 'it has no header');
  // First, since a newer format may have another checksum.
  const header = parseVersioned(
    headerSchema,
    FORMAT,
    body.toString('utf8', 0, headerEnd),
    `the header of journal segment ${entry.key}`,
  );
  const content = body.subarray(0, -CHECKSUM_BYTES);
  if (!(await sha256(content)).equals(body.subarray(-CHECKSUM_BYTES))) {
    throw damaged(entry, 'its checksum does not match');
  }
  if (!sameLineage(header.lineage, lineage) || header.first !== entry.first || header.last !== entry.last) {
    throw damaged(
      entry,
      `it holds revisions ${header.first} to ${header.last} of epoch ${header.lineage.epoch} (${header.lineage.token})`,
    );
  }
  return content.subarray(headerEnd + 1);
}

/** Yields each of the segment's revisions once, in order and in batches. */
export async function* unpackSegment(entry: JournalEntry, packed: Buffer): AsyncGenerator<RevisionChange[]> {
  let next = entry.first;
  try {
    for await (const changes of decodeRecords(createGunzip({ chunkSize: 2 ** 19 }).end(packed))) {
      yield changes.filter(({ revision }) => {
        if (revision > next || revision > entry.last)
          throw new Error(`it has revision ${revision} out of turn`);
        // A merge of overlapping segments repeats revisions.
        return revision === next && next++;
      });
    }
  } catch (error) {
    throw damaged(entry, messageOf(error));
  }
  if (next <= entry.last) throw damaged(entry, `it ends before revision ${next}`);
}

function sealed(lineage: Lineage, kind: JournalEntry['kind'], extent: Extent, body: Buffer): Sealed {
  return { kind, ...extent, key: entryKey(lineage, { kind, ...extent }), sizeBytes: body.length, body };
}

async function sha256(data: Buffer): Promise<Buffer> {
  return Buffer.from(await subtle.digest('SHA-256', data));
}

function damaged(entry: JournalEntry, why: string): ManagerError {
  return new ManagerError('damaged', `journal segment ${entry.key} is damaged: ${why}`, {
    hint: `restore to revision ${entry.first - 1n} or earlier, or from a backup taken after revision ${entry.last}`,
  });
}
