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
  type UntypedHandleCall,
} from '@grpc/grpc-js';
import { hasCode, ManagerError } from '../runtime/errors.js';
import { silentLog, type Log } from '../runtime/log.js';
import { authorise, identify, type Access, type Identity, type IncomingCall } from './access.js';
import { callLine, refusalLine } from './audit.js';
import { reportFailedHandshakes } from './failed-handshakes.js';
import { toStatus } from './grpc-errors.js';

const LARGEST_REQUEST_BYTES = 1024 * 1024;
const DRAIN_MS = 200;

/** The daemon's one gRPC port. No method can be added without saying who may call it, or escape the audit trail. */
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
    private readonly log: Log = silentLog,
  ) {}

  unary<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    access: Access,
    handle: (request: Request, caller: Identity) => Promise<NoInfer<Reply>>,
  ): void {
    this.#register(method, 'unary', (call: ServerUnaryCall<Request, Reply>, reply: sendUnaryData<Reply>) => {
      const work = (caller: Identity): Promise<Reply> => handle(call.request, caller);
      answer(reply, this.#admit(call, method, access, work));
    });
  }

  /** The signal aborts when the caller goes away. Replies are made no faster than the caller reads them. */
  stream<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    access: Access,
    handle: (request: Request, signal: AbortSignal, caller: Identity) => AsyncIterable<NoInfer<Reply>>,
  ): void {
    this.#register(method, 'serverStream', (call: ServerWritableStream<Request, Reply>) => {
      const gone = whenGone(call);
      const send = async (caller: Identity): Promise<void> => {
        for await (const reply of handle(call.request, gone, caller)) {
          if (gone.aborted) return;
          if (!call.write(reply)) await once(call, 'drain', { signal: gone });
        }
        call.end();
      };
      this.#admit(call, method, access, send).catch(
        (error: unknown) => gone.aborted || call.emit('error', toStatus(error)),
      );
    });
  }

  /** For a call whose request comes in parts. It may answer before it has read them all. */
  receive<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    access: Access,
    handle: (parts: AsyncIterable<Request>, signal: AbortSignal, caller: Identity) => Promise<NoInfer<Reply>>,
  ): void {
    this.#register(
      method,
      'clientStream',
      (call: ServerReadableStream<Request, Reply>, reply: sendUnaryData<Reply>) => {
        const parts = call.iterator({ destroyOnReturn: false }) as AsyncIterable<Request>;
        const work = (caller: Identity): Promise<Reply> => handle(parts, whenGone(call), caller);
        answer(reply, this.#admit(call, method, access, work));
      },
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

  #register<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    type: string,
    handler: UntypedHandleCall,
  ): void {
    this.grpc.register(method.path, handler, method.responseSerialize, method.requestDeserialize, type);
  }

  /** grpc-js keeps its TLS servers to itself, and drops what they report. */
  #watchHandshakes(): void {
    for (const server of (this.grpc['http2Servers'] as Map<TlsServer, unknown>).keys()) {
      if (this.#watched.has(server)) continue;
      this.#watched.add(server);
      reportFailedHandshakes(server, this.onFailedHandshake);
    }
  }

  /** An admin's call is logged before it runs, so that not even a crash can hide it. */
  async #admit<T>(
    call: IncomingCall & { request?: unknown },
    { path }: { path: string },
    access: Access,
    work: (caller: Identity) => Promise<T>,
  ): Promise<T> {
    const caller = identify(call);
    try {
      if (this.credentials._isSecure()) authorise(caller, access);
      if (access === 'admin') this.log.info(callLine(caller, path, call.request));
      return await work(caller);
    } catch (error) {
      if (access === 'admin' || hasCode(error, 'denied')) this.log.warn(refusalLine(caller, path, error));
      throw error;
    }
  }
}

function whenGone(call: NodeJS.EventEmitter): AbortSignal {
  const gone = new AbortController();
  call.on('cancelled', () => gone.abort());
  return gone.signal;
}

function answer<Reply>(reply: sendUnaryData<Reply>, work: Promise<Reply>): void {
  work.then(
    (value) => reply(null, value),
    (error: unknown) => reply(toStatus(error)),
  );
}
