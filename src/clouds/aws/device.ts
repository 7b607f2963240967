import { readdir } from 'node:fs/promises';
import path from 'node:path';
import { ManagerError } from '../../runtime/errors.js';
import { blockDevice, type Device, readAttribute } from '../../volumes/device.js';
import type { HostSystem } from '../../volumes/host-system.js';

/** Finds an EBS volume's block device by identity: its NVMe serial, then udev's link, then its Xen name. */
export async function findDevice(
  host: HostSystem,
  { volumeId, deviceName }: { volumeId: string; deviceName?: string },
): Promise<Device> {
  const serial = volumeId.replace('-', '');
  const disks = await nvmeDisks(host);
  const isNitro = disks.some((disk) => disk.serial.startsWith('vol'));
  const links = [
    `/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${serial}`,
    ...(isNitro || !deviceName ? [] : xenNames(deviceName)),
  ];

  for (const disk of disks.filter((each) => each.serial === serial)) {
    const device = await blockDevice(host, `/dev/${disk.name}`);
    if (device?.number === disk.number) return device;
  }
  for (const link of links) {
    const device = await blockDevice(host, link);
    // A link can outlive its disk and come to point at another, so the kernel's word overrules it.
    if (device && !disks.some((disk) => disk.number === device.number && disk.serial !== serial))
      return device;
  }
  throw new ManagerError(
    'not-found',
    `volume ${volumeId} is attached as ${deviceName}, but its device has not appeared ` +
      `(tried the serial ${serial} in /sys/block/nvme*, ${links.join(', ')})`,
    { hint: 'if this lasts, look for NVMe errors in dmesg, or replace the instance' },
  );
}

function xenNames(deviceName: string): Set<string> {
  return new Set([deviceName.replace(/^(\/dev\/)?sd/, '/dev/xvd'), path.resolve('/dev', deviceName)]);
}

async function nvmeDisks(host: HostSystem): Promise<{ name: string; serial: string; number: string }[]> {
  const names = (await readdir(host.path('/sys/block'))).filter((name) => /^nvme\d+n\d+$/.test(name));
  return Promise.all(
    names.map(async (name) => ({
      name,
      serial: await readAttribute(host, `/sys/block/${name}/device/serial`),
      number: await readAttribute(host, `/sys/block/${name}/dev`),
    })),
  );
}
