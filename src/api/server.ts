import { once } from 'node:events';
import type { Server as TlsServer } from 'node:tls';
import {
  Server,
  type MethodDefinition,
  type sendUnaryData,
  type ServerCredentials,
  type ServerReadableStream,
  type ServerUnaryCall,
  type ServerWritableStream,
} from '@grpc/grpc-js';
import type { Role } from '../pki/roles.js';
import { ManagerError } from '../runtime/errors.js';
import { authorise, type Access } from './access.js';
import { reportFailedHandshakes } from './failed-handshakes.js';
import { toStatus } from './grpc-errors.js';

const LARGEST_REQUEST_BYTES = 1024 * 1024;
const DRAIN_MS = 200;

/** The daemon's one gRPC port. No method can be added without saying who may call it. */
export class RpcServer {
  readonly grpc = new Server({
    'grpc.enable_channelz': 0,
    'grpc.max_receive_message_length': LARGEST_REQUEST_BYTES,
    'grpc.max_concurrent_streams': 128,
    // A caller that vanished never closes its connection. kOps' daemons and clients answer pings at any rate.
    'grpc.keepalive_time_ms': 60_000,
  });
  readonly #watched = new Set<TlsServer>();

  constructor(
    private readonly credentials: ServerCredentials,
    private readonly onFailedHandshake: (caller: string, reason: string) => void = () => {},
  ) {}

  unary<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    access: Access,
    handle: (request: Request, role: Role | undefined) => Promise<NoInfer<Reply>>,
  ): void {
    const handler = (call: ServerUnaryCall<Request, Reply>, reply: sendUnaryData<Reply>): void => {
      void answer(reply, () => handle(call.request, this.#authorise(call, access)));
    };
    this.grpc.register(method.path, handler, method.responseSerialize, method.requestDeserialize, 'unary');
  }

  /** The signal aborts when the caller goes away. Replies are made no faster than the caller reads them. */
  stream<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    access: Access,
    handle: (request: Request, signal: AbortSignal) => AsyncIterable<NoInfer<Reply>>,
  ): void {
    const handler = (call: ServerWritableStream<Request, Reply>): void => {
      const gone = new AbortController();
      call.on('cancelled', () => gone.abort());
      const send = async (): Promise<void> => {
        this.#authorise(call, access);
        for await (const reply of handle(call.request, gone.signal)) {
          if (gone.signal.aborted) return;
          if (!call.write(reply)) await once(call, 'drain', { signal: gone.signal });
        }
        call.end();
      };
      send().catch((error: unknown) => gone.signal.aborted || call.emit('error', toStatus(error)));
    };
    this.grpc.register(
      method.path,
      handler,
      method.responseSerialize,
      method.requestDeserialize,
      'serverStream',
    );
  }

  /** For a call whose request comes in parts. It may answer before it has read them all. */
  receive<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    access: Access,
    handle: (parts: AsyncIterable<Request>, signal: AbortSignal) => Promise<NoInfer<Reply>>,
  ): void {
    const handler = (call: ServerReadableStream<Request, Reply>, reply: sendUnaryData<Reply>): void => {
      const gone = new AbortController();
      call.on('cancelled', () => gone.abort());
      void answer(reply, () => {
        this.#authorise(call, access);
        return handle(call.iterator({ destroyOnReturn: false }) as AsyncIterable<Request>, gone.signal);
      });
    };
    this.grpc.register(
      method.path,
      handler,
      method.responseSerialize,
      method.requestDeserialize,
      'clientStream',
    );
  }

  listen(endpoint: string): Promise<void> {
    return new Promise((resolve, reject) => {
      this.grpc.bindAsync(endpoint, this.credentials, (cause) => {
        if (!cause) return resolve(this.#watchHandshakes());
        const why = /listen E\w+: ([a-z ]+?) [\d[:]/.exec(cause.message)?.[1] ?? cause.message;
        const hint = 'check that --address is on this host, and that no other daemon has this --grpc-port';
        reject(new ManagerError('failed', `cannot listen on ${endpoint}: ${why}`, { hint, cause }));
      });
    });
  }

  async close(): Promise<void> {
    await new Promise((resolve) => {
      this.grpc.tryShutdown(resolve);
      setTimeout(resolve, DRAIN_MS).unref();
    });
    this.grpc.forceShutdown();
  }

  /** grpc-js keeps its TLS servers to itself, and drops what they report. */
  #watchHandshakes(): void {
    for (const server of (this.grpc['http2Servers'] as Map<TlsServer, unknown>).keys()) {
      if (this.#watched.has(server)) continue;
      this.#watched.add(server);
      reportFailedHandshakes(server, this.onFailedHandshake);
    }
  }

  #authorise(call: Parameters<typeof authorise>[0], access: Access): Role | undefined {
    return authorise(call, access, this.credentials._isSecure());
  }
}

async function answer<Reply>(reply: sendUnaryData<Reply>, work: () => Promise<Reply>): Promise<void> {
  try {
    reply(null, await work());
  } catch (error) {
    reply(toStatus(error));
  }
}
