import type { Cloud, CloudDisk, DiskKey, DiskNames, Selector } from '../../volumes/cloud.js';
import { deviceAt } from '../../volumes/device.js';
import { diskNameOf, readNameTag } from '../../volumes/disks.js';
import type { HostSystem } from '../../volumes/host-system.js';
import { hasTags } from '../rest/tags.js';
import { Compute, type Disk, idOf, type Vm } from './compute.js';

export function gceCloud(selector: Selector, host: HostSystem, env: NodeJS.ProcessEnv): Cloud {
  const compute = new Compute(env);
  return {
    name: 'Compute Engine',
    self: compute.self,

    async listDisks(signal, onGap) {
      const self = await compute.self();
      const list = async (zone: string): Promise<(Disk & { zone: string })[]> =>
        (await compute.disks(zone, signal))
          .filter(({ labels, status }) => hasTags(labels, selector.volumeTags) && status !== 'DELETING')
          .map((disk) => ({ ...disk, zone }));
      // One zone's outage is when the hosts in the others most need their disks.
      const gap = (error: Error): never[] | Promise<never> =>
        onGap ? (onGap(error), []) : Promise.reject(error);
      const others = (await compute.zones().catch(gap)).filter((zone) => zone !== self.zone);
      const disks = (
        await Promise.all([list(self.zone), ...others.map((zone) => list(zone).catch(gap))])
      ).flat();
      const holdsOne = disks.some(({ users }) => users.map(idOf).includes(self.id));
      const own = { id: self.id, vm: holdsOne ? await compute.instance(self.id, signal) : undefined };
      return disks.flatMap((disk) => toDisk(disk, own) ?? []);
    },

    namesOf: (disk) => namesOf(disk, selector),
    attach: ({ volumeId }, signal) => compute.attach(volumeId, signal),
    findDevice: (disk) =>
      deviceAt(host, disk, `/dev/disk/by-id/google-${disk.deviceName ?? diskNameOf(disk)}`),

    addressesOf: (held, signal) =>
      Promise.all(
        held.map(async ({ instanceId }) => {
          const [first] = (await compute.instance(instanceId, signal))?.networkInterfaces ?? [];
          return first?.networkIP;
        }),
      ),
  };
}

/** A device's name is whatever its attacher chose, so only the instance's own record ties it to a disk. */
function toDisk(
  disk: Disk & { zone: string },
  own: { id: string; vm: Vm | undefined },
): CloudDisk | undefined {
  const { zone, status, users, accessMode = 'READ_WRITE_SINGLE' } = disk;
  const volumeId = `${zone}/${disk.name}`;
  const slot = own.vm?.disks.find(({ source }) => idOf(source) === volumeId);
  if (slot?.boot) return undefined;
  return {
    volumeId,
    uniqueId: disk.id,
    tags: disk.labels,
    zone,
    state: status === 'READY' && users.length === 0 ? 'available' : status.toLowerCase(),
    unfit:
      accessMode === 'READ_WRITE_SINGLE'
        ? undefined
        : `${volumeId} has the access mode ${accessMode}; make it READ_WRITE_SINGLE`,
    attachments: users.map(idOf).map((instanceId) => ({
      instanceId,
      deviceName: instanceId === own.id ? (slot?.deviceName ?? '') : '',
      state: instanceId === own.id && !slot ? 'attaching' : 'attached',
    })),
  };
}

function namesOf(disk: DiskKey, selector: Selector): DiskNames {
  const { volumeNameTag = '' } = selector;
  // A label can hold no slash or comma, so kOps writes `a/a` as `a-2fa`.
  const label = (disk.tags[volumeNameTag] ?? '').replace(/-([\da-f]{2})/g, (_all, hex: string) =>
    String.fromCharCode(parseInt(hex, 16)),
  );
  const { name, expectedNames = [] } = readNameTag(
    { volumeId: diskNameOf(disk), tags: { [volumeNameTag]: label } },
    selector,
  );
  return {
    name,
    // To fit a label, kOps lists only the disk's own member, however many there are.
    expectedNames: expectedNames.length > 1 ? expectedNames : undefined,
    mountName: `master-${disk.volumeId.replace('/', '-')}`,
  };
}
