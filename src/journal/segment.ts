import { subtle } from 'node:crypto';
import { promisify } from 'node:util';
import { createGunzip, gzip } from 'node:zlib';
import * as z from 'zod';
import type { Archive } from '../archive/archive.js';
import { decryptObject, encryptObject } from '../archive/encryption/signed-object.js';
import { writerOf } from '../archive/encryption/trust.js';
import { lineageSchema, sameLineage, type Lineage } from '../cluster/lineage.js';
import { ManagerError, hasCode, messageOf } from '../runtime/errors.js';
import { bigintText, parseVersioned, toJson } from '../runtime/json.js';
import type { StoreCall } from '../store/object-store.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import { entryKey, type JournalEntry } from './entries.js';
import { LARGEST_RECORD_BYTES, decodeRecords } from './records.js';

const FORMAT = 1;
const CHECKSUM_BYTES = 32;
const LONGEST_HEADER_BYTES = 4096;
const LARGEST_SEGMENT_BYTES = LARGEST_RECORD_BYTES + 32 * 2 ** 20;

const headerSchema = z.object({ lineage: lineageSchema, first: bigintText, last: bigintText });
type Header = z.infer<typeof headerSchema>;

export type Extent = Pick<JournalEntry, 'first' | 'last' | 'timeMs'>;
/** An object that is ready to be stored. */
export interface Sealed extends JournalEntry {
  lineage: Lineage;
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

/**
 * Encrypts it if the cluster has a key by now, and gives the entry that was stored. It never overwrites: an object
 * of the same name holds the same revisions, so it does as well as ours.
 */
export async function putSealed(store: Archive, object: Sealed, call: StoreCall = {}): Promise<JournalEntry> {
  const { lineage, body: content, ...plain } = object;
  const writer = writerOf(store);
  const entry = { ...plain, ...(writer && { keyId: writer.key.id }) };
  const key = entryKey(lineage, entry);
  const body = writer ? await encryptObject(writer, key, content) : content;
  try {
    await store.put(key, body, { ...call, condition: { ifAbsent: true } });
  } catch (error) {
    // S3 also reports a conflict while another write to the key is under way, and that one may fail.
    if (!hasCode(error, 'conflict') || !(await store.get(key, call))) throw error;
  }
  return { ...entry, key, sizeBytes: body.length };
}

/** An entry's bytes as they are stored, and its content once the signature holds, if it has one. */
export async function fetchEntry(
  store: Archive,
  entry: JournalEntry,
  call: StoreCall,
): Promise<{ stored: Buffer; content: Buffer }> {
  if (entry.sizeBytes > LARGEST_SEGMENT_BYTES) throw damaged(entry, 'it is larger than any segment can be');
  const { key, keyId, isMirrors } = entry;
  const chunks: Buffer[] = [];
  const copy = (isMirrors && store.mirror) || store;
  for await (const chunk of (await copy.download(key, call)).body) chunks.push(chunk);
  const stored = Buffer.concat(chunks);
  if (!keyId) return { stored, content: stored };
  const named = { key, keyId, what: nameOf(entry), hint: hintFor(entry) };
  return { stored, content: await decryptObject(store, named, stored) };
}

/** The compressed records, once the checksum and the header hold. Fails with `not-found` or `damaged`. */
export async function fetchSegment(
  store: Archive,
  lineage: Lineage,
  entry: JournalEntry,
  call: StoreCall = {},
): Promise<Buffer> {
  const { header, packed } = await openSegment(entry, (await fetchEntry(store, entry, call)).content);
  if (!sameLineage(header.lineage, lineage)) throw misplaced(entry, header);
  return packed;
}

/** Checks a segment's content against its checksum and the revisions in its name. */
export async function openSegment(
  entry: JournalEntry,
  body: Buffer,
): Promise<{ header: Header; packed: Buffer }> {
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
  if (header.first !== entry.first || header.last !== entry.last) throw misplaced(entry, header);
  return { header, packed: content.subarray(headerEnd + 1) };
}

/** Yields each of the segment's revisions once, in order and in batches. */
export async function* unpackSegment(entry: JournalEntry, packed: Buffer): AsyncGenerator<RevisionChange[]> {
  let next = entry.first;
  try {
    for await (const changes of decodeRecords(createGunzip({ chunkSize: 2 ** 19 }).end(packed))) {
      yield changes.filter(({ revision }) => {
        if (revision > next || revision > entry.last)
          throw new Error(`it has revision ${revision} out of order`);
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
  return {
    kind,
    ...extent,
    key: entryKey(lineage, { kind, ...extent }),
    sizeBytes: body.length,
    lineage,
    body,
  };
}

async function sha256(data: Buffer): Promise<Buffer> {
  return Buffer.from(await subtle.digest('SHA-256', data));
}

function misplaced(entry: JournalEntry, { first, last, lineage }: Header): ManagerError {
  return damaged(
    entry,
    `it holds revisions ${first} to ${last} of epoch ${lineage.epoch} (${lineage.token})`,
  );
}

function damaged(entry: JournalEntry, why: string): ManagerError {
  return new ManagerError('damaged', `${nameOf(entry)} is damaged: ${why}`, { hint: hintFor(entry) });
}

function nameOf({ key, isMirrors }: JournalEntry): string {
  return `journal segment ${key}${isMirrors ? ' in the mirror' : ''}`;
}

function hintFor({ first, last }: JournalEntry): string {
  return `restore to revision ${first - 1n} or earlier, or from a backup taken after revision ${last}`;
}
