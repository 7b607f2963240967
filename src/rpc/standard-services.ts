import { readdirSync } from 'node:fs';
import path from 'node:path';
import { loadSync } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import { HealthImplementation, protoPath as healthProto } from 'grpc-health-check';
import type { RpcServer } from './server.js';

const PUBLIC_PROTOS = 'etcdmanager/v1';

/** gRPC's health service, which speaks of the daemon rather than of the cluster, and reflection. */
export function serveStandardServices(server: RpcServer, protoDir: string): void {
  const files = readdirSync(path.join(protoDir, PUBLIC_PROTOS)).filter((file) => file !== 'daemon.proto');
  const definition = loadSync([...files.map((file) => `${PUBLIC_PROTOS}/${file}`), healthProto], {
    includeDirs: [protoDir],
    keepCase: true,
  });
  const services = Object.keys(definition).filter((name) => name.endsWith('Service'));
  new HealthImplementation(
    Object.fromEntries(['', ...services].map((name) => [name, 'SERVING'])),
  ).addToServer(server.grpc);
  new ReflectionService(definition).addToServer(server.grpc);
}
