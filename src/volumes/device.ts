import { readlink, stat } from 'node:fs/promises';
import path from 'node:path';
import { readIfPresent } from '../runtime/durable-file.js';
import { ManagerError, ignoring } from '../runtime/errors.js';
import type { HostSystem } from './host-system.js';

export interface Device {
  /** As the host names it. */
  path: string;
  /** `major:minor`, which is the same under every name that the device has. */
  number: string;
}

export async function deviceSizeBytes(host: HostSystem, device: Device): Promise<number> {
  return Number(await readAttribute(host, `/sys/dev/block/${device.number}/size`)) * 512;
}

/** Splits a `dev_t` as glibc does. */
export function deviceNumber(dev: bigint): string {
  return `${(dev >> 8n) & 0xfffn}:${(dev & 0xffn) | ((dev >> 12n) & 0xffffff00n)}`;
}

export async function readAttribute(host: HostSystem, file: string): Promise<string> {
  return (await readIfPresent(host.path(file)))?.toString().trim() ?? '';
}

/** The block device at a path or a link, if there is one. */
export async function blockDevice(host: HostSystem, name: string): Promise<Device | undefined> {
  // Followed by hand, because an absolute link would lead out of /rootfs.
  const target = await readlink(host.path(name)).catch(() => name);
  const resolved = path.resolve(path.dirname(name), target);
  const found = await stat(host.path(resolved), { bigint: true }).catch(ignoring('ENOENT'));
  return found?.isBlockDevice() ? { path: resolved, number: deviceNumber(found.rdev) } : undefined;
}

/** A disk's device, by the first of udev's links that leads to one. */
export async function deviceAt(
  host: HostSystem,
  { volumeId }: { volumeId: string },
  ...links: string[]
): Promise<Device> {
  for (const link of links) {
    const device = await blockDevice(host, link);
    if (device) return device;
  }
  throw new ManagerError(
    'not-found',
    `volume ${volumeId} is attached, but ${links.join(' or ')} has not appeared`,
    {
      hint: "if this lasts, look for disk errors in dmesg, and check that the host has the cloud's udev rules",
    },
  );
}
