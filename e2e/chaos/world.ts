import { execFile } from 'node:child_process';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { createKeyFile } from '../../src/options/key-files.js';
import { openStore } from '../../src/store/open.js';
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

export interface WorldOptions {
  hosts: number;
  etcdBinDir: string;
  /** Those that the run moves between: one of the series before, and then its own series, oldest first. */
  versions: string[];
  firstVersion: string;
  /** How long health may take to return. */
  patienceMs: number;
}

/** Hosts with a network and a small disk each, a backup key and two S3 stores. It ends with the run's namespaces. */
export async function buildWorld({ hosts, etcdBinDir, versions, firstVersion, patienceMs }: WorldOptions) {
  await execute('ip', 'link', 'set', 'lo', 'up');
  const [network, minio] = await Promise.all([PrivateNetwork.start('IPv4'), startMinio()]);
  const addresses = Array.from({ length: hosts }, () => network.newAddress());
  const startFront = () => startFailingStore(minio.endpoint, addresses[0].replace(/\d+$/, '1'));
  const fronts = { store: await startFront(), mirror: await startFront() };
  const mirrorUrl = `s3://${await minio.bucket()}/mirror`;
  const settings = mkdtempSync(path.join(tmpdir(), 'settings-'));
  const [keyFile, mirrorEnvFile] = ['backup.key', 'mirror.env'].map((name) => path.join(settings, name));
  await createKeyFile(keyFile);
  const mirrorEnv = Object.entries({ ...minio.env, S3_ENDPOINT: fronts.mirror.endpoint });
  writeFileSync(mirrorEnvFile, mirrorEnv.map((entry) => entry.join('=')).join('\n'));
  const cluster = await TestCluster.create({
    hosts,
    memberCount: 3,
    version: firstVersion,
    addresses,
    flags: [
      ...FLAGS,
      `--etcd-bin-dir=${etcdBinDir}`,
      `--backup-key=${keyFile}`,
      `--mirror-store=${mirrorUrl}`,
      `--mirror-env-file=${mirrorEnvFile}`,
    ],
    storeUrl: `s3://${await minio.bucket()}/main`,
    env: { ...minio.env, S3_ENDPOINT: fronts.store.endpoint },
  });
  for (const host of cluster.hosts) {
    await execute('mount', '-n', '-t', 'tmpfs', '-o', `size=${DISK_BYTES},mode=700`, 'tmpfs', host.dataDir);
    await network.place(host);
  }
  return {
    cluster,
    versions,
    patienceMs,
    fronts,
    mirror: await openStore(mirrorUrl, { env: minio.env }),
    ledger: new Ledger(),
    /** Its daemon is never ended, so that a leak has the whole run to show. */
    elder: cluster.hosts[0],
    /** Daemons that a fault has ended. Any other that is down has crashed. */
    ended: new Set<TestHost>(),
    /** Hosts whose files a fault of this round has damaged. */
    damaged: new Set<TestHost>(),
  };
}
