import { existsSync } from 'node:fs';
import { openCloud } from '../clouds/open.js';
import { type Known, yes } from '../cluster/known.js';
import { CloudDiscovery } from '../network/cloud-discovery.js';
import type { Discovery, PeerAddress } from '../network/discovery.js';
import { fixedDiscovery, seedDiscovery } from '../network/static-discovery.js';
import { invalid } from '../runtime/errors.js';
import { CloudProvider, type CloudParts } from '../volumes/cloud-provider.js';
import { directoryProvider } from '../volumes/directory.js';
import { externalPlace, externalProvider } from '../volumes/external.js';
import { HostSystem } from '../volumes/host-system.js';
import type { Runtime } from '../volumes/keep-trying.js';
import { Problems } from '../volumes/problems.js';
import type { HostVolume, VolumeProvider } from '../volumes/provider.js';
import { bareMetalStore, makeBareMetalStore } from './bare-metal.js';
import type { DaemonOptions } from '../options/load-options.js';

/** What differs between places to run: where the volume, the peers and the names come from. */
export interface Platform {
  volumes: VolumeProvider;
  discovery: Discovery;
  /** `--backup-store`, or what stands for it here. */
  storeUrl: string;
  /** The daemons that must all answer before an empty cluster is formed. */
  expected(volume: HostVolume): Known<string[]>;
  /** Retries until DNS has the record or the signal aborts. It never rejects, and nothing should wait for it. */
  publishName(volume: HostVolume, address: string, signal: AbortSignal): Promise<void>;
  /** Standing problems, for status. */
  warnings(): string[];
}

const SEEDS_DIR = '/etc/kubernetes/etcd-manager/seeds';

export async function openPlatform(options: DaemonOptions, runtime: Runtime): Promise<Platform> {
  const listed = listedPeers(options);
  const problems = new Problems(runtime);
  const { route53ZoneId: zoneId, dnsSuffix } = options;
  const host = new HostSystem(options.containerized, options.env.PATH);
  const cloud = await openCloud(options, host, options.env);
  const { volumes, discovery } = cloud
    ? cloudParts(options, { cloud, host, runtime, problems })
    : localParts(options, listed, runtime);
  const ownStore = bareMetalStore(options);
  const { peers, staticConfig } = options;
  const given = peers.length > 0 ? peers.map(({ name }) => name) : staticConfig?.nodes.map(({ id }) => id);
  return {
    storeUrl: ownStore ?? options.backupStore,
    volumes: {
      address: (acquisition) => volumes.address(acquisition),
      async acquire(acquisition) {
        const volume = await volumes.acquire(acquisition);
        // Only now is /mnt/disks known to be there. A member with data does not wait for this.
        if (ownStore)
          void problems.retry('the directory of the backup store was not created', acquisition.signal, () =>
            makeBareMetalStore(ownStore),
          );
        return volume;
      },
    },
    discovery: peers.length > 0 ? fixedDiscovery(peers) : discovery,
    expected(volume) {
      const named = given ?? volume.expectedNames;
      if (!named && discovery instanceof CloudDiscovery) return discovery.members(volume.name);
      return yes([...new Set(named ?? [volume.name])].sort());
    },
    async publishName({ name }, address, signal) {
      if (!zoneId) return;
      const host = `${name}.${dnsSuffix}`;
      await problems.retry(`${host} is not published in Route 53`, signal, async () => {
        const { writeRecord } = await import('../clouds/aws/route53.js');
        if (await writeRecord(options.env, { zoneId, host, address }, signal)) {
          runtime.log.info(`published ${host} as ${address} in Route 53`);
        }
      });
    },
    warnings: () => problems.list(),
  };
}

function cloudParts(
  options: DaemonOptions,
  { cloud, host, runtime, problems }: Omit<CloudParts, 'selector' | 'mountRoot'>,
): Pick<Platform, 'volumes' | 'discovery'> {
  if (options.containerized && !existsSync(host.path('/proc/1'))) {
    throw invalid(
      "--containerized needs the host's root at /rootfs, with its /proc",
      'mount it there, or leave --containerized out',
    );
  }
  return {
    volumes: new CloudProvider({
      cloud,
      host,
      runtime,
      problems,
      selector: options,
      mountRoot: options.mountRoot,
    }),
    discovery: new CloudDiscovery({ cloud, runtime, problems, port: options.grpcPort }),
  };
}

function localParts(
  options: DaemonOptions,
  listed: PeerAddress[],
  runtime: Runtime,
): Pick<Platform, 'volumes' | 'discovery'> {
  if (options.volumeProvider === 'external') {
    const seedsDir = new HostSystem(options.containerized).path(SEEDS_DIR);
    return {
      volumes: externalProvider({ ...externalPlace(options), address: options.address }, runtime),
      discovery: listed.length > 0 ? fixedDiscovery(listed) : seedDiscovery(seedsDir, options.grpcPort),
    };
  }
  const { dataDir, name, address } = options;
  if (!dataDir) {
    throw invalid('there is nowhere to keep data', 'give --data-dir or --volume-provider');
  }
  return {
    volumes: directoryProvider({ dataDir, name, address }, runtime),
    discovery: fixedDiscovery(listed),
  };
}

function listedPeers({ peers, staticConfig, grpcPort: port }: DaemonOptions): PeerAddress[] {
  if (peers.length > 0) return peers;
  return staticConfig?.nodes.flatMap(({ id, ip }) => ip.map((host) => ({ name: id, host, port }))) ?? [];
}
