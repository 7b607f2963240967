import { Metadata } from '@grpc/grpc-js';
import type { Client, ClientDuplexStream } from '@grpc/grpc-js';
import type { Services } from 'etcd3';
import { Calls } from './calls.js';
import type { CallOptions } from './calls.js';
import type { EtcdClient } from './client.js';

type Method = `${keyof typeof Services}.${string}`;

/** A KV or lease call with a deadline, a signal and our own errors. */
export function callEtcd<T>(
  client: EtcdClient,
  method: Method,
  request: object,
  options?: CallOptions,
): Promise<T> {
  return new Calls(client.raw, client.url).unary<T>(method, request, options);
}

/** A stream that ends when the member loses its etcd leader, rather than falling silent. */
export async function openStream<Response>(
  client: EtcdClient,
  method: Method,
): Promise<ClientDuplexStream<object, Response>> {
  type Open = (metadata: Metadata) => ClientDuplexStream<object, Response>;
  return withStub(client, method, (open: Open, owner) => open.call(owner, needingLeader()));
}

function needingLeader(): Metadata {
  const metadata = new Metadata();
  metadata.set('hasleader', 'true');
  return metadata;
}

/** Turns a method's request into protobuf. */
export function serializerOf(client: EtcdClient, method: Method): Promise<(request: object) => Buffer> {
  return withStub(
    client,
    method,
    (stub: { requestSerialize: (request: object) => Buffer }) => stub.requestSerialize,
  );
}

function withStub<Stub, T>(
  client: EtcdClient,
  method: Method,
  use: (stub: Stub, owner: Client) => T,
): Promise<T> {
  const [service, name] = method.split('.') as [keyof typeof Services, string];
  return client.raw['pool'].withConnection(service, ({ client: owner }) =>
    use(Reflect.get(owner, name) as Stub, owner),
  );
}
