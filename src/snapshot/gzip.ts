import { availableParallelism } from 'node:os';
import { pipeline } from 'node:stream';
import { promisify } from 'node:util';
import { createGunzip, gzip } from 'node:zlib';
import { ManagerError } from '../runtime/errors.js';

const BLOCK_BYTES = 1 << 20;
const OUTPUT_BYTES = 1 << 19;

/** Node has four worker threads, and files and DNS need one. */
const BLOCKS_AT_ONCE = Math.min(3, availableParallelism() + 1);

/** Three times as fast as the default, for about a tenth more bytes. etcd needs the CPU more. */
const LEVEL = 1;

const gzipBlock = promisify(gzip);

/** Compresses blocks side by side, each as a gzip member. gunzip and Go read the members as one stream. */
export async function* parallelGzip(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const running: Promise<Buffer>[] = [];
  for await (const block of blocksOf(source)) {
    const packed = gzipBlock(block, { level: LEVEL, chunkSize: OUTPUT_BYTES });
    // It is awaited in its turn, or never if the stream ends early.
    packed.catch(() => {});
    running.push(packed);
    const oldest = running.length >= BLOCKS_AT_ONCE ? running.shift() : undefined;
    if (oldest) yield await oldest;
  }
  for (const packed of running) yield await packed;
}

async function* blocksOf(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let chunks: Buffer[] = [];
  let sizeBytes = 0;
  for await (const chunk of source) {
    chunks.push(chunk);
    sizeBytes += chunk.length;
    if (sizeBytes < BLOCK_BYTES) continue;
    yield Buffer.concat(chunks);
    chunks = [];
    sizeBytes = 0;
  }
  if (sizeBytes > 0) yield Buffer.concat(chunks);
}

/** Unpacks no further than its reader reads. Bad gzip data is `damaged`; the source's own errors pass through. */
export async function* gunzip(source: AsyncIterable<Buffer>, what: string): AsyncGenerator<Buffer> {
  try {
    // A failure reaches the reader through the last stream.
    yield* pipeline(source, createGunzip({ chunkSize: OUTPUT_BYTES }), () => {}) as AsyncIterable<Buffer>;
  } catch (cause) {
    if (!(cause instanceof Error && 'code' in cause && /^Z_(DATA|BUF)_ERROR$/.test(String(cause.code))))
      throw cause;
    throw new ManagerError('damaged', `${what} is damaged: it does not unpack (${cause.message})`, { cause });
  }
}
