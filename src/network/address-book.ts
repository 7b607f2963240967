import * as z from 'zod';
import type { Sighting } from '../generated/etcdmanager/v1/daemon.js';
import type { Clock } from '../runtime/clock.js';
import { parseVersioned, toJson } from '../runtime/json.js';
import { endpointOf, type PeerAddress } from './discovery.js';

const FORMAT = 1;
const addressSchema = z.object({ name: z.string(), host: z.string(), port: z.int() });
const savedSchema = z.object({ peers: z.array(addressSchema.extend({ discovered: z.array(z.string()) })) });

interface Entry {
  address: PeerAddress;
  /** The endpoints that discovery last gave. Only a change in them overrules what the peer itself said. */
  discovered: string[];
  alternatives: PeerAddress[];
  contactMs: number;
  failing: boolean;
  /** Another address that has gone by this name, and when the two last met. */
  other?: { endpoint: string; atMs: number };
  rival?: { endpoints: string[]; atMs: number };
}

/** A daemon that is still running repeats its address well within this. */
const RIVAL_WINDOW_MS = 15_000;
/** A leader and its followers are in touch several times within this. */
const ALIVE_MS = 2000;
export const MOST_PEERS = 64;

/** One address for each daemon's name: the freshest of what discovery, the daemon itself and its peers say. */
export class AddressBook {
  readonly #entries = new Map<string, Entry>();
  #ignored: string | undefined;

  constructor(private readonly options: { ownName: string; clock: Clock; onChange: () => void }) {}

  addresses(): PeerAddress[] {
    return [...this.#entries.values()].map(({ address }) => address);
  }

  addressOf(name: string): PeerAddress | undefined {
    return this.#entries.get(name)?.address;
  }

  /** Set once a daemon has been left out for want of room. */
  warning(): string | undefined {
    return (
      this.#ignored &&
      `it knows ${MOST_PEERS} other daemons, which is the limit, and ignores ${this.#ignored} and any more; narrow --volume-tag or the seeds, delete etcd-manager/peers.json from its volume, and restart it`
    );
  }

  isFailing(name: string): boolean {
    return this.#entries.get(name)?.failing ?? true;
  }

  /** The endpoints of two daemons that both go by this name, if there are two. */
  rivalsFor(name: string): string[] | undefined {
    const { rival } = this.#entries.get(name) ?? {};
    return rival && this.#ageMs(rival.atMs) < RIVAL_WINDOW_MS ? rival.endpoints : undefined;
  }

  /** A name that discovery leaves out keeps its address. */
  discovered(found: PeerAddress[]): void {
    for (const name of new Set(found.map((address) => address.name))) {
      const alternatives = found.filter((address) => address.name === name);
      const endpoints = alternatives.map(endpointOf);
      const known = this.#entries.get(name);
      const isNews =
        !known ||
        (endpoints.join() !== known.discovered.join() && !endpoints.includes(endpointOf(known.address)));
      const entry = isNews && alternatives[0] ? this.#place(alternatives[0]) : known;
      if (entry) Object.assign(entry, { discovered: endpoints, alternatives });
    }
  }

  /** The daemon itself has called from this address. It has moved only if the known address has fallen silent. */
  heard(address: PeerAddress): void {
    const known = this.#entries.get(address.name);
    const [from, to] = [known && endpointOf(known.address), endpointOf(address)];
    const nowMs = this.options.clock.monotonicMs();
    if (known && from && from !== to && known.contactMs > -Infinity) {
      const { other, failing, contactMs } = known;
      const areBothAlive =
        other?.endpoint === to &&
        this.#ageMs(other.atMs) < RIVAL_WINDOW_MS &&
        !failing &&
        contactMs >= other.atMs;
      if (areBothAlive) known.rival = { endpoints: [from, to].sort(), atMs: nowMs };
      // A second daemon's blank disk would pass for proof that the member has lost its data.
      const stays = !failing && this.#ageMs(contactMs) < ALIVE_MS;
      known.other = { endpoint: stays ? to : from, atMs: nowMs };
      if (stays) return;
    }
    this.#place(address);
    this.reached(address.name);
  }

  /** What another daemon knows counts only for names that do not answer here, and only if it is fresher. */
  rumoured(sightings: Sighting[]): void {
    for (const { ageMs, ...address } of sightings) {
      const known = this.#entries.get(address.name);
      if (!known || (known.failing && ageMs < this.#ageMs(known.contactMs))) this.#place(address);
    }
  }

  reached(name: string): void {
    const entry = this.#entries.get(name);
    if (entry) Object.assign(entry, { contactMs: this.options.clock.monotonicMs(), failing: false });
  }

  /** Where discovery gave several addresses for one host, the next is tried. */
  missed(name: string): void {
    const entry = this.#entries.get(name);
    if (!entry) return;
    entry.failing = true;
    const index = entry.alternatives.map(endpointOf).indexOf(endpointOf(entry.address));
    const next = entry.alternatives[(index + 1) % entry.alternatives.length];
    if (index >= 0 && next && entry.contactMs === -Infinity) this.#place(next);
  }

  sightings(): Sighting[] {
    return [...this.#entries.values()]
      .filter(({ failing, contactMs }) => !failing && contactMs > -Infinity)
      .map(({ address, contactMs }) => ({ ...address, ageMs: this.#ageMs(contactMs) }));
  }

  /** For the volume, so that a daemon finds its peers while discovery is down. */
  save(): string {
    const peers = [...this.#entries.values()].map(({ address, discovered }) => ({ ...address, discovered }));
    return toJson({ format: FORMAT, peers });
  }

  load(text: string, what: string): void {
    for (const { discovered, ...address } of parseVersioned(savedSchema, FORMAT, text, what).peers) {
      const entry = this.#place(address);
      if (entry) entry.discovered = discovered;
    }
  }

  #place(address: PeerAddress): Entry | undefined {
    const { name } = address;
    const known = this.#entries.get(name);
    if (known && endpointOf(known.address) === endpointOf(address)) return known;
    if (name === this.options.ownName) return undefined;
    if (!known && this.#entries.size >= MOST_PEERS) {
      this.#ignored ??= name;
      return undefined;
    }
    const entry = Object.assign(known ?? { discovered: [], alternatives: [] }, {
      address,
      contactMs: -Infinity,
      failing: true,
    });
    this.#entries.set(name, entry);
    this.options.onChange();
    return entry;
  }

  #ageMs(sinceMs: number): number {
    return this.options.clock.monotonicMs() - sinceMs;
  }
}
