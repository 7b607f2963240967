import { isIP } from 'node:net';
import type { Runtime } from '../volumes/keep-trying.js';
import { AddressBook } from './address-book.js';
import type { Discovery, PeerAddress } from './discovery.js';
import { writeHostsBlock } from './hosts-file.js';
import { sleep, within } from '../runtime/clock.js';
import { readIfPresent, writeDurably } from '../runtime/durable-file.js';
import { explain } from '../runtime/errors.js';
import { ChangeLog } from '../runtime/log.js';
import { backoffMs } from '../runtime/random.js';
import { Wakeup } from '../runtime/wakeup.js';

export interface PeerDiscoveryOptions extends Runtime {
  options: {
    clusterName: string;
    dnsSuffix: string | undefined;
    hostsFile: string;
    discoveryPollMs: number;
  };
  self: PeerAddress;
  discovery: Discovery;
  /** Holds the last known addresses. */
  peersFile: string;
  onChange: () => void;
}

const FIRST_DISCOVERY_MS = 500;
const SEARCH_FIRST_MS = 2000;
const RECHECK_MS = 5000;
/** Another program may rewrite the hosts file, and a write of ours may have failed. */
const REPUBLISH_MS = 30_000;

/** Keeps the address book fed from discovery, and its content on the volume and in the hosts file. */
export class PeerDiscovery {
  readonly book: AddressBook;
  readonly #publishing: Wakeup;
  readonly #changes: ChangeLog;
  #saved = '';
  #hostsFault: string | undefined;

  constructor(private readonly parts: PeerDiscoveryOptions) {
    const { self, clock, log, onChange } = parts;
    this.#publishing = new Wakeup(clock);
    this.#changes = new ChangeLog(log, clock);
    this.book = new AddressBook({
      ownName: self.name,
      clock,
      onChange: () => {
        this.#publishing.wake();
        onChange();
      },
    });
  }

  warnings(): string[] {
    return [this.#hostsFault, this.book.warning()].flatMap((each) => each ?? []);
  }

  /** Loads the last known addresses and gives discovery a moment, so that etcd starts with names that resolve. */
  async open(signal: AbortSignal): Promise<void> {
    const { peersFile, log, clock } = this.parts;
    try {
      const saved = await readIfPresent(peersFile);
      if (saved) this.book.load(saved.toString(), peersFile);
    } catch (error) {
      log.warn(`the last known peers are ignored: ${explain(error)}`);
    }
    await within(clock, FIRST_DISCOVERY_MS, this.#discover(signal), () => {});
    await this.#publish();
  }

  async run(voters: () => string[], signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#publishing.wake());
    const publishing = async (): Promise<void> => {
      while (!signal.aborted) {
        await this.#publish();
        await this.#publishing.wait(REPUBLISH_MS);
      }
    };
    await Promise.all([publishing(), this.#keepDiscovering(voters, signal)]);
  }

  /** Asks sooner while the voters are unknown or one cannot be reached, and less often the longer that lasts. */
  async #keepDiscovering(voters: () => string[], signal: AbortSignal): Promise<void> {
    const { clock, random, self, options } = this.parts;
    const pace = { firstMs: SEARCH_FIRST_MS, maxMs: options.discoveryPollMs };
    const isMissing = (): boolean =>
      voters().length === 0 || voters().some((name) => name !== self.name && this.book.isFailing(name));
    let searches = 0;
    let askedMs = clock.monotonicMs();
    while (!signal.aborted) {
      searches = isMissing() ? searches + 1 : 0;
      const dueMs = askedMs + options.discoveryPollMs - clock.monotonicMs();
      await sleep(
        clock,
        searches > 0 ? backoffMs(searches, pace, random) : Math.min(RECHECK_MS, dueMs),
        signal,
      );
      if (signal.aborted || (!isMissing() && clock.monotonicMs() - askedMs < options.discoveryPollMs))
        continue;
      askedMs = clock.monotonicMs();
      await this.#discover(signal);
    }
  }

  async #discover(signal: AbortSignal): Promise<void> {
    try {
      this.book.discovered(await this.parts.discovery.discover(signal));
      this.#changes.clear('discovery', 'discovery works again');
    } catch (error) {
      if (!signal.aborted)
        this.#changes.note('discovery', 'warn', `keeping the last known peers: ${explain(error)}`);
    }
  }

  async #publish(): Promise<void> {
    const full = this.book.warning();
    if (full) this.#changes.note('full', 'warn', full);
    await Promise.all([this.#writeHosts(), this.#save()]);
  }

  async #writeHosts(): Promise<void> {
    const { self, options } = this.parts;
    const { clusterName, dnsSuffix, hostsFile: file } = options;
    if (!dnsSuffix) return;
    const entries = [self, ...this.book.addresses()]
      .filter(({ host }) => isIP(host))
      .map(({ name, host }) => ({ host: `${name}.${dnsSuffix}`, address: host }));
    try {
      await writeHostsBlock({ file, clusterName, entries });
      this.#hostsFault = undefined;
      this.#changes.clear('hosts', `${file} can be written again`);
    } catch (error) {
      this.#hostsFault = `members' names may not resolve: ${explain(error)}`;
      this.#changes.note('hosts', 'error', this.#hostsFault);
    }
  }

  async #save(): Promise<void> {
    const text = this.book.save();
    if (text === this.#saved) return;
    try {
      await writeDurably(this.parts.peersFile, text);
      this.#saved = text;
    } catch (error) {
      this.#changes.note('saving', 'warn', `the peers' addresses were not saved: ${explain(error)}`);
    }
  }
}
