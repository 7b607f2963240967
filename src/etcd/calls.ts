import { addAbortListener } from 'node:events';
import {
  status as grpcStatus,
  Metadata,
  type CallOptions as GrpcOptions,
  type ClientDuplexStream,
  type ClientReadableStream,
  type MethodDefinition,
  type ClientUnaryCall,
  type ServiceError,
} from '@grpc/grpc-js';
import type { Etcd3, ISnapshotResponse, Services } from 'etcd3';
import { cancelledOr, untilStalled } from '../runtime/deadline.js';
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
type Method = `${keyof typeof Services}.${string}`;

interface Connection {
  raw: Etcd3;
  url: string;
}

export type EtcdStream = ClientDuplexStream<object, unknown>;

type Unary<T> = (
  request: object,
  metadata: Metadata,
  options: GrpcOptions,
  callback: (error: ServiceError | null, response: T) => void,
) => ClientUnaryCall;

/**
 * A call on the library's gRPC stub, with a deadline, a signal and our own errors. Its own wrappers cannot be
 * cancelled, lose the status code, misspell HashKV, and drop every connection after one failure.
 */
export async function callEtcd<T>(
  client: Connection,
  method: Method,
  request: object,
  { timeoutMs = DEFAULT_TIMEOUT_MS, signal, needsLeader }: CallOptions & { needsLeader?: boolean } = {},
): Promise<T> {
  let call: ClientUnaryCall | undefined;
  using _cancel = signal && addAbortListener(signal, () => call?.cancel());
  try {
    const { invoke } = await stubOf<Unary<T>>(client, method);
    signal?.throwIfAborted();
    const metadata = needsLeader ? needingLeader() : new Metadata();
    return await new Promise<T>((resolve, reject) => {
      call = invoke(request, metadata, { deadline: Date.now() + timeoutMs }, (error, response) =>
        error ? reject(error) : resolve(response),
      );
    });
  } catch (error) {
    throw etcdError(client.url, error, timeoutMs);
  }
}

/** Reads until the stream ends: `remaining_bytes` reaches 0 before the checksum is sent. */
export async function* streamSnapshot(client: Connection, options: SnapshotOptions): AsyncGenerator<Buffer> {
  async function* blobs(ended: AbortSignal): AsyncGenerator<Buffer> {
    const { invoke } = await stubOf<(request: object) => ClientReadableStream<unknown>>(
      client,
      'Maintenance.Snapshot',
    );
    // Cancelling raises an error that nobody is reading any more.
    const stream = invoke({}).on('error', () => {});
    addAbortListener(ended, () => stream.cancel());
    for await (const { blob } of stream as AsyncIterable<ISnapshotResponse>) yield blob;
  }
  try {
    yield* untilStalled(blobs, { ...options, what: 'the snapshot' });
  } catch (error) {
    throw etcdError(client.url, cancelledOr(error, options.signal));
  }
}

/** A stream that ends when the member loses its etcd leader, rather than falling silent. */
export async function openStream(client: Connection, method: Method): Promise<EtcdStream> {
  return (await stubOf<(metadata: Metadata) => EtcdStream>(client, method)).invoke(needingLeader());
}

/** The library's stub of one method. `serialize` turns its request into protobuf. */
export function stubOf<Invoke>(
  { raw }: Connection,
  method: Method,
): Promise<{ invoke: Invoke; serialize: (request: object) => Buffer }> {
  const [service, name] = method.split('.') as [keyof typeof Services, string];
  return raw['pool'].withConnection(service, ({ client }) => {
    const stub = Reflect.get(client, name) as (() => unknown) & MethodDefinition<object, unknown>;
    return { invoke: stub.bind(client) as Invoke, serialize: stub.requestSerialize };
  });
}

function needingLeader(): Metadata {
  const metadata = new Metadata();
  metadata.set('hasleader', 'true');
  return metadata;
}

/** What etcd tells a caller that lacks the role for a call while its auth is on. */
export const REFUSED_BY_AUTH =
  /(etcdserver|auth): (user name is empty|permission denied|user (name )?not found)/;

const REFUSALS: unknown[] = [
  grpcStatus.INVALID_ARGUMENT,
  grpcStatus.ALREADY_EXISTS,
  grpcStatus.PERMISSION_DENIED,
  grpcStatus.RESOURCE_EXHAUSTED,
  grpcStatus.FAILED_PRECONDITION,
  grpcStatus.OUT_OF_RANGE,
  grpcStatus.UNIMPLEMENTED,
  grpcStatus.DATA_LOSS,
  grpcStatus.UNAUTHENTICATED,
];
/** etcd gives these the codes of lasting refusals, but they pass by themselves. */
const PASSING = /too many requests|in sync with leader|not capable|revision (in header|of auth store) is old/;

function codeOf(status: unknown, text: string): ErrorCode {
  if (PASSING.test(text)) return 'unavailable';
  if (status === grpcStatus.NOT_FOUND) return 'not-found';
  // Older releases send some refusals with no code of their own.
  return REFUSALS.includes(status) || /not enough started members/.test(text) ? 'refused' : 'unavailable';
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
