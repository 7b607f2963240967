import { mkdir, stat } from 'node:fs/promises';
import { refused } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { type Device, deviceNumber } from './device.js';
import { check, type FileSystem, format, isInUse, probe } from './file-system.js';
import type { HostSystem } from './host-system.js';
import { mountAt } from './mount-table.js';

export interface MountedDisk {
  device: Device;
  type: FileSystem;
  /** As the host names it. */
  mountPoint: string;
}

/** Formats the device if it is blank, checks it and mounts it. A mount that is already there is reused. */
export async function mountDisk(request: {
  host: HostSystem;
  device: Device;
  mountPoint: string;
  /** Throws unless the device is still this member's. Asked just before a format. */
  confirmOurs: () => Promise<void>;
  log: Log;
}): Promise<MountedDisk> {
  const { host, device, mountPoint, log } = request;
  const inUse = (await isMounted(host, device, mountPoint)) || (await isInUse(host, device));
  let type = await probe(host, device);
  if (type === 'blank') {
    await request.confirmOurs();
    // Asking took time, and the format must follow its proof directly.
    if (inUse || (await probe(host, device)) !== 'blank') {
      throw refused(`${device.path} has no file system, but something else is using it`);
    }
    log.info(`formatting ${device.path}, which is blank, as ext4`);
    type = await format(host, device);
  } else if (!inUse) {
    await check(host, device, type, log);
  }

  await mkdir(host.path(mountPoint), { recursive: true, mode: 0o750 });
  if (!(await isMounted(host, device, mountPoint))) {
    await host.run('mount', '-t', type, device.path, mountPoint);
    log.info(`mounted ${device.path} on ${mountPoint}`);
  }
  // kOps' pod has no mount propagation, so a mount made on the host does not show in it.
  if (host.containerized && !(await isMounted(host.own(), device, host.path(mountPoint)))) {
    await host.own().run('mount', '-t', type, host.path(device.path), host.path(mountPoint));
  }
  await verifyMount(host, device, mountPoint);
  return { device, type, mountPoint };
}

/** Throws unless what this process writes under the mount point lands on the device. */
export async function verifyMount(host: HostSystem, device: Device, mountPoint: string): Promise<void> {
  const directory = host.path(mountPoint);
  const mount = await mountAt(host.own(), directory);
  if (!mount || deviceNumber((await stat(directory, { bigint: true })).dev) !== device.number) {
    throw refused(`${device.path} is not mounted on ${mountPoint}`, 'the daemon mounts it when it starts');
  }
  if (mount.readOnly) {
    throw refused(
      `${mountPoint} is mounted read-only`,
      'look for disk errors in dmesg, then unmount it and restart the daemon, which checks it',
    );
  }
}

async function isMounted(host: HostSystem, device: Device, mountPoint: string): Promise<boolean> {
  const mount = await mountAt(host, mountPoint);
  if (!mount) return false;
  if (mount.deviceNumber === device.number && mount.subtree === '/') return true;
  throw refused(
    `${mountPoint} holds ${mount.source}, which is not the volume's ${device.path}`,
    `run "umount ${mountPoint}"`,
  );
}
