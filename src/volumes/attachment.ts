import { sleep } from '../runtime/clock.js';
import { explain, hasCode, ManagerError, refused } from '../runtime/errors.js';
import type { Cloud, Instance, Selector } from './cloud.js';
import {
  type AttachedDisk,
  attachedTo,
  checkNames,
  listNearbyDisks,
  type NamedDisk,
  rivalry,
} from './disks.js';
import type { Runtime } from './keep-trying.js';
import type { Acquisition } from './provider.js';

/** How far a cloud's listings can lag. The figure is AWS's. */
export const LISTING_LAG_MS = 5 * 60_000;
const PROGRESS_POLL_MS = 250;
const PROGRESS_POLLS = 40;

/** Gets one of the cluster's volumes attached to this instance. It never detaches anything. */
export class Attacher {
  /** A volume that may be ours already. No other is asked for until that is settled, or we could hold two. */
  #claim: { volumeId: string; atMs: number } | undefined;

  constructor(
    private readonly cloud: Cloud,
    private readonly selector: Selector,
    private readonly runtime: Runtime,
  ) {}

  /** One attempt. It returns what is attached here, or throws the reason why nothing is yet. */
  async attach({ signal, onWaiting }: Acquisition): Promise<AttachedDisk[]> {
    const instance = await this.cloud.self();
    let asked = false;
    for (let poll = 0; ; poll++) {
      const volumes = await listNearbyDisks(this.cloud, signal);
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

  async #request(instance: Instance, volumes: NamedDisk[], signal: AbortSignal): Promise<void> {
    const refusals = [];
    for (const volume of this.#candidates(instance, volumes)) {
      const { volumeId } = volume;
      const earlier = this.#claim;
      this.#claim = { volumeId, atMs: this.runtime.clock.monotonicMs() };
      try {
        await this.cloud.attach(volume, signal);
        this.runtime.log.info(`attaching ${volumeId}, the volume of ${volume.name}`);
        return;
      } catch (error) {
        // The winner may be another instance, or our own call whose reply was lost. The next listing tells.
        if (hasCode(error, 'conflict', 'unavailable')) throw error;
        this.#claim = earlier;
        refusals.push(`cannot attach ${volumeId}: ${explain(error)}`);
      }
    }
    throw refused(refusals.join('; '));
  }

  #candidates(instance: Instance, volumes: NamedDisk[]): NamedDisk[] {
    const claim = this.#claim;
    if (claim && this.runtime.clock.monotonicMs() - claim.atMs < LISTING_LAG_MS) {
      const claimed = volumes.find(({ volumeId }) => volumeId === claim.volumeId);
      if (!claimed) throw this.#notShown();
      if (claimed.state === 'available') return [claimed];
    }
    this.#claim = undefined;
    const free = volumes.filter((volume) => volume.zone === instance.zone && !obstacle(volume, volumes));
    if (free.length === 0) throw whyNoneIsFree(instance, volumes, this.selector);
    return free;
  }

  #notShown(): ManagerError {
    return new ManagerError(
      'unavailable',
      `${this.#claim?.volumeId} was asked for, but is not listed as attached`,
      { hint: this.cloud.attachHint },
    );
  }
}

export function whyNoneIsFree(instance: Instance, volumes: NamedDisk[], selector: Selector): ManagerError {
  const here = volumes.filter(({ zone }) => zone === instance.zone);
  if (here.length > 0) {
    const reasons = here.map((volume) => obstacle(volume, volumes) ?? standing(volume));
    return new ManagerError('unavailable', `no volume is attached here: ${reasons.join('; ')}`, {
      hint: here.some(({ attachments }) => attachments.length > 0)
        ? 'a stopped instance keeps its volume: terminate it, or stop it and then detach the volume'
        : undefined,
    });
  }
  const zones = [...new Set(volumes.map(({ zone }) => zone))].sort();
  // On DigitalOcean the name tag selects too.
  const tags = [...new Set([...selector.volumeTags, selector.volumeNameTag ?? []].flat())].join(', ');
  return new ManagerError('not-found', `no volume in ${instance.zone} has the tags ${tags}`, {
    hint:
      zones.length > 0
        ? `those that do are in ${zones.join(', ')}; start the instance there`
        : 'create and tag one, or correct --volume-tag',
  });
}

/** Why a volume must not be asked for now, if there is a reason. */
function obstacle(volume: NamedDisk, all: NamedDisk[]): string | undefined {
  if (volume.state !== 'available') return standing(volume);
  try {
    checkNames(volume);
  } catch (error) {
    return explain(error);
  }
  return volume.unfit ?? rivalry(all, [volume]);
}

function standing({ volumeId, name, state, attachments: [held] }: NamedDisk): string {
  const where = held && `${held.state} ${held.state === 'detaching' ? 'from' : 'to'} ${held.instanceId}`;
  return `${volumeId} (${name}) is ${where ?? state}`;
}
