import { type Known, unknown, yes } from '../cluster/known.js';
import { explain } from '../runtime/errors.js';
import { backoffMs } from '../runtime/random.js';
import { Serial } from '../runtime/serial.js';
import { LISTING_LAG_MS } from '../volumes/attachment.js';
import type { Cloud } from '../volumes/cloud.js';
import { listDisks, type NamedDisk, rivalry } from '../volumes/disks.js';
import type { Runtime } from '../volumes/keep-trying.js';
import { isMemberName } from '../volumes/member-name.js';
import type { Problems } from '../volumes/problems.js';
import type { Discovery, PeerAddress } from './discovery.js';

const RETRY = { firstMs: 2000, maxMs: 60_000 };
/** An instance keeps its address, so while the same ones hold the volumes they are seldom looked up. */
const ADDRESS_LIFE_MS = 10 * 60_000;

/** A member is wherever its volume is attached. */
export class CloudDiscovery implements Discovery {
  readonly #calls = new Serial();
  #known: { holders: string; peers: PeerAddress[]; untilMs: number } | undefined;
  #failure: { error: unknown; count: number; untilMs: number } | undefined;
  /** When each member's volume was last listed. */
  readonly #listedMs = new Map<string, number>();
  #wasWhole = false;
  #doubt = 'no listing has come yet';

  constructor(private readonly parts: { cloud: Cloud; port: number; runtime: Runtime; problems: Problems }) {}

  /** The member of every volume, attached or not. Unknown until one listing has been whole. */
  members(ownName: string): Known<string[]> {
    return this.#wasWhole
      ? yes([...new Set([ownName, ...this.#listedMs.keys()])].sort())
      : unknown(this.#doubt);
  }

  /** After a failure it repeats the error for a growing while without calling the cloud, however often it is asked. */
  discover(signal: AbortSignal): Promise<PeerAddress[]> {
    const { runtime, problems } = this.parts;
    return this.#calls.run(async () => {
      if (this.#failure && runtime.clock.monotonicMs() < this.#failure.untilMs) throw this.#failure.error;
      try {
        const peers = await this.#lookUp(signal);
        this.#failure = undefined;
        problems.clear('discovery');
        return peers;
      } catch (error) {
        signal.throwIfAborted();
        const count = (this.#failure?.count ?? 0) + 1;
        const untilMs = runtime.clock.monotonicMs() + backoffMs(count, RETRY, runtime.random);
        this.#failure = { error, count, untilMs };
        this.#doubt = explain(error);
        problems.raiseQuietly('discovery', `going on with the last known peers: ${explain(error)}`);
        throw error;
      }
    });
  }

  async #lookUp(signal: AbortSignal): Promise<PeerAddress[]> {
    const { cloud, port, runtime, problems } = this.parts;
    const gaps: unknown[] = [];
    const volumes = await listDisks(cloud, signal, (error) => gaps.push(error));
    this.#count(volumes, gaps);
    const clash = rivalry(volumes);
    if (clash) problems.raise('rivals', clash);
    else problems.clear('rivals');

    const holders = volumes
      .filter(({ name }) => isMemberName(name))
      .flatMap(({ name, volumeId, tags, attachments }) =>
        attachments
          .filter(({ state }) => state !== 'detaching')
          .map(({ instanceId }) => ({ name, volumeId, tags, instanceId })),
      );
    if (holders.length === 0) return [];
    const key = JSON.stringify(holders);
    const nowMs = runtime.clock.monotonicMs();
    if (this.#known?.holders === key && nowMs < this.#known.untilMs) return this.#known.peers;

    const addresses = await cloud.addressesOf(holders, signal);
    const found = holders.map(({ name }, index) =>
      [addresses[index] ?? []].flat().map((host) => ({ name, host, port })),
    );
    const peers = found.flat();
    if (found.every(({ length }) => length > 0))
      this.#known = { holders: key, peers, untilMs: nowMs + ADDRESS_LIFE_MS };
    return peers;
  }

  /** Listings lag and flicker, so a member that one leaves out is expected for a while longer. */
  #count(volumes: NamedDisk[], gaps: unknown[]): void {
    const { runtime, problems } = this.parts;
    const nowMs = runtime.clock.monotonicMs();
    for (const { name, volumeId } of volumes) this.#listedMs.set(isMemberName(name) ? name : volumeId, nowMs);
    if (gaps.length > 0) {
      this.#doubt = explain(gaps[0]);
      return problems.raise('zones', `another zone's volumes are unknown: ${this.#doubt}`);
    }
    problems.clear('zones');
    this.#wasWhole = true;
    for (const [name, atMs] of this.#listedMs) if (nowMs - atMs > LISTING_LAG_MS) this.#listedMs.delete(name);
  }
}
