import { isDeepStrictEqual } from 'node:util';
import { within } from '../../runtime/clock.js';
import { explain, ManagerError } from '../../runtime/errors.js';
import { findDevice } from '../../volumes/device.js';
import { followSize } from '../../volumes/growth.js';
import type { Host } from '../../volumes/host.js';
import { keepTrying, type Runtime } from '../../volumes/keep-trying.js';
import { mountDisk, type MountedDisk, verifyMount } from '../../volumes/mount.js';
import { mountAt, mountDirectory, mountedFirst, mountPointOf } from '../../volumes/mount-table.js';
import type { Problems } from '../../volumes/problems.js';
import type { Acquisition, HostVolume, VolumeProvider } from '../../volumes/provider.js';
import { attachedTo, Attacher } from './attachment.js';
import type { Instance } from './instance.js';
import { listVolumes, namesOf, type Selector } from './tagged-volumes.js';
import { noteFileOf, readNote, type VolumeNote, writeNote } from './volume-note.js';

export interface EbsParts {
  selector: Selector;
  mountRoot: string | undefined;
  instance: () => Promise<Instance>;
  host: Host;
  runtime: Runtime;
  problems: Problems;
  /** Brings up the address that a volume's tags name, if they name one. */
  claimAddress(tags: Record<string, string>, acquisition: Acquisition): Promise<string | undefined>;
}

type Held = Pick<VolumeNote, 'volumeId' | 'deviceName' | 'tags'>;

export const AWS_PACE = { firstMs: 500, maxMs: 15_000 };
const DEVICE_PACE = { firstMs: 50, maxMs: 500 };
const MOUNT_PACE = { firstMs: 1000, maxMs: 30_000 };
/** How long to look for a device before asking EC2 whether the volume is still attached. */
const DEVICE_WAIT_MS = 60_000;
/** How long a member whose volume is already here waits for EC2. */
const REFRESH_WAIT_MS = 2000;
/** A check or a format that takes longer becomes the reason for waiting. */
const SLOW_MOUNT_MS = 2000;

/** `--volume-provider=aws`: attach, find the device, mount. */
export class EbsProvider implements VolumeProvider {
  constructor(private readonly parts: EbsParts) {}

  async address(acquisition: Acquisition): Promise<string> {
    return (await keepTrying(this.parts.runtime, acquisition, AWS_PACE, this.parts.instance)).address;
  }

  async acquire(acquisition: Acquisition): Promise<HostVolume> {
    const { runtime, selector, host, problems } = this.parts;
    const instance = await keepTrying(runtime, acquisition, AWS_PACE, this.parts.instance);
    const directory = mountDirectory(host, this.parts.mountRoot);
    const attacher = new Attacher(selector, runtime);
    const noteFile = noteFileOf(host, directory, selector.clusterName);

    const { held, names, disk } = await keepTrying(runtime, acquisition, MOUNT_PACE, async (mounting) => {
      const held = await keepTrying(
        runtime,
        mounting,
        AWS_PACE,
        async (attaching) =>
          (await this.#recall(instance, directory, attaching.signal)) ??
          this.#attach(attacher, instance, directory, attaching),
      );
      const names = namesOf(held, selector);
      const disk = await this.#mount(held, instance, mountPointOf(directory, held.volumeId), mounting);
      return { held, names, disk };
    });
    const { volumeId, deviceName, tags } = held;
    const note = { volumeTags: selector.volumeTags, instanceId: instance.id, volumeId, deviceName, tags };
    // A full disk must not keep the member from starting.
    await writeNote(noteFile, note).catch((error: unknown) =>
      runtime.log.warn(`the next start will need EC2: ${explain(error)}`),
    );
    const address = await this.parts.claimAddress(tags, acquisition);
    return {
      ...names,
      baseDir: host.path(disk.mountPoint),
      volumeId,
      zone: instance.zone,
      address,
      tags,
      verify: async () => verifyMount(host, await findDevice(host, held), disk.mountPoint),
      maintain: (signal) => followSize(disk, { host, runtime, problems }, signal),
    };
  }

  async #attach(
    attacher: Attacher,
    instance: Instance,
    directory: string,
    acquisition: Acquisition,
  ): Promise<Held> {
    const attached = await attacher.attach(instance, acquisition);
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
   * whatever EC2 says. One that is not mounted, as after a reboot, does unless EC2 answers otherwise.
   */
  async #recall(instance: Instance, directory: string, signal: AbortSignal): Promise<Held | undefined> {
    const { runtime, selector, host } = this.parts;
    const note = await readNote(noteFileOf(host, directory, selector.clusterName)).catch(() => undefined);
    if (note?.instanceId !== instance.id || !isDeepStrictEqual(note.volumeTags, selector.volumeTags))
      return undefined;
    const { volumeId } = note;
    const mount = await mountAt(host, mountPointOf(directory, volumeId));
    // By now another volume may have its Xen name.
    const device = await findDevice(host, mount ? note : { volumeId }).catch(() => undefined);
    if (!device) return undefined;

    const listing = listVolumes(instance.ec2, selector, signal).catch(() => undefined);
    const volumes = await within(runtime.clock, REFRESH_WAIT_MS, listing, () => undefined);
    const listed = attachedTo(instance.id, volumes ?? []).find((each) => each.volumeId === volumeId);
    if (listed || (volumes && !mount)) return listed;
    runtime.log.info(`EC2 did not confirm ${volumeId}; going on with it, since it is still here`);
    return note;
  }

  async #mount(
    held: Held,
    instance: Instance,
    mountPoint: string,
    acquisition: Acquisition,
  ): Promise<MountedDisk> {
    const { runtime, selector, host } = this.parts;
    const giveUpMs = runtime.clock.monotonicMs() + DEVICE_WAIT_MS;
    const appeared = await keepTrying(runtime, acquisition, DEVICE_PACE, async () =>
      runtime.clock.monotonicMs() < giveUpMs ? findDevice(host, held) : undefined,
    );
    const device = appeared ?? (await findDevice(host, held));
    const confirmOurs = async (): Promise<void> => {
      const volumes = await listVolumes(instance.ec2, selector, acquisition.signal);
      const listed = attachedTo(instance.id, volumes).find(({ volumeId }) => volumeId === held.volumeId);
      if (listed && isDeepStrictEqual(await findDevice(host, listed), device)) return;
      throw new ManagerError(
        'conflict',
        `${device.path} is blank, but EC2 does not confirm that it is ${held.volumeId}`,
      );
    };
    const cancel = runtime.clock.after(SLOW_MOUNT_MS, () =>
      acquisition.onWaiting(`${held.volumeId} (${device.path}) is being checked and mounted`),
    );
    return mountDisk({ host, device, mountPoint, confirmOurs, log: runtime.log }).finally(cancel);
  }
}
