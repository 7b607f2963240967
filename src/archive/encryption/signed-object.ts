// A small object, such as a journal segment, as an age file. Inside is a line with the signature, and then the content.
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { ManagerError } from '../../runtime/errors.js';
import { parseVersioned, toJson } from '../../runtime/json.js';
import type { Archive } from '../archive.js';
import { decrypt, encrypt } from './age.js';
import { notAuthentic, signatureOf, signatureSchema, signerOf } from './signature.js';
import { holdsKey, keyringOf, missingKey, type Writer } from './trust.js';

const FORMAT = 1;
const LONGEST_LINE_BYTES = 1024;

const lineSchema = z.object({ signature: signatureSchema });

export function encryptObject(writer: Writer, objectKey: string, content: Buffer): Promise<Buffer> {
  const line = toJson({ format: FORMAT, signature: signatureOf(writer.key, objectKey, digestOf(content)) });
  return joined(encrypt([Buffer.from(`${line}\n`), content], writer.recipients));
}

/** Gives the content only if the key `keyId` signed it under this very name. */
export async function decryptObject(
  store: Archive,
  { key, keyId, what, hint }: { key: string; keyId: string; what: string; hint: string },
  stored: Buffer,
): Promise<Buffer> {
  const damaged = (why: string): ManagerError =>
    new ManagerError('damaged', `${what} is damaged: ${why}`, { hint });
  const plain = await joined(
    decrypt([stored], {
      identities: keyringOf(store).keys.map(({ identity }) => identity),
      damaged,
      // A key is always a reader of what it signs.
      locked: () => (holdsKey(store, keyId) ? notAuthentic(what, hint) : missingKey(store, what, keyId)),
    }),
  );
  const end = plain.subarray(0, LONGEST_LINE_BYTES).indexOf('\n');
  if (end < 0) throw notAuthentic(what, hint);
  const line = plain.toString('utf8', 0, end);
  const { signature } = parseVersioned(lineSchema, FORMAT, line, `the signature of ${what}`);
  const content = plain.subarray(end + 1);
  if (signerOf(signature, key, digestOf(content)) !== keyId) throw notAuthentic(what, hint);
  return content;
}

function digestOf(content: Buffer): string {
  return createHash('sha256').update(content).digest('hex');
}

async function joined(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  const all: Buffer[] = [];
  for await (const chunk of chunks) all.push(chunk);
  return Buffer.concat(all);
}
