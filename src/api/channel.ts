import type { Writable } from 'node:stream';
import { addAbortListener } from 'node:events';
import { pipeline } from 'node:stream/promises';
import {
  Client,
  connectivityState,
  credentials,
  type MethodDefinition,
  type ServiceError,
} from '@grpc/grpc-js';
import type { Credentials } from '../pki/pem.js';
import { ManagerError } from '../runtime/errors.js';
import { HangingUp } from '../runtime/grpc-handshake.js';
import { trustAnchors } from '../runtime/trust-anchors.js';
import { metadataFor } from './access.js';
import { fromStatus } from './grpc-errors.js';

export interface ChannelTls extends Credentials {
  /** The name that the server's certificate must hold. Daemons move, so it is never their address. */
  serverName: string;
}

/** One connection to one daemon. Its calls fail with a `ManagerError` that keeps the daemon's code and hint. */
export class DaemonChannel {
  readonly endpoint: string;
  readonly #client: Client;
  readonly #isSecure: boolean;
  #closed = false;

  constructor({ endpoint, tls }: { endpoint: string; tls?: ChannelTls | undefined }) {
    this.endpoint = endpoint;
    this.#isSecure = tls !== undefined;
    this.#client = new Client(
      `dns:${endpoint}`,
      new HangingUp(
        tls ? credentials.createSsl(trustAnchors(tls.ca), tls.key, tls.cert) : credentials.createInsecure(),
      ),
      {
        ...(tls && {
          'grpc.ssl_target_name_override': tls.serverName,
          'grpc.default_authority': tls.serverName,
        }),
        // With HTTP/2's usual 64 kB, a download from afar would crawl.
        'grpc-node.flow_control_window': 4 << 20,
        'grpc.initial_reconnect_backoff_ms': 100,
        'grpc.max_reconnect_backoff_ms': 1000,
        'grpc.use_local_subchannel_pool': 1,
        'grpc.service_config_disable_resolution': 1,
        'grpc.enable_http_proxy': 0,
        'grpc.enable_channelz': 0,
        'grpc.enable_retries': 0,
      },
    );
  }

  call<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    request: NoInfer<Request>,
    { timeoutMs, onBehalfOf }: { timeoutMs: number; onBehalfOf?: string | undefined },
  ): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#closed)
        throw new ManagerError('unavailable', `the connection to ${this.endpoint} was closed`);
      this.#client.makeUnaryRequest(
        method.path,
        method.requestSerialize,
        method.responseDeserialize,
        request,
        metadataFor(onBehalfOf),
        { deadline: Date.now() + timeoutMs },
        (error, reply) =>
          error ? reject(fromStatus(error, this.endpoint, this.#isSecure)) : resolve(reply as Reply),
      );
    });
  }

  /** Ends quietly when the signal aborts. */
  async *stream<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    request: NoInfer<Request>,
    { signal, onBehalfOf }: { signal?: AbortSignal | undefined; onBehalfOf?: string } = {},
  ): AsyncGenerator<Reply> {
    if (signal?.aborted) return;
    const call = this.#client.makeServerStreamRequest(
      method.path,
      method.requestSerialize,
      method.responseDeserialize,
      request,
      metadataFor(onBehalfOf),
    );

    // Cancelling raises an error on the stream after the loop below has stopped listening.
    call.on('error', () => {});
    using _cancel = signal && addAbortListener(signal, () => call.cancel());
    try {
      yield* call as AsyncIterable<Reply>;
    } catch (error) {
      if (!signal?.aborted) throw fromStatus(error as ServiceError, this.endpoint, this.#isSecure);
    } finally {
      call.cancel();
    }
  }

  /** Sends a request in parts, no faster than the daemon takes them, and stops once it answers. */
  send<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    parts: AsyncIterable<NoInfer<Request>>,
    { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal | undefined },
  ): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const call = this.#client.makeClientStreamRequest(
        method.path,
        method.requestSerialize,
        method.responseDeserialize,
        { deadline: Date.now() + timeoutMs },
        (error, reply) => {
          if (error) reject(fromStatus(error, this.endpoint, this.#isSecure));
          else resolve(reply as Reply);
          call.destroy();
        },
      );
      const giveUp = (reason: Error): void => {
        reject(reason);
        call.cancel();
      };
      signal?.addEventListener('abort', () => giveUp(signal.reason as Error));
      pipeline(parts, call as Writable).catch(giveUp);
    });
  }

  get state(): 'connected' | 'connecting' | 'failed' {
    if (this.#closed) return 'failed';
    const state = this.#client.getChannel().getConnectivityState(true);
    if (state === connectivityState.READY) return 'connected';
    return state === connectivityState.TRANSIENT_FAILURE ? 'failed' : 'connecting';
  }

  /** Resolves once connecting has succeeded or failed, or at the limit. */
  async settled(atMostMs: number): Promise<void> {
    const deadline = Date.now() + atMostMs;
    const channel = this.#client.getChannel();
    while (this.state === 'connecting' && Date.now() < deadline) {
      await new Promise((resolve) =>
        channel.watchConnectivityState(channel.getConnectivityState(false), deadline, resolve),
      );
    }
  }

  /** Calls that are under way run to their end. */
  close(): void {
    this.#closed = true;
    this.#client.close();
  }
}
