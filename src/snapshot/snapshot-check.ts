import { createHash } from 'node:crypto';
import { ManagerError } from '../runtime/errors.js';
import { BOLT_HEADER_BYTES, parseBoltHeader } from './bolt-file.js';

export const TRAILER_BYTES = 32;

export interface Progress {
  doneBytes: number;
  totalBytes: number;
}

/** For long work that can be followed and given up. */
export interface JobOptions {
  onProgress?: ((progress: Progress) => void) | undefined;
  signal?: AbortSignal | undefined;
}

export interface SnapshotCheckOptions extends Pick<JobOptions, 'onProgress'> {
  /** Names the snapshot in errors. */
  what: string;
  /** Called with the size that the header declares, before any byte is passed on. Throw to refuse it. */
  admit?: ((sizeBytes: number) => void | Promise<void>) | undefined;
}

/**
 * Checks a snapshot as it streams by: a database header, exactly the length that it declares, and the
 * SHA-256 trailer. The stream throws before it ends, so that no consumer completes on a bad one.
 */
export class SnapshotCheck {
  sizeBytes = 0;
  /** Set once the stream has ended well. */
  sha256 = '';

  constructor(private readonly options: SnapshotCheckOptions) {}

  async *pass(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    const { what, admit, onProgress } = this.options;
    const hash = createHash('sha256');
    const trailer: Buffer[] = [];
    let head = Buffer.alloc(0);
    let doneBytes = 0;
    for await (let chunk of source) {
      if (this.sizeBytes === 0) {
        chunk = head = Buffer.concat([head, chunk]);
        if (head.length < BOLT_HEADER_BYTES) continue;
        const header = parseBoltHeader(head);
        if (!header) break;
        this.sizeBytes = header.sizeBytes + TRAILER_BYTES;
        await admit?.(this.sizeBytes);
      }
      const databaseBytes = Math.max(0, this.sizeBytes - TRAILER_BYTES - doneBytes);
      doneBytes += chunk.length;
      if (doneBytes > this.sizeBytes) throw this.#damaged(`it goes on past its ${this.sizeBytes} bytes`);
      hash.update(chunk.subarray(0, databaseBytes));
      if (chunk.length > databaseBytes) trailer.push(chunk.subarray(databaseBytes));
      onProgress?.({ doneBytes, totalBytes: this.sizeBytes });
      yield chunk;
    }
    if (this.sizeBytes === 0) throw new ManagerError('damaged', `${what} is not an etcd snapshot`);
    if (doneBytes < this.sizeBytes)
      throw this.#damaged(`it ends after ${doneBytes} of ${this.sizeBytes} bytes`);
    const digest = hash.digest();
    if (!digest.equals(Buffer.concat(trailer))) throw this.#damaged('its checksum does not match');
    this.sha256 = digest.toString('hex');
  }

  #damaged(why: string): ManagerError {
    return new ManagerError('damaged', `${this.options.what} is damaged: ${why}`);
  }
}
