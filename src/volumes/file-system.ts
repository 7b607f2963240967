import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import { ignoring, ManagerError, messageOf, refused } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { type Device, deviceSizeBytes } from './device.js';
import { complaint, type HostSystem } from './host-system.js';

const FILE_SYSTEMS = ['ext4', 'ext3', 'xfs'] as const;
export type FileSystem = (typeof FILE_SYSTEMS)[number];

const BLKID_FOUND_NOTHING = 2;
const FSCK_UNCORRECTED = 4;
/** How e2fsck and resize2fs turn down a file system that a newer e2fsprogs made. e2fsck then exits 12, as for damage. */
const TOO_NEW = /has unsupported feature|Get a newer version of e2fsck/;
const SUPERBLOCK_BYTES = 1024;
const SAMPLE_BYTES = 1024 * 1024;
const SECTOR_BYTES = 512;

/** The magic number, and the number of the block group that holds this copy. */
const isSpareSuperblock = (sector: Buffer): boolean =>
  sector.readUInt16LE(56) === 0xef53 && sector.readUInt16LE(90) === 1;
const isFreeSpaceHeader = (sector: Buffer): boolean => sector.toString('latin1', 0, 4) === 'XAGF';

/** What shows a file system whose first superblock is damaged, for each usual block or sector size. */
const REMAINS = [
  { type: 'ext4', repair: 'e2fsck', offsets: [8193 * 1024, 32_768 * 4096], matches: isSpareSuperblock },
  { type: 'xfs', repair: 'xfs_repair', offsets: [512, 4096], matches: isFreeSpaceHeader },
];

/** What a device holds. Anything but a clear answer throws, so that doubt never reads as blank. */
export async function probe(host: HostSystem, device: Device): Promise<FileSystem | 'blank'> {
  const outcome = await host.attempt('blkid', '-p', '-o', 'export', device.path);
  const field = (name: string): string | undefined =>
    new RegExp(`^${name}=(.*)$`, 'm').exec(outcome.stdout)?.[1];
  const [type, table] = [field('TYPE'), field('PTTYPE')];
  const nothing = outcome.status === BLKID_FOUND_NOTHING && outcome.stdout + outcome.stderr === '';
  if (!nothing && (outcome.status !== 0 || !(type ?? table)))
    throw unknown(device, `blkid: ${complaint(outcome)}`);
  // Atari's table has no magic number, so the noise that a fresh encrypted volume reads as can pass for one.
  const partitions = table === 'atari' ? undefined : table;
  if (!type && !partitions) {
    await requireReadable(host, device);
    await requireNoRemains(host, device);
    return 'blank';
  }
  const known = FILE_SYSTEMS.find((each) => each === type);
  if (known && !partitions) return known;
  const found = partitions ? `a ${partitions} partition table` : `a ${type} signature`;
  throw refused(
    `${device.path} holds ${found}, so it is neither formatted nor mounted`,
    `check the volume's tags; if its contents can go, run "wipefs --all ${device.path}"`,
  );
}

/** blkid also finds nothing on a device that is gone, empty or unreadable. */
async function requireReadable(host: HostSystem, device: Device): Promise<void> {
  const { length } = await read(host, device, 0, SAMPLE_BYTES);
  if (length < SAMPLE_BYTES) throw unknown(device, `only ${length} bytes of it can be read`);
}

/** blkid reads only the first superblock, and a format would destroy what a repair can save. */
async function requireNoRemains(host: HostSystem, device: Device): Promise<void> {
  for (const { type, repair, offsets, matches } of REMAINS) {
    for (const offset of offsets) {
      const sector = await read(host, device, offset, SECTOR_BYTES);
      if (sector.length < SECTOR_BYTES || !matches(sector)) continue;
      throw new ManagerError('damaged', `${device.path} holds ${type} with a damaged superblock`, {
        hint:
          `snapshot the volume, then run "${repair} ${device.path}"; ` +
          `or, if its contents can go, "mkfs.ext4 -m0 ${device.path}"`,
      });
    }
  }
}

async function read(host: HostSystem, device: Device, offset: number, length: number): Promise<Buffer> {
  try {
    await using handle = await open(host.path(device.path), 'r');
    const { buffer, bytesRead } = await handle.read(Buffer.alloc(length), 0, length, offset);
    return buffer.subarray(0, bytesRead);
  } catch (error) {
    throw unknown(device, messageOf(error));
  }
}

function unknown(device: Device, why: string): ManagerError {
  return new ManagerError('unavailable', `cannot tell what ${device.path} holds (${why})`, {
    hint: 'it is left as it is; look for disk errors in dmesg',
  });
}

/** Whether it is mounted in any namespace, or claimed by the kernel in another way. */
export async function isInUse(host: HostSystem, device: Device): Promise<boolean> {
  const flags = constants.O_RDONLY | constants.O_EXCL;
  await using handle = await open(host.path(device.path), flags).catch(ignoring('EBUSY'));
  return !handle;
}

export async function format(host: HostSystem, device: Device): Promise<FileSystem> {
  await host.run('mkfs.ext4', '-q', '-m0', device.path);
  return 'ext4';
}

/** Makes the repairs that are safe unattended. xfs needs none: it replays its log when mounted. */
export async function check(host: HostSystem, device: Device, type: FileSystem, log: Log): Promise<void> {
  if (type === 'xfs') return;
  const outcome = await host.attempt('e2fsck', '-p', device.path);
  if (outcome.status < FSCK_UNCORRECTED) return;
  if (TOO_NEW.test(outcome.stdout + outcome.stderr)) {
    // The kernel replays the journal itself, and refuses a feature that it cannot handle.
    if (!(await readSuperblock(host, device)).hasErrors)
      return log.warn(`${device.path} is mounted unchecked, since this host's e2fsck is too old for it`);
    throw new ManagerError(
      'damaged',
      `${device.path} has errors, and this host's e2fsck is too old to repair it`,
      {
        hint: 'install a newer e2fsprogs, or move the volume to a host that has one',
      },
    );
  }
  throw new ManagerError('damaged', `the check of ${device.path} failed: ${complaint(outcome)}`, {
    hint: `snapshot the volume, then run "e2fsck -f ${device.path}"`,
  });
}

/** Fills the device. It is done while mounted, where the journal makes it safe against a crash. */
export async function grow(
  host: HostSystem,
  device: Device,
  type: FileSystem,
  mountPoint: string,
): Promise<void> {
  try {
    await (type === 'xfs' ? host.run('xfs_growfs', '-d', mountPoint) : host.run('resize2fs', device.path));
  } catch (error) {
    // A tool that is too old is no fault while there is nothing to grow into.
    if (!TOO_NEW.test(messageOf(error))) throw error;
    if ((await readSuperblock(host, device)).sizeBytes < (await deviceSizeBytes(host, device))) throw error;
  }
}

/** Of ext3 or ext4, for when their own tools will not read it. */
async function readSuperblock(
  host: HostSystem,
  device: Device,
): Promise<{ hasErrors: boolean; sizeBytes: number }> {
  const block = await read(host, device, SUPERBLOCK_BYTES, SUPERBLOCK_BYTES);
  const [blocks, blockBytes] = [block.readUInt32LE(4), 1024 << block.readUInt32LE(24)];
  const state = block.readUInt16LE(58);
  return { hasErrors: (state & 2) !== 0, sizeBytes: blocks * blockBytes };
}
