import { readFileSync } from 'node:fs';
import type { MessageTypeDefinition } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import { HealthImplementation } from 'grpc-health-check';
import type { RpcServer } from '../server.js';

/** What the build says of the public API. */
interface Api {
  services: string[];
  /** From buf, in base64. Those that proto-loader derives misname a map's entries, and Go's clients refuse them. */
  descriptors: string[];
}

/** gRPC's health service, which speaks of the daemon rather than of the cluster, and reflection. */
export function serveStandardServices(server: RpcServer, apiFile: URL): void {
  const { services, descriptors } = JSON.parse(readFileSync(apiFile, 'utf8')) as Api;
  new HealthImplementation(
    Object.fromEntries(['', ...services].map((name) => [name, 'SERVING'])),
  ).addToServer(server.grpc);
  const fileDescriptorProtos = descriptors.map((text) => Buffer.from(text, 'base64'));
  new ReflectionService({
    api: { fileDescriptorProtos } as MessageTypeDefinition<object, object>,
  }).addToServer(server.grpc);
}
