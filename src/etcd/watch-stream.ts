import { EventEmitter } from 'node:events';
import type { ClientHttp2Session, ClientHttp2Stream, IncomingHttpHeaders } from 'node:http2';
import { unescape } from 'node:querystring';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { WatchRequest, WatchResponse } from '../generated/etcd/watch.js';
import type { EtcdClient } from './client.js';
import { connectHttp2 } from './connection.js';

/** gRPC puts a compression flag and a length before each message. */
const FRAME_HEAD_BYTES = 5;
/** Responses up to this size stay whole, so the fields that end a watch always come together. */
const PART_BYTES = 256 * 2 ** 10;

/** A watch that ends when the member loses its etcd leader, rather than falling silent. */
export function openWatch(client: EtcdClient): WatchStream {
  return new WatchStream(connectHttp2(client.endpoint));
}

/**
 * etcd's watch call, with each large response decoded in parts as its bytes arrive.
 *
 * One response holds up to 1,000 revisions, which can be most of the database, and grpc-js would gather it whole.
 * etcd can cut it up itself, but measures a fragment anew for each event that it adds, so that a delete of
 * 100,000 keys costs it 20 s of CPU.
 */
export class WatchStream extends EventEmitter<{ data: [WatchResponse]; error: [unknown]; status: [] }> {
  readonly #call: ClientHttp2Stream;

  constructor(private readonly session: ClientHttp2Session) {
    super();
    const fail = (error: unknown): void => {
      this.emit('error', error);
      this.cancel();
    };
    const checkStatus = (headers: IncomingHttpHeaders): void => {
      const code = Number(headers['grpc-status'] ?? 0);
      if (code !== 0) fail({ code, details: unescape(String(headers['grpc-message'])) });
    };
    const parts = new ResponseParts();
    session.on('error', fail);
    this.#call = session
      .request({
        ':method': 'POST',
        ':path': '/etcdserverpb.Watch/Watch',
        'content-type': 'application/grpc',
        te: 'trailers',
        hasleader: 'true',
      })
      .on('response', checkStatus)
      .on('trailers', checkStatus)
      .on('data', (chunk: Buffer) => {
        try {
          for (const response of parts.completedBy(chunk)) this.emit('data', response);
        } catch (error) {
          fail(error);
        }
      })
      .on('error', (error: Error) => fail(error.cause ?? error))
      .on('end', () => this.emit('status'))
      .on('close', () => this.emit('status'));
  }

  write(request: WatchRequest): void {
    const message = WatchRequest.encode(request).finish();
    const head = Buffer.alloc(FRAME_HEAD_BYTES);
    head.writeUInt32BE(message.length, 1);
    this.#call.write(Buffer.concat([head, message]));
  }

  pause(): void {
    this.#call.pause();
  }

  resume(): void {
    this.#call.resume();
  }

  cancel(): void {
    this.session.destroy();
  }
}

/** Any run of a protobuf message's fields is a message too. All parts of a response but the last are marked `fragment`. */
export class ResponseParts {
  #held: Buffer[] = [];
  #heldBytes = 0;
  #wantedBytes = FRAME_HEAD_BYTES;
  /** The response that is being read, and whether etcd itself has marked it as a fragment. */
  #open: { leftBytes: number; fragment: boolean } | undefined;

  completedBy(chunk: Buffer): WatchResponse[] {
    this.#held.push(chunk);
    this.#heldBytes += chunk.length;
    if (this.#heldBytes < this.#wantedBytes) return [];
    let rest = Buffer.concat(this.#held);
    const parts: WatchResponse[] = [];
    while (this.#open || rest.length >= FRAME_HEAD_BYTES) {
      if (!this.#open) {
        this.#open = { leftBytes: rest.readUInt32BE(1), fragment: false };
        rest = rest.subarray(FRAME_HEAD_BYTES);
      }
      const open = this.#open;
      const isLast = rest.length >= open.leftBytes;
      const sizeBytes = isLast ? open.leftBytes : rest.length < PART_BYTES ? 0 : wholeFieldBytes(rest);
      if (!isLast && sizeBytes === 0) break;
      const part = WatchResponse.decode(rest.subarray(0, sizeBytes));
      open.fragment ||= part.fragment;
      part.fragment = open.fragment || !isLast;
      parts.push(part);
      rest = rest.subarray(sizeBytes);
      open.leftBytes -= sizeBytes;
      if (isLast) this.#open = undefined;
    }
    [this.#held, this.#heldBytes] = [[rest], rest.length];
    // Doubling keeps the copying of one large value in proportion to its size.
    this.#wantedBytes = Math.min(
      this.#open?.leftBytes ?? FRAME_HEAD_BYTES,
      Math.max(PART_BYTES, 2 * rest.length),
    );
    return parts;
  }
}

function wholeFieldBytes(start: Buffer): number {
  const reader = new BinaryReader(start);
  let sizeBytes = 0;
  try {
    for (; reader.pos < reader.len; sizeBytes = reader.pos) reader.skip(reader.tag()[1]);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  return sizeBytes;
}
