import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { startMinio } from '../../test/parts/minio.js';
import { TestCluster } from '../harness/cluster.js';
import type { TestHost } from '../harness/host.js';
import { PrivateNetwork } from '../harness/private-network.js';
import { startFailingStore } from './failing-store.js';
import { Ledger } from './ledger.js';

export const DISK_BYTES = 2 * 1024 ** 3;

const FLAGS = ['--backup-interval=20s', '--journal-interval=1s', '--drill-interval=2m'];

export const execute = (program: string, ...args: string[]) => promisify(execFile)(program, args);

export type World = Awaited<ReturnType<typeof buildWorld>>;

/** Hosts with a network and a small disk each, and an S3 store. It needs no closing: it ends with the run's namespaces. */
export async function buildWorld({ hosts, version }: { hosts: number; version: string }) {
  await execute('ip', 'link', 'set', 'lo', 'up');
  const [network, minio] = await Promise.all([PrivateNetwork.start('IPv4'), startMinio()]);
  const addresses = Array.from({ length: hosts }, () => network.newAddress());
  const store = await startFailingStore(minio.endpoint, addresses[0].replace(/\d+$/, '1'));
  const cluster = await TestCluster.create({
    hosts,
    memberCount: 3,
    version,
    addresses,
    flags: FLAGS,
    storeUrl: `s3://${await minio.bucket()}/main`,
    env: { ...minio.env, S3_ENDPOINT: store.endpoint },
  });
  for (const host of cluster.hosts) {
    await execute('mount', '-n', '-t', 'tmpfs', '-o', `size=${DISK_BYTES},mode=700`, 'tmpfs', host.dataDir);
    await network.place(host);
  }
  return {
    cluster,
    store,
    ledger: new Ledger(),
    /** Its daemon is never ended, so that a leak has the whole run to show. */
    elder: cluster.hosts[0],
    /** Daemons that a fault has ended. Any other that is down has crashed. */
    ended: new Set<TestHost>(),
  };
}
