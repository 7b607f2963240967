import {
  ClusterServiceService as PEERS,
  type Greeting,
  type PeerInfo,
  type PingRequest,
  type PingResponse,
} from '../generated/kops/peers.js';
import type { Clock } from '../runtime/clock.js';
import { invalid, ManagerError } from '../runtime/errors.js';
import type { KnownDaemons } from './known-daemons.js';
import { addressOf, CALL_MS, peerInfoOf, type Link } from './link.js';

export interface PingerOptions {
  link: Link;
  known: KnownDaemons;
  clock: Clock;
  greeting: () => Greeting;
  /** The known daemons or the healthy peers may have changed. */
  onContact: () => void;
}

/** kOps' figure. Every daemon must use the same, or two would lead. */
export const HEALTHY_FOR_MS = 60_000;

/** Pings, in both directions, and the leader that follows from them by kOps' rule. */
export class Pinger {
  readonly #contacts = new Map<string, { atMs: number; greeting: Greeting | undefined }>();
  readonly #silent = new Set<string>();

  constructor(private readonly options: PingerOptions) {}

  /** Bytewise ascending, this daemon included. The first one leads. */
  healthy(): string[] {
    const sinceMs = this.options.clock.monotonicMs() - HEALTHY_FOR_MS;
    const others = [...this.#contacts].filter(([, { atMs }]) => atMs > sinceMs).map(([name]) => name);
    return [this.options.link.self.name, ...others].sort();
  }

  /** The healthy peers whose last ping did not fail. */
  answering(): string[] {
    return this.healthy().filter((name) => !this.#silent.has(name));
  }

  /** The daemons of ours that answer and whose etcd serves clients. */
  servingOurs(): string[] {
    const { link, greeting } = this.options;
    return this.answering().filter(
      (name) => (name === link.self.name ? greeting() : this.#contacts.get(name)?.greeting)?.serving,
    );
  }

  async pingAll(): Promise<void> {
    await Promise.all(this.options.link.book.addresses().map(({ name }) => this.ping(name)));
  }

  async ping(name: string): Promise<void> {
    const reply = await this.options.link.call(name, PEERS.ping, this.#ownWord(), CALL_MS).catch(() => {});
    if (reply?.info?.id === name) this.#met(name, reply.greeting);
    else this.#silent.add(name);
  }

  /** `certified` is the name in the caller's certificate. */
  answer({ info, greeting }: PingRequest, certified: string | undefined): PingResponse {
    const { link } = this.options;
    const address = info && addressOf(info);
    if (!address) throw invalid('the ping does not say who and where its sender is');
    if (certified !== undefined && certified !== address.name)
      throw new ManagerError('denied', `the certificate is ${certified}'s, not ${address.name}'s`);
    if (address.name !== link.self.name) {
      link.heard(address);
      this.#met(address.name, greeting);
    }
    return this.#ownWord();
  }

  /** A view may be a minute old, so it only tells of peers that are not known at all. */
  learn(peers: PeerInfo[]): void {
    const { book } = this.options.link;
    const addresses = peers.flatMap((peer) => addressOf(peer) ?? []);
    const unknown = addresses.filter(({ name }) => !book.addressOf(name));
    book.rumoured(unknown.map((address) => ({ ...address, ageMs: HEALTHY_FOR_MS })));
  }

  #ownWord(): PingResponse {
    const { link, greeting } = this.options;
    return { info: peerInfoOf(link, link.self.name), greeting: greeting() };
  }

  #met(name: string, greeting: Greeting | undefined): void {
    const { known, clock, onContact } = this.options;
    this.#contacts.set(name, { atMs: clock.monotonicMs(), greeting });
    this.#silent.delete(name);
    known.merge(greeting?.census ?? []);
    known.note(name, greeting ? 'ours' : 'go');
    onContact();
  }
}
