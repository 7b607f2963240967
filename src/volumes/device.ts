import { readdir, readlink, stat } from 'node:fs/promises';
import path from 'node:path';
import { readIfPresent } from '../runtime/durable-file.js';
import { hasCode, ManagerError } from '../runtime/errors.js';
import type { Host } from './host.js';

export interface Device {
  /** As the host names it. */
  path: string;
  /** `major:minor`, which is the same under every name that the device has. */
  number: string;
}

export interface Attachment {
  volumeId: string;
  /** The name that was asked for at attachment, which only Xen honours. Without it, no Xen name is tried. */
  deviceName?: string;
}

/** Finds an EBS volume's block device by identity: its NVMe serial, then udev's link, then its Xen name. */
export async function findDevice(host: Host, { volumeId, deviceName }: Attachment): Promise<Device> {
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

export async function deviceSizeBytes(host: Host, device: Device): Promise<number> {
  return Number(await readAttribute(host, `/sys/dev/block/${device.number}/size`)) * 512;
}

/** Splits a `dev_t` as glibc does. */
export function deviceNumber(dev: bigint): string {
  return `${(dev >> 8n) & 0xfffn}:${(dev & 0xffn) | ((dev >> 12n) & 0xffffff00n)}`;
}

function xenNames(deviceName: string): Set<string> {
  return new Set([deviceName.replace(/^(\/dev\/)?sd/, '/dev/xvd'), path.resolve('/dev', deviceName)]);
}

async function nvmeDisks(host: Host): Promise<{ name: string; serial: string; number: string }[]> {
  const names = (await readdir(host.path('/sys/block'))).filter((name) => /^nvme\d+n\d+$/.test(name));
  return Promise.all(
    names.map(async (name) => ({
      name,
      serial: await readAttribute(host, `/sys/block/${name}/device/serial`),
      number: await readAttribute(host, `/sys/block/${name}/dev`),
    })),
  );
}

async function readAttribute(host: Host, file: string): Promise<string> {
  return (await readIfPresent(host.path(file)))?.toString().trim() ?? '';
}

async function blockDevice(host: Host, name: string): Promise<Device | undefined> {
  // Followed by hand, because an absolute link would lead out of /rootfs.
  const target = await readlink(host.path(name)).catch(() => name);
  const resolved = path.resolve(path.dirname(name), target);
  try {
    const found = await stat(host.path(resolved), { bigint: true });
    return found.isBlockDevice() ? { path: resolved, number: deviceNumber(found.rdev) } : undefined;
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return undefined;
    throw error;
  }
}
