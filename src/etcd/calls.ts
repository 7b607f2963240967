import {
  status as grpcStatus,
  Metadata,
  type CallOptions as GrpcOptions,
  type ClientReadableStream,
  type ClientUnaryCall,
  type ServiceError,
} from '@grpc/grpc-js';
import type { Etcd3, ISnapshotResponse, Services } from 'etcd3';
import { formatDuration } from '../runtime/duration.js';
import { ManagerError, messageOf, type ErrorCode } from '../runtime/errors.js';
import { tlsFaultIn } from '../runtime/tls-fault.js';

export interface CallOptions {
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface SnapshotOptions {
  /** How long etcd may send nothing while the reader is waiting. */
  stallMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export const DEFAULT_TIMEOUT_MS = 5000;
const DEFAULT_STALL_MS = 60_000;

type Unary<T> = (
  request: object,
  metadata: Metadata,
  options: GrpcOptions,
  callback: (error: ServiceError | null, response: T) => void,
) => ClientUnaryCall;

/**
 * Calls on the library's gRPC stubs. Its own wrappers cannot be cancelled, lose the status code,
 * misspell HashKV, and drop every connection after one failure.
 */
export class Calls {
  constructor(
    private readonly etcd: Etcd3,
    private readonly url: string,
  ) {}

  async unary<T>(
    method: `${keyof typeof Services}.${string}`,
    request: object,
    { timeoutMs = DEFAULT_TIMEOUT_MS, signal, needsLeader }: CallOptions & { needsLeader?: boolean } = {},
  ): Promise<T> {
    let call: ClientUnaryCall | undefined;
    const cancel = (): void => call?.cancel();
    signal?.addEventListener('abort', cancel);
    try {
      const invoke = await this.#stub<Unary<T>>(method);
      signal?.throwIfAborted();
      const metadata = new Metadata();
      if (needsLeader) metadata.set('hasleader', 'true');
      return await new Promise<T>((resolve, reject) => {
        call = invoke(request, metadata, { deadline: Date.now() + timeoutMs }, (error, response) =>
          error ? reject(error) : resolve(response),
        );
      });
    } catch (error) {
      throw etcdError(this.url, error, timeoutMs);
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }

  /** Reads until the stream ends: `remaining_bytes` reaches 0 before the checksum is sent. */
  async *snapshot({ signal, stallMs = DEFAULT_STALL_MS }: SnapshotOptions): AsyncGenerator<Buffer> {
    let stream: ClientReadableStream<ISnapshotResponse> | undefined;
    let timer: NodeJS.Timeout | undefined;
    const fail = (reason: string): unknown => stream?.destroy(new Error(reason));
    const cancel = (): unknown => fail('the snapshot was cancelled');
    const stall = (): unknown => fail(`the snapshot stalled for ${formatDuration(stallMs)}`);
    signal?.addEventListener('abort', cancel);
    try {
      const open =
        await this.#stub<(request: object) => ClientReadableStream<ISnapshotResponse>>(
          'Maintenance.Snapshot',
        );
      signal?.throwIfAborted();
      // Cancelling below raises an error that nobody is reading any more.
      stream = open({}).on('error', () => {});
      timer = setTimeout(stall, stallMs);
      for await (const message of stream as AsyncIterable<ISnapshotResponse>) {
        clearTimeout(timer);
        yield message.blob;
        timer = setTimeout(stall, stallMs);
      }
    } catch (error) {
      throw etcdError(this.url, error);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', cancel);
      stream?.cancel();
    }
  }

  #stub<F>(method: string): Promise<F> {
    const [service, name] = method.split('.') as [keyof typeof Services, string];
    return this.etcd['pool'].withConnection(service, ({ client }) => {
      const invoke = Reflect.get(client, name) as (...args: unknown[]) => unknown;
      return invoke.bind(client) as F;
    });
  }
}

/** What etcd tells a caller that lacks the role for a call while its auth is on. */
export const REFUSED_BY_AUTH =
  /(etcdserver|auth): (user name is empty|permission denied|user (name )?not found)/;

/** etcd gives these the codes of lasting refusals, but they pass by themselves. */
const PASSING = /too many requests|in sync with leader|not capable|revision (in header|of auth store) is old/;

function codeOf(status: unknown, text: string): ErrorCode {
  if (PASSING.test(text)) return 'unavailable';
  switch (status) {
    case grpcStatus.NOT_FOUND:
      return 'not-found';
    case grpcStatus.INVALID_ARGUMENT:
    case grpcStatus.ALREADY_EXISTS:
    case grpcStatus.PERMISSION_DENIED:
    case grpcStatus.RESOURCE_EXHAUSTED:
    case grpcStatus.FAILED_PRECONDITION:
    case grpcStatus.OUT_OF_RANGE:
    case grpcStatus.UNIMPLEMENTED:
    case grpcStatus.DATA_LOSS:
    case grpcStatus.UNAUTHENTICATED:
      return 'refused';
    default:
      // Older releases send some refusals with no code of their own.
      return /not enough started members/.test(text) ? 'refused' : 'unavailable';
  }
}

export function etcdError(url: string, cause: unknown, timeoutMs?: number): ManagerError {
  const { code, details = messageOf(cause) } = cause as Partial<ServiceError>;
  const text =
    code === grpcStatus.DEADLINE_EXCEEDED && timeoutMs !== undefined
      ? `no answer within ${formatDuration(timeoutMs)}`
      : details.replace(/^No connection established\. Last error: (Error: )?|\.? ?Resolution note:.*$/gs, '');
  const rejection = details.startsWith('No connection established') ? tlsFaultIn(text) : undefined;
  if (rejection)
    return new ManagerError('unavailable', `etcd at ${url}: the TLS handshake failed: ${rejection}`, {
      cause,
    });
  const hint = text.endsWith('unhealthy cluster')
    ? 'etcd changes its members only once they have been connected for 5 s'
    : undefined;
  return new ManagerError(codeOf(code, text), `etcd at ${url}: ${text.trim()}`, { cause, hint });
}
