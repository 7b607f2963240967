import { endpoint } from '../../runtime/rest/exchange.js';
import { keptOnce } from '../../runtime/kept-once.js';
import type { Cloud, CloudDisk, Selector } from '../../volumes/cloud.js';
import { diskNameOf, readNameTag } from '../../volumes/disks.js';
import type { HostSystem } from '../../volumes/host-system.js';
import { hasTags } from '../rest/tags.js';
import { deviceFinder } from './device.js';
import { type AzureInstance, identify, idOf, zoneOf } from './metadata.js';
import { type Disk, holderOf, isShared, Resources, type Slot, slotOf } from './resources.js';

export function azureCloud(
  { clusterName, volumeTags, volumeNameTag }: Selector,
  host: HostSystem,
  env: NodeJS.ProcessEnv,
): Cloud {
  const metadata = endpoint(env, 'AZURE_POD_IDENTITY_AUTHORITY_HOST', 'http://169.254.169.254');
  const self = keptOnce(() => identify(metadata));
  const resources = new Resources(self, env);
  const selector = {
    clusterName,
    volumeTags: volumeTags.map((tag) => tag.replace(/^[^=]*/, (key) => key.toLowerCase())),
    volumeNameTag: volumeNameTag?.toLowerCase(),
  };
  // A scale set's tags can reach its OS disks.
  const isOurs = (disk: Disk): boolean =>
    !disk.properties.osType && hasTags(tagsOf(disk), selector.volumeTags);

  return {
    name: 'Azure',
    self,
    async listDisks(signal) {
      const instance = await self();
      const disks = await resources.disks(isOurs, signal);
      const holdsOne = disks.some((disk) => holderOf(disk) === instance.id);
      const slots = holdsOne ? (await resources.ownSlots(signal)).slots : [];
      return disks.map((disk) => toDisk(disk, instance, slots));
    },
    namesOf(disk) {
      const diskName = diskNameOf(disk);
      return { ...readNameTag({ ...disk, volumeId: diskName }, selector), mountName: `master-${diskName}` };
    },
    attach: ({ volumeId }, signal) => resources.attach(volumeId, signal),
    findDevice: deviceFinder(host, metadata),
    addressesOf: (held, signal) =>
      Promise.all(held.map(({ instanceId }) => resources.addressOf(instanceId, signal))),
  };
}

/** Azure ignores the letter case of a tag's name, though not of its value. */
function tagsOf({ tags }: Disk): Record<string, string> {
  return Object.fromEntries(Object.entries(tags ?? {}).map(([key, value]) => [key.toLowerCase(), value]));
}

function toDisk(disk: Disk, instance: AzureInstance, ownSlots: Slot[]): CloudDisk {
  const { uniqueId, diskState = 'not ready' } = disk.properties;
  const volumeId = idOf(disk.id);
  const holder = holderOf(disk);
  const slot = slotOf(ownSlots, volumeId);
  const ownState = !slot ? 'attaching' : slot.toBeDetached ? 'detaching' : 'attached';
  // A zone-redundant disk attaches anywhere in its region.
  const isNear =
    disk.sku?.name.endsWith('_ZRS') && disk.location.toLowerCase() === instance.location.toLowerCase();
  return {
    volumeId,
    uniqueId,
    tags: tagsOf(disk),
    zone: isNear ? instance.zone : zoneOf(disk.location, disk.zones?.[0]),
    state: diskState === 'Unattached' && !holder ? 'available' : diskState,
    unfit: isShared(disk)
      ? `${volumeId} is a shared disk, so two hosts could mount it; set its maxShares to 1`
      : undefined,
    attachments: holder
      ? [
          {
            instanceId: holder,
            deviceName: String(slot?.lun ?? ''),
            state: holder === instance.id ? ownState : 'attached',
          },
        ]
      : [],
  };
}
