import { ManagerError } from '../../runtime/errors.js';
import type { Cloud } from '../../volumes/cloud.js';
import { deviceAt } from '../../volumes/device.js';
import type { HostSystem } from '../../volumes/host-system.js';
import { readLuns } from './metadata.js';

/**
 * A data disk shows only as a LUN, which the next disk may get. So the metadata service must say that this
 * disk is there. While it is silent its last word stands, and without one there is no device.
 */
export function deviceFinder(host: HostSystem, metadata: URL): Cloud['findDevice'] {
  let luns: Map<string, string> | undefined;
  return async (disk) => {
    const { volumeId, deviceName } = disk;
    const at = (lun: string): ReturnType<typeof deviceAt> =>
      deviceAt(host, disk, `/dev/disk/azure/data/by-lun/${lun}`, `/dev/disk/azure/scsi1/lun${lun}`);
    // The service takes five requests a second, so it is not asked until there is a device.
    const told = deviceName === undefined ? undefined : await at(deviceName);
    const known = await readLuns(metadata).catch((error: Error) => luns ?? Promise.reject(error));
    luns = known;
    const lun = known.get(volumeId.toLowerCase());
    if (lun !== undefined && lun === (deviceName ?? lun)) return told ?? at(lun);
    const where = deviceName === undefined ? 'on this VM' : `at LUN ${deviceName}`;
    throw new ManagerError('not-found', `the instance metadata does not show ${volumeId} ${where}`);
  };
}
