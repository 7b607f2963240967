import { existsSync } from 'node:fs';
import { allocationIdOf, interfaceIdOf } from '../clouds/aws/address-tags.js';
import type { Discovery } from '../network/discovery.js';
import { Ec2Discovery } from '../clouds/aws/ec2-discovery.js';
import { associateAddress, claimInterface } from '../clouds/aws/stable-address.js';
import { ManagerError } from '../runtime/errors.js';
import { AWS_PACE, EbsProvider } from '../clouds/aws/ebs-provider.js';
import { thisInstance } from '../clouds/aws/instance.js';
import { Host } from '../volumes/host.js';
import { keepTrying, type Runtime } from '../volumes/keep-trying.js';
import type { Problems } from '../volumes/problems.js';
import type { HostVolume, VolumeProvider } from '../volumes/provider.js';
import type { DaemonOptions } from './options.js';

/** Everything that needs the EC2 client. Load this module only for `--volume-provider=aws`. */
export function awsParts(
  options: DaemonOptions,
  runtime: Runtime,
  problems: Problems,
): { volumes: VolumeProvider; discovery: Discovery } {
  if (options.volumeTags.length === 0) {
    throw new ManagerError('usage', '--volume-provider=aws needs at least one --volume-tag', {
      hint: "without one, every volume in the zone would count as this cluster's",
    });
  }
  const instance = thisInstance(options.env);
  const host = new Host(options.containerized, options.env.PATH);
  if (options.containerized && !existsSync(host.path('/proc/1'))) {
    throw new ManagerError('usage', "--containerized needs the host's root at /rootfs, with its /proc", {
      hint: 'mount it there, or leave --containerized out',
    });
  }
  const shared = { selector: options, instance, runtime, problems };
  const ebs = new EbsProvider({
    ...shared,
    host,
    mountRoot: options.mountRoot,
    async claimAddress(tags, acquisition) {
      const id = interfaceIdOf(tags);
      if (!id) return undefined;
      return keepTrying(runtime, acquisition, AWS_PACE, async () =>
        claimInterface(await instance(), host, id, acquisition.signal),
      );
    },
  });

  /** Members reach each other by private address, so nothing waits for this. */
  async function claimElasticIp({ tags }: HostVolume, signal: AbortSignal): Promise<void> {
    const allocationId = allocationIdOf(tags);
    if (!allocationId) return;
    await problems.retry(`the Elastic IP ${allocationId} is not associated`, signal, async () => {
      await associateAddress(await instance(), { allocationId, interfaceId: interfaceIdOf(tags) }, signal);
      runtime.log.info(`the Elastic IP ${allocationId} leads to this instance`);
    });
  }

  return {
    discovery: new Ec2Discovery({ ...shared, port: options.grpcPort }),
    volumes: {
      address: (acquisition) => ebs.address(acquisition),
      async acquire(acquisition) {
        const volume = await ebs.acquire(acquisition);
        const maintain = async (signal: AbortSignal): Promise<void> => {
          await Promise.all([volume.maintain(signal), claimElasticIp(volume, signal)]);
        };
        return { ...volume, maintain };
      },
    },
  };
}
