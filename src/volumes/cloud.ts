import type { Log } from '../runtime/log.js';
import type { Device } from './device.js';
import type { Problems } from './problems.js';

/** Which disks are the cluster's, and how they name its members. */
export interface Selector {
  clusterName: string;
  volumeTags: string[];
  volumeNameTag?: string | undefined;
}

/** All that is remembered of a disk, so all that naming it and finding its device may use. */
export interface DiskKey {
  /** What messages call it. Where a disk is found by its name, this is `PLACE/NAME`. */
  volumeId: string;
  /** Where a copy can take over the name: an id that it does not share. */
  uniqueId?: string | undefined;
  tags: Record<string, string>;
}

export interface CloudDisk extends DiskKey {
  /** Only an instance in the same zone can attach it. */
  zone: string;
  /** `available` if it is free, or else the cloud's own word. */
  state: string;
  /** Why this instance must not ask for it, even when it is free. */
  unfit?: string | undefined;
  /** `deviceName` is the slot, such as a Xen name or a LUN. `state` is `attaching`, `attached` or `detaching`. */
  attachments: { instanceId: string; deviceName: string; state: string }[];
}

export interface DiskNames {
  /** The member's. */
  name: string;
  /** Every member, where the tags list them. */
  expectedNames: string[] | undefined;
  /** The last part of the mount point, as kOps has it. */
  mountName: string;
}

export interface Instance {
  id: string;
  zone: string;
  address: string;
}

/**
 * All that differs between clouds. Each call is one attempt, under a deadline of its own, and fails with a
 * `ManagerError`. Choosing, racing, retrying, formatting, mounting, growing and discovery are shared.
 */
export interface Cloud {
  /** What messages call its API. */
  readonly name: string;
  /** What to check when a disk was asked for without error and never arrives. */
  readonly attachHint?: string;
  /** Who am I? It is asked often, so the answer is kept. */
  self(): Promise<Instance>;
  /**
   * The disks with the cluster's tags, in every zone and from every page. It fails rather than give a short
   * list, except that a caller with `onGap` may be told instead of another zone that did not answer.
   */
  listDisks(signal: AbortSignal, onGap?: (error: unknown) => void): Promise<CloudDisk[]>;
  namesOf(disk: DiskKey): DiskNames;
  /**
   * Asks for a disk; a later listing shows whether it came. `conflict` and `unavailable` leave that open.
   * Any other error means that it did not.
   */
  attach(disk: CloudDisk, signal: AbortSignal): Promise<void>;
  /** Which device is it? Another disk may have the slot by now, so without `deviceName` only identity counts. */
  findDevice(disk: DiskKey & { deviceName?: string }): Promise<Device>;
  /** For each disk, its member's address on the instance that holds it: one, several to try, or none yet. */
  addressesOf(
    held: (DiskKey & { instanceId: string })[],
    signal: AbortSignal,
  ): Promise<(string | string[] | undefined)[]>;
  /** Brings up the private address that goes wherever this disk goes, if there is one. etcd waits for it. */
  claimAddress?(disk: DiskKey, signal: AbortSignal): Promise<string | undefined>;
  /** Work for the disk's holder that nothing waits for. It does its own retrying, and never rejects. */
  maintain?(disk: DiskKey, tell: { problems: Problems; log: Log }, signal: AbortSignal): Promise<void>;
}
