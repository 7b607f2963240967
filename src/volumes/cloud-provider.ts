import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { within } from '../runtime/clock.js';
import { explain, ManagerError } from '../runtime/errors.js';
import { Attacher } from './attachment.js';
import type { Cloud, DiskKey, Instance, Selector } from './cloud.js';
import { attachedTo, checkNames, listNearbyDisks } from './disks.js';
import { followSize } from './growth.js';
import type { HostSystem } from './host-system.js';
import { keepTrying, type Runtime } from './keep-trying.js';
import { mountDisk, type MountedDisk, verifyMount } from './mount.js';
import { mountAt, mountDirectory, mountedFirst } from './mount-table.js';
import type { Problems } from './problems.js';
import type { Acquisition, HostVolume, VolumeProvider } from './provider.js';
import { noteFileOf, readNote, writeNote } from './volume-note.js';

export interface CloudParts {
  cloud: Cloud;
  selector: Selector;
  mountRoot: string | undefined;
  host: HostSystem;
  runtime: Runtime;
  problems: Problems;
}

type Held = DiskKey & { deviceName: string };

export const CLOUD_PACE = { firstMs: 500, maxMs: 15_000 };
const DEVICE_PACE = { firstMs: 50, maxMs: 500 };
const MOUNT_PACE = { firstMs: 1000, maxMs: 30_000 };
/** How long to look for a device before asking the cloud whether the volume is still attached. */
const DEVICE_WAIT_MS = 60_000;
/** How long a member whose volume is already here waits for the cloud. */
const REFRESH_WAIT_MS = 2000;
/** Longer where a copy can have taken the volume's name, since only the cloud can tell the two apart. */
const IDENTITY_WAIT_MS = 15_000;
/** A check or a format that takes longer becomes the reason for waiting. */
const SLOW_MOUNT_MS = 2000;

/** A cloud's disk: attach, find the device, mount. */
export class CloudProvider implements VolumeProvider {
  constructor(private readonly parts: CloudParts) {}

  async address(acquisition: Acquisition): Promise<string> {
    return (await this.#self(acquisition)).address;
  }

  async acquire(acquisition: Acquisition): Promise<HostVolume> {
    const { cloud, runtime, selector, host, problems } = this.parts;
    const instance = await this.#self(acquisition);
    const directory = mountDirectory(host, this.parts.mountRoot);
    const attacher = new Attacher(cloud, selector, runtime);
    const noteFile = noteFileOf(host, directory, selector.clusterName);

    const { held, names, disk } = await keepTrying(runtime, acquisition, MOUNT_PACE, async (mounting) => {
      const held = await keepTrying(
        runtime,
        mounting,
        CLOUD_PACE,
        async (attaching) =>
          (await this.#recall(instance, directory, attaching.signal)) ??
          this.#attach(attacher, directory, attaching),
      );
      const names = cloud.namesOf(held);
      checkNames({ ...held, ...names });
      const disk = await this.#mount(held, instance, path.join(directory, names.mountName), mounting);
      return { held, names, disk };
    });
    const { volumeId, uniqueId, deviceName, tags } = held;
    const note = {
      volumeTags: selector.volumeTags,
      instanceId: instance.id,
      volumeId,
      uniqueId,
      deviceName,
      tags,
    };
    // A full disk must not keep the member from starting.
    await writeNote(noteFile, note).catch((error: unknown) =>
      runtime.log.warn(`the next start will need ${cloud.name}: ${explain(error)}`),
    );
    const address = await keepTrying(runtime, acquisition, CLOUD_PACE, async ({ signal }) =>
      cloud.claimAddress?.(held, signal),
    );
    return {
      name: names.name,
      expectedNames: names.expectedNames,
      baseDir: host.path(disk.mountPoint),
      volumeId: uniqueId ?? volumeId,
      zone: instance.zone,
      address,
      verify: async () => verifyMount(host, await cloud.findDevice(held), disk.mountPoint),
      async maintain(signal) {
        await Promise.all([
          followSize(disk, { host, runtime, problems }, signal),
          cloud.maintain?.(held, { problems, log: runtime.log }, signal),
        ]);
      },
    };
  }

  #self(acquisition: Acquisition): Promise<Instance> {
    return keepTrying(this.parts.runtime, acquisition, CLOUD_PACE, () => this.parts.cloud.self());
  }

  async #attach(attacher: Attacher, directory: string, acquisition: Acquisition): Promise<Held> {
    const attached = await attacher.attach(acquisition);
    const [first, ...others] = await mountedFirst(this.parts.host, directory, attached);
    if (!first) throw new ManagerError('failed', 'no volume is attached');
    if (others.length > 0) {
      const ids = others.map(({ volumeId }) => volumeId).join(' and ');
      this.parts.problems.raise(
        'surplus',
        `this host uses ${first.volumeId} and also holds ${ids}; detach that for its own member`,
      );
    }
    return first;
  }

  /**
   * The volume that the last daemon here used, if it is still here. A mounted one stays this member's
   * whatever the cloud says. One that is not mounted, as after a reboot, does unless the cloud answers otherwise.
   */
  async #recall(instance: Instance, directory: string, signal: AbortSignal): Promise<Held | undefined> {
    const { cloud, runtime, selector, host } = this.parts;
    const note = await readNote(noteFileOf(host, directory, selector.clusterName)).catch(() => undefined);
    if (note?.instanceId !== instance.id || !isDeepStrictEqual(note.volumeTags, selector.volumeTags))
      return undefined;
    const { volumeId, uniqueId, tags } = note;
    const mount = await mountAt(host, path.join(directory, cloud.namesOf(note).mountName));
    // By now another volume may have its slot.
    const device = await cloud.findDevice(mount ? note : { volumeId, uniqueId, tags }).catch(() => undefined);
    if (!device) return undefined;

    const listing = listNearbyDisks(cloud, signal).catch(() => undefined);
    const waitMs = uniqueId && !mount ? IDENTITY_WAIT_MS : REFRESH_WAIT_MS;
    const volumes = await within(runtime.clock, waitMs, listing, () => undefined);
    const listed = attachedTo(instance.id, volumes ?? []).find((each) => each.volumeId === volumeId);
    if (listed || (volumes && !mount)) return listed;
    runtime.log.info(`${cloud.name} did not confirm ${volumeId}; going on with it, since it is still here`);
    return note;
  }

  async #mount(
    held: Held,
    instance: Instance,
    mountPoint: string,
    acquisition: Acquisition,
  ): Promise<MountedDisk> {
    const { cloud, runtime, host } = this.parts;
    const giveUpMs = runtime.clock.monotonicMs() + DEVICE_WAIT_MS;
    const appeared = await keepTrying(runtime, acquisition, DEVICE_PACE, async () =>
      runtime.clock.monotonicMs() < giveUpMs ? cloud.findDevice(held) : undefined,
    );
    const device = appeared ?? (await cloud.findDevice(held));
    const confirmOurs = async (): Promise<void> => {
      const volumes = await listNearbyDisks(cloud, acquisition.signal);
      const listed = attachedTo(instance.id, volumes).find(({ volumeId }) => volumeId === held.volumeId);
      if (listed && isDeepStrictEqual(await cloud.findDevice(listed), device)) return;
      throw new ManagerError(
        'conflict',
        `${device.path} is blank, but ${cloud.name} does not confirm that it is ${held.volumeId}`,
      );
    };
    const cancel = runtime.clock.after(SLOW_MOUNT_MS, () =>
      acquisition.onWaiting(`${held.volumeId} (${device.path}) is being checked and mounted`),
    );
    return mountDisk({ host, device, mountPoint, confirmOurs, log: runtime.log }).finally(cancel);
  }
}
