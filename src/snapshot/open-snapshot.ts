import path from 'node:path';
import { minorOf } from '../cluster/spec.js';
import type { Binaries } from '../etcd/binaries.js';
import type { EtcdClient } from '../etcd/client.js';
import { startScratchEtcd, type ScratchOptions } from '../etcd/scratch.js';
import { ManagerError } from '../runtime/errors.js';
import { inspectSnapshot, leasesOfSnapshot, type SnapshotFacts } from './inspect-snapshot.js';
import { LeaseKeeper } from './lease-keeper.js';
import { restoreProblem, stageDataDir } from './stage.js';
import { makeTemporaryDirectory } from './work-space.js';

/** Never listened on or dialled: a lone member has no peers. */
const ALONE = { name: 'scratch', peerUrls: ['http://127.0.0.1:2380'] };

export interface OpenOptions extends Pick<ScratchOptions, 'binaries' | 'tuning' | 'variables' | 'signal'> {
  /** Holds the scratch etcd's data until it is closed. */
  workDir: string;
  /** Default: the newest etcd installed. */
  version?: string | undefined;
}

export interface OpenSnapshot {
  client: EtcdClient;
  /** The snapshot's own revision. `getKey`, `diff` and `copyPrefix` read at it, whatever is written later. */
  revision: bigint;
  snapshot: SnapshotFacts;
  peerSocket: string;
  /** Holds the snapshot's leases, and any more that it is given. */
  leases: LeaseKeeper;
  close(): Promise<void>;
}

/** Starts a private etcd on a copy of a snapshot. The file is not needed once this resolves. */
export async function openSnapshot(file: string, options: OpenOptions): Promise<OpenSnapshot> {
  const { binaries, tuning, variables, signal } = options;
  const [snapshot, ttls] = await Promise.all([inspectSnapshot(file), leasesOfSnapshot(file)]);
  const version = options.version ?? (await readerOf(snapshot, binaries));
  const directory = await makeTemporaryDirectory(options.workDir);
  try {
    const dataDir = path.join(directory.path, 'data');
    const member = { name: ALONE.name, peers: [ALONE], token: ALONE.name, allowCorruptAlarm: true };
    await stageDataDir({ binaries, snapshotFile: file, targetDir: dataDir, version, signal, ...member });
    const etcd = await startScratchEtcd({ binaries, version, dataDir, tuning, variables, signal });
    const { client, peerSocket } = etcd;
    const leases = new LeaseKeeper(client, ttls.keys());
    const close = async (): Promise<void> => {
      leases.stop();
      await etcd.stop().finally(() => directory.remove());
    };
    return { client, peerSocket, revision: snapshot.revision, snapshot, leases, close };
  } catch (error) {
    await directory.remove();
    throw error;
  }
}

async function readerOf({ clusterVersion }: SnapshotFacts, binaries: Binaries): Promise<string> {
  const version = (await binaries.versions()).at(-1);
  if (version && minorOf(version) >= 3 && !restoreProblem(clusterVersion, version)) return version;
  throw new ManagerError(
    'not-found',
    `no etcd that reads a snapshot of ${clusterVersion ?? 'etcd'} is installed`,
    {
      hint: 'name the folder that holds etcd-v<version>/ with --etcd-bin-dir',
    },
  );
}
