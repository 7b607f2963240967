import { byName } from '../cluster/phrases.js';
import type { Cloud, CloudDisk, DiskKey, DiskNames, Selector } from './cloud.js';
import { checkMemberName } from './member-name.js';

/** Its names are unchecked, since one disk's bad tag must not hide the others. */
export type NamedDisk = CloudDisk & DiskNames;
export type AttachedDisk = NamedDisk & { deviceName: string };

/** In the order of their names. Pages can overlap while disks change. */
export async function listDisks(
  cloud: Cloud,
  signal: AbortSignal,
  onGap?: (error: unknown) => void,
): Promise<NamedDisk[]> {
  const byId = new Map((await cloud.listDisks(signal, onGap)).map((disk) => [disk.volumeId, disk]));
  return [...byId.values()]
    .map((disk) => ({ ...disk, ...cloud.namesOf(disk) }))
    .sort((a, b) => byName(a, b) || byName({ name: a.volumeId }, { name: b.volumeId }));
}

/** For finding this host's own disk, which must not wait for another zone that is down. */
export function listNearbyDisks(cloud: Cloud, signal: AbortSignal): Promise<NamedDisk[]> {
  return listDisks(cloud, signal, () => {});
}

/** The last part of an id such as `ZONE/NAME`. */
export function diskNameOf({ volumeId }: DiskKey): string {
  return volumeId.slice(volumeId.lastIndexOf('/') + 1);
}

/** The disks that are attached to an instance and usable there. */
export function attachedTo(instanceId: string, disks: NamedDisk[]): AttachedDisk[] {
  return disks.flatMap((disk) =>
    disk.attachments
      .filter((each) => each.instanceId === instanceId && each.state === 'attached')
      .map(({ deviceName }) => ({ ...disk, deviceName })),
  );
}

/** kOps' name tag reads `a/a,b,c`: this member, then all of them. */
export function readNameTag(
  { volumeId, tags }: DiskKey,
  { clusterName, volumeNameTag = '' }: Selector,
): Omit<DiskNames, 'mountName'> {
  const [own, list = ''] = (tags[volumeNameTag] ?? '').split('/').map((part) => part.trim());
  const members = list.split(',').flatMap((member) => member.trim() || []);
  return {
    name: own ? `${clusterName}-${own}` : volumeId,
    expectedNames: members.length > 0 ? members.map((member) => `${clusterName}-${member}`) : undefined,
  };
}

export function checkNames({ volumeId, name, expectedNames = [] }: DiskKey & DiskNames): void {
  for (const each of [name, ...expectedNames]) checkMemberName(each, `the name tag of ${volumeId}`);
}

/** Says so if another disk gives the same name as one of `some`, as one made from a snapshot with its tags does. */
export function rivalry(all: NamedDisk[], some = all): string | undefined {
  for (const { name } of some) {
    const ids = all.filter((disk) => disk.name === name).map(({ volumeId }) => volumeId);
    if (ids.length > 1)
      return `${ids.join(' and ')} each claim to be ${name}; take the tags off all but the one with its data`;
  }
  return undefined;
}
