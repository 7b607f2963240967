import { AttachVolumeCommand } from '@aws-sdk/client-ec2';
import { sleep } from '../../runtime/clock.js';
import { explain, hasCode, ManagerError, messageOf } from '../../runtime/errors.js';
import type { Runtime } from '../../volumes/keep-trying.js';
import type { Acquisition } from '../../volumes/provider.js';
import { awsCode, call } from './calls.js';
import type { Instance } from './instance.js';
import { listVolumes, namesOf, rivalry, type Selector, type TaggedVolume } from './tagged-volumes.js';

export type AttachedVolume = TaggedVolume & { deviceName: string };

/** kOps' names first, in its order. The daemons on a host share them by trying each in turn. */
const DEVICE_NAMES = [...'uvxyzwtsrq'].map((letter) => `/dev/xvd${letter}`);
/** How far AWS says that its listings can lag. */
const LISTING_LAG_MS = 5 * 60_000;
const PROGRESS_POLL_MS = 250;
const PROGRESS_POLLS = 40;

/** The volumes that are attached to an instance and usable there. */
export function attachedTo(instanceId: string, volumes: TaggedVolume[]): AttachedVolume[] {
  return volumes.flatMap((volume) =>
    volume.attachments
      .filter((each) => each.instanceId === instanceId && each.state === 'attached')
      .map(({ deviceName }) => ({ ...volume, deviceName })),
  );
}

/** Gets one of the cluster's volumes attached to this instance. It never detaches anything. */
export class Attacher {
  /** A volume that may be ours already. No other is asked for until that is settled, or we could hold two. */
  #claim: { volumeId: string; atMs: number } | undefined;

  constructor(
    private readonly selector: Selector,
    private readonly runtime: Runtime,
  ) {}

  /** One attempt. It returns what is attached here, or throws the reason why nothing is yet. */
  async attach(instance: Instance, { signal, onWaiting }: Acquisition): Promise<AttachedVolume[]> {
    let asked = false;
    for (let poll = 0; ; poll++) {
      const volumes = await listVolumes(instance.ec2, this.selector, signal);
      const attached = attachedTo(instance.id, volumes);
      if (attached.length > 0) return attached;
      const arriving = volumes.find(({ attachments }) =>
        attachments.some((each) => each.instanceId === instance.id),
      );
      if (!arriving && !asked) {
        await this.#request(instance, volumes, signal);
        asked = true;
      } else if (!asked || poll >= PROGRESS_POLLS) {
        // Only a fresh request is followed closely, or a stuck one would use up the account's calls.
        throw arriving ? new ManagerError('unavailable', standing(arriving)) : this.#notShown();
      } else if (arriving) {
        onWaiting(standing(arriving));
      }
      await sleep(this.runtime.clock, PROGRESS_POLL_MS, signal);
    }
  }

  async #request(instance: Instance, volumes: TaggedVolume[], signal: AbortSignal): Promise<void> {
    const refusals = [];
    for (const volume of this.#candidates(instance, volumes)) {
      const { volumeId } = volume;
      const earlier = this.#claim;
      this.#claim = { volumeId, atMs: this.runtime.clock.monotonicMs() };
      try {
        await attachAtFreeName(instance, volumeId, signal);
        this.runtime.log.info(`attaching ${volumeId}, the volume of ${volume.name}`);
        return;
      } catch (error) {
        // The winner may be another instance, or our own call whose reply was lost. The next listing tells.
        const unsettled = /^(VolumeInUse|IncorrectState|InvalidVolume\.NotFound)$/.test(awsCode(error) ?? '');
        if (unsettled || hasCode(error, 'unavailable')) throw error;
        this.#claim = earlier;
        refusals.push(`cannot attach ${volumeId}: ${explain(error)}`);
      }
    }
    throw new ManagerError('refused', refusals.join('; '));
  }

  #candidates(instance: Instance, volumes: TaggedVolume[]): TaggedVolume[] {
    const claim = this.#claim;
    if (claim && this.runtime.clock.monotonicMs() - claim.atMs < LISTING_LAG_MS) {
      const claimed = volumes.find(({ volumeId }) => volumeId === claim.volumeId);
      if (!claimed) throw this.#notShown();
      if (claimed.state === 'available') return [claimed];
    }
    this.#claim = undefined;
    const free = volumes.filter(
      (volume) => volume.zone === instance.zone && !obstacle(volume, volumes, this.selector),
    );
    if (free.length === 0) throw whyNoneIsFree(instance, volumes, this.selector);
    return free;
  }

  #notShown(): ManagerError {
    return new ManagerError(
      'unavailable',
      `${this.#claim?.volumeId} was asked for, but is not listed as attached`,
      {
        hint: "if this lasts and it is encrypted, let the instance's IAM role use its KMS key",
      },
    );
  }
}

export function whyNoneIsFree(instance: Instance, volumes: TaggedVolume[], selector: Selector): ManagerError {
  const here = volumes.filter(({ zone }) => zone === instance.zone);
  if (here.length > 0) {
    const reasons = here.map((volume) => obstacle(volume, volumes, selector) ?? standing(volume));
    return new ManagerError('unavailable', `no volume is attached here: ${reasons.join('; ')}`, {
      hint: here.some(({ attachments }) => attachments.length > 0)
        ? 'a volume is taken over once its instance has stopped or terminated; none is detached by force'
        : undefined,
    });
  }
  const zones = [...new Set(volumes.map(({ zone }) => zone))].sort();
  const tags = selector.volumeTags.join(', ');
  return new ManagerError('not-found', `no volume in ${instance.zone} has the tags ${tags}`, {
    hint:
      zones.length > 0
        ? `those that do are in ${zones.join(', ')}; start the instance there`
        : 'create and tag one, or correct --volume-tag',
  });
}

/** Why a volume must not be asked for now, if there is a reason. */
function obstacle(volume: TaggedVolume, all: TaggedVolume[], selector: Selector): string | undefined {
  if (volume.state !== 'available') return standing(volume);
  if (volume.multiAttach)
    return `${volume.volumeId} has Multi-Attach enabled, so two hosts could mount it; disable that`;
  try {
    namesOf(volume, selector);
  } catch (error) {
    return explain(error);
  }
  return rivalry(volume, all);
}

function standing({ volumeId, name, state, attachments: [held] }: TaggedVolume): string {
  const where = held && `${held.state} ${held.state === 'detaching' ? 'from' : 'to'} ${held.instanceId}`;
  return `${volumeId} (${name}) is ${where ?? state}`;
}

async function attachAtFreeName(instance: Instance, VolumeId: string, signal: AbortSignal): Promise<void> {
  for (const Device of DEVICE_NAMES) {
    try {
      const command = new AttachVolumeCommand({ VolumeId, InstanceId: instance.id, Device });
      await call('ec2:AttachVolume', instance.ec2.send(command, { abortSignal: signal }));
      return;
    } catch (error) {
      if (awsCode(error) !== 'InvalidParameterValue' || !/already in use/i.test(messageOf(error)))
        throw error;
    }
  }
  throw new ManagerError('refused', `the device names ${DEVICE_NAMES.join(', ')} are all in use`);
}
