import path from 'node:path';
import { withDeadline } from '../../runtime/deadline.js';
import { ManagerError } from '../../runtime/errors.js';
import { whyNoneIsFree } from '../../volumes/attachment.js';
import type { Cloud, Selector } from '../../volumes/cloud.js';
import { attachedTo, checkNames, listDisks, type NamedDisk, rivalry } from '../../volumes/disks.js';
import { probe } from '../../volumes/file-system.js';
import type { HostSystem } from '../../volumes/host-system.js';
import { verifyMount } from '../../volumes/mount.js';
import { mountDirectory, mountedFirst } from '../../volumes/mount-table.js';
import type { Findings, CheckResult } from './findings.js';

const LISTING_TIMEOUT_MS = 15_000;

/** Follows the daemon's own way from tags to mount, and stops where it would. Returns the volume's directory. */
export async function checkCloud(
  findings: Findings,
  cloud: Cloud,
  host: HostSystem,
  selector: Selector & { mountRoot?: string | undefined },
): Promise<string | undefined> {
  const directory = mountDirectory(host, selector.mountRoot);
  const listing = await findings.run('tags', async () => {
    const instance = await cloud.self();
    const volumes = await withDeadline(LISTING_TIMEOUT_MS, undefined, (signal) => listDisks(cloud, signal));
    if (!volumes.some(({ zone }) => zone === instance.zone)) throw whyNoneIsFree(instance, volumes, selector);
    return { ...judgeTags(volumes, selector), gives: { instance, volumes } };
  });
  if (!listing) return undefined;

  const volume = await findings.run('attachment', async () => {
    const { instance, volumes } = listing;
    const [own, ...surplus] = await mountedFirst(host, directory, attachedTo(instance.id, volumes));
    if (!own) throw whyNoneIsFree(instance, volumes, selector);
    return {
      detail: `${[own, ...surplus].map(({ volumeId, name }) => `${volumeId} (${name})`).join(' and ')} on ${instance.id}`,
      fix: surplus.length > 0 ? 'a host serves one member: detach the volume that is not mounted' : undefined,
      gives: own,
    };
  });
  if (!volume) return undefined;

  const device = await findings.run('device', async () => {
    const found = await cloud.findDevice(volume);
    return { detail: `${found.path} is ${await probe(host, found)}`, gives: found };
  });
  if (!device) return undefined;

  return findings.run('mount', async () => {
    const mountPoint = path.join(directory, volume.mountName);
    await verifyMount(host, device, mountPoint);
    return { detail: `${device.path} is on ${mountPoint}`, gives: host.path(mountPoint) };
  });
}

function judgeTags(volumes: NamedDisk[], selector: Selector): CheckResult {
  const clash = rivalry(volumes);
  if (clash) throw new ManagerError('conflict', clash);
  volumes.forEach(checkNames);
  const names = volumes.map(({ name }) => name);
  // A daemon whose tag has no list expects the member of every volume.
  const lists = volumes.map(({ expectedNames = names }) => expectedNames.toSorted().join(', '));
  const [list, ...otherLists] = new Set(lists);
  const rule = `tag each volume ${selector.volumeNameTag ?? 'with a --volume-name-tag of'} = <member>/<every member>, such as a/a,b,c`;
  if (otherLists.length > 0) return { detail: "the volumes' name tags list different members", fix: rule };
  const missing = list?.split(', ').filter((name) => !names.includes(name)) ?? [];
  if (missing.length > 0) {
    return {
      detail: `no volume is tagged for ${missing.join(', ')}`,
      fix: 'create it, or take it off the lists in the name tags',
    };
  }
  return { detail: volumes.map(({ name, zone }) => `${name} in ${zone}`).join(', ') };
}
