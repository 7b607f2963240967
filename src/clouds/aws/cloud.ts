import type { Cloud, Selector } from '../../volumes/cloud.js';
import { readNameTag } from '../../volumes/disks.js';
import type { HostSystem } from '../../volumes/host-system.js';
import { findDevice } from './device.js';
import { attachVolume, listVolumes } from './ebs.js';
import { addressesOf, thisInstance } from './instance.js';
import { allocationIdOf, associateAddress, claimInterface, interfaceIdOf } from './stable-address.js';

export function awsCloud(selector: Selector, host: HostSystem, env: NodeJS.ProcessEnv): Cloud {
  const self = thisInstance(env);
  return {
    name: 'EC2',
    attachHint: "if this lasts and it is encrypted, let the instance's IAM role use its KMS key",
    self,
    listDisks: async (signal) => listVolumes(await self(), selector.volumeTags, signal),
    namesOf: (disk) => ({ ...readNameTag(disk, selector), mountName: `master-${disk.volumeId}` }),
    attach: async ({ volumeId }, signal) => attachVolume(await self(), volumeId, signal),
    findDevice: (disk) => findDevice(host, disk),
    async addressesOf(held, signal) {
      const holders = held.map(({ instanceId, tags }) => ({ instanceId, interfaceId: interfaceIdOf(tags) }));
      return addressesOf(await self(), holders, signal);
    },
    async claimAddress({ tags }, signal) {
      const id = interfaceIdOf(tags);
      return id && claimInterface(await self(), host, id, signal);
    },
    // Members reach each other by private address, so nothing waits for an Elastic IP.
    async maintain({ tags }, { problems, log }, signal) {
      const allocationId = allocationIdOf(tags);
      if (!allocationId) return;
      await problems.retry(`the Elastic IP ${allocationId} is not associated`, signal, async () => {
        await associateAddress(await self(), { allocationId, interfaceId: interfaceIdOf(tags) }, signal);
        log.info(`the Elastic IP ${allocationId} leads to this instance`);
      });
    },
  };
}
