import { createServer } from 'node:net';
import path from 'node:path';

export const HOST = '127.0.0.1';
const PORTS_PER_MEMBER = 10;

/** What is fixed when a development cluster is made. */
export interface DevCluster {
  dir: string;
  members: number;
  basePort: number;
}

export interface DevMember {
  name: string;
  dir: string;
  logFile: string;
  /** While this exists, the member's daemon and its etcd stay stopped. */
  downFile: string;
  ports: { client: number; peer: number; quarantine: number; grpc: number; metrics: number };
}

export function membersOf({ dir, members, basePort }: DevCluster): DevMember[] {
  return Array.from({ length: members }, (_none, index) => {
    const name = `etcd-${String.fromCharCode('a'.charCodeAt(0) + index)}`;
    const first = basePort + index * PORTS_PER_MEMBER;
    return {
      name,
      dir: path.join(dir, name),
      logFile: path.join(dir, `${name}.log`),
      downFile: path.join(dir, `${name}.down`),
      ports: { client: first, peer: first + 1, quarantine: first + 2, grpc: first + 3, metrics: first + 4 },
    };
  });
}

type Paths = Record<'pki' | 'store' | 'backupKey' | 'runtime' | 'cacert' | 'cert' | 'key', string>;

export function pathsOf({ dir }: { dir: string }): Paths {
  return {
    pki: path.join(dir, 'pki'),
    store: path.join(dir, 'store'),
    backupKey: path.join(dir, 'backup.key'),
    runtime: path.join(dir, 'run'),
    cacert: path.join(dir, 'pki', 'etcd-clients-ca.crt'),
    cert: path.join(dir, 'client.crt'),
    key: path.join(dir, 'client.key'),
  };
}

export function daemonArguments(
  cluster: DevCluster,
  { name, dir, ports }: DevMember,
  { etcdBinDir, config }: { etcdBinDir: string | undefined; config: string | undefined },
): string[] {
  const { pki, store, runtime } = pathsOf(cluster);
  const flags = {
    'cluster-name': 'etcd',
    name,
    address: HOST,
    'etcd-address': HOST,
    peers: membersOf(cluster)
      .map((peer) => `${peer.name}=${HOST}:${peer.ports.grpc}`)
      .join(','),
    'grpc-port': ports.grpc,
    'client-urls': `https://${HOST}:${ports.client}`,
    'peer-urls': `https://${HOST}:${ports.peer}`,
    'quarantine-client-urls': `https://${HOST}:${ports.quarantine}`,
    'data-dir': dir,
    'pki-dir': pki,
    'backup-store': store,
    'backup-key': pathsOf(cluster).backupKey,
    'runtime-dir': runtime,
    'etcd-manager-metrics-port': ports.metrics,
    'metrics-address': HOST,
    'hosts-file': path.join(cluster.dir, 'hosts'),
    'etcd-bin-dir': etcdBinDir ?? '',
    ...(config && { config }),
  };
  return Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
}

/** The first of the ports that something else listens on. */
export async function firstTaken(ports: number[]): Promise<number | undefined> {
  for (const port of ports) {
    const free = await new Promise<boolean>((resolve) => {
      const server = createServer().once('error', () => resolve(false));
      server.listen(port, HOST, () => server.close(() => resolve(true)));
    });
    if (!free) return port;
  }
  return undefined;
}

export function portsOf(cluster: DevCluster): number[] {
  return membersOf(cluster).flatMap(({ ports }) => Object.values(ports));
}
