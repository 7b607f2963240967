// The body of an age file (https://age-encryption.org/v1), with Node's ciphers: they are eight times as fast as
// the library's.
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import { ManagerError, messageOf } from '../../runtime/errors.js';
import { newHeader, openHeader } from './age-header.js';

const CIPHER = 'chacha20-poly1305';
const CHUNK_BYTES = 64 * 1024;
const TAG_BYTES = 16;
const NONCE_BYTES = 16;
/** A header's last line is `--- `, a MAC in 43 characters and a line end. */
const MAC_MARK = '\n--- ';
const MAC_BYTES = 44;
const LONGEST_HEADER_BYTES = 16 * 1024;

type Bytes = Iterable<Buffer> | AsyncIterable<Buffer>;

export async function* encrypt(source: Bytes, recipients: string[]): AsyncGenerator<Buffer> {
  const { header, fileKey } = await newHeader(recipients);
  const nonce = randomBytes(NONCE_BYTES);
  const key = payloadKey(fileKey, nonce);
  yield Buffer.concat([header, nonce]);
  yield* inChunks(source, CHUNK_BYTES, (chunk, chunkNonce) => {
    const cipher = createCipheriv(CIPHER, key, chunkNonce, { authTagLength: TAG_BYTES });
    return [cipher.update(chunk), cipher.final(), cipher.getAuthTag()];
  });
}

export interface DecryptOptions {
  identities: string[];
  /** Makes the error for a file that is malformed, changed or cut short. */
  damaged: (why: string) => Error;
  /** Makes the error for a file that is for none of the identities. */
  locked: () => Error;
}

/** Yields only bytes whose tag has held. That shows that they are one file's, and not who wrote the file. */
export async function* decrypt(source: Bytes, options: DecryptOptions): AsyncGenerator<Buffer> {
  const { identities, damaged, locked } = options;
  let key: Buffer | undefined;
  async function* body(): AsyncGenerator<Buffer> {
    let head = Buffer.alloc(0);
    for await (const bytes of source) {
      if (key) {
        yield bytes;
        continue;
      }
      head = Buffer.concat([head, bytes]);
      const mark = head.subarray(0, LONGEST_HEADER_BYTES).indexOf(MAC_MARK);
      if (mark < 0 && head.length > LONGEST_HEADER_BYTES) break;
      const end = mark + MAC_MARK.length + MAC_BYTES;
      if (mark < 0 || head.length < end + NONCE_BYTES) continue;
      const fileKey = await openHeader(head.subarray(0, end), identities).catch((error: unknown) => {
        throw error instanceof ManagerError ? damaged(messageOf(error)) : error;
      });
      if (!fileKey) throw locked();
      key = payloadKey(fileKey, head.subarray(end, end + NONCE_BYTES));
      yield head.subarray(end + NONCE_BYTES);
    }
  }
  yield* inChunks(body(), CHUNK_BYTES + TAG_BYTES, (chunk, nonce) => {
    if (!key) throw damaged('it has no age header');
    try {
      const decipher = createDecipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
      decipher.setAuthTag(chunk.subarray(-TAG_BYTES));
      return [decipher.update(chunk.subarray(0, -TAG_BYTES)), decipher.final()];
    } catch {
      throw damaged('it was changed or cut short after it was encrypted');
    }
  });
}

function payloadKey(fileKey: Uint8Array, nonce: Buffer): Buffer {
  return Buffer.from(hkdfSync('sha256', fileKey, nonce, 'payload', 32));
}

/** A chunk's nonce holds its number and whether it is the last, so a full chunk waits until more bytes have come. */
async function* inChunks(
  source: Bytes,
  chunkBytes: number,
  convert: (chunk: Buffer, nonce: Buffer) => Buffer[],
): AsyncGenerator<Buffer> {
  const nonce = Buffer.alloc(12);
  let count = 0;
  const next = (chunk: Buffer, isLast: boolean): Buffer[] => {
    nonce.writeUIntBE(count++, 5, 6);
    nonce[11] = Number(isLast);
    return convert(chunk, nonce);
  };
  let held: Buffer = Buffer.alloc(0);
  for await (let bytes of source) {
    const done: Buffer[] = [];
    while (held.length + bytes.length > chunkBytes) {
      const taken = chunkBytes - held.length;
      const part = bytes.subarray(0, taken);
      done.push(...next(held.length > 0 ? Buffer.concat([held, part]) : part, false));
      [held, bytes] = [held.subarray(0, 0), bytes.subarray(taken)];
    }
    held = held.length > 0 ? Buffer.concat([held, bytes]) : bytes;
    if (done.length > 0) yield Buffer.concat(done);
  }
  yield Buffer.concat(next(held, true));
}
