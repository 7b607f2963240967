import type { LeaseReply, LeaseRequest, Peers } from '../cluster/peer.js';
import { isMajority } from '../cluster/quorum.js';
import { sleep, within, type Clock } from '../runtime/clock.js';
import { backoffMs, type Random } from '../runtime/random.js';
import { Wakeup } from '../runtime/wakeup.js';
import { Ballot } from './ballot.js';
import { HEARTBEAT_MS, LEASE_MS, STAGGER_MS } from './timing.js';

export interface ElectionOptions {
  name: string;
  level: number;
  /** The record's voters or, without a record, the expected daemons. Never what discovery found. */
  electorate: () => string[];
  peers: Peers;
  clock: Clock;
  random: Random;
  /** The leader or the backup daemon changed or, while this daemon leads, a follower came or went. */
  onChange: () => void;
}

export interface Leadership {
  name: string;
  term: number;
  backupDaemon: string;
}

const RETRY = { firstMs: 150, maxMs: 1000 };

/** Wins, holds and grants the lease that makes one daemon the leader. */
export class Election {
  readonly #ballot: Ballot;
  readonly #wakeup: Wakeup;
  /** When each voter's last granted request of this term was sent. */
  readonly #grants = new Map<string, number>();
  readonly #answering = new Set<string>();
  #wonTerm: number | undefined;
  #backupDaemon = '';
  #announced = '';

  constructor(private readonly options: ElectionOptions) {
    this.#ballot = new Ballot(options.clock);
    this.#wakeup = new Wakeup(options.clock);
  }

  leader(): Leadership | undefined {
    const { name } = this.options;
    const term = this.leadingTerm();
    if (term !== undefined) return { name, term, backupDaemon: this.#backupDaemon };
    const promise = this.#ballot.livePromise();
    if (!promise?.established || promise.to === name) return undefined;
    return { name: promise.to, term: promise.term, backupDaemon: promise.backupDaemon };
  }

  /** The term in which this daemon holds the lease at this very moment. Ask again before each effect. */
  leadingTerm(): number | undefined {
    return this.#wonTerm === this.#ballot.term && this.#holdsMajority() ? this.#wonTerm : undefined;
  }

  answer(request: LeaseRequest): LeaseReply {
    const reply = this.#ballot.answer(request);
    if (request.phase === 'release' && request.candidate !== this.options.name) this.#wakeup.wake();
    if (request.phase === 'hold' && reply.granted) this.#backupDaemon = request.backupDaemon;
    this.#announce();
    return reply;
  }

  /** A term seen elsewhere, such as in the record. If it is higher, any lease of ours is void. */
  observeTerm(term: number): void {
    this.#ballot.observeTerm(term);
  }

  /** Names the daemon that takes backups, for the next heartbeat to carry. */
  appoint(backupDaemon: string): void {
    if (backupDaemon === this.#backupDaemon) return;
    this.#backupDaemon = backupDaemon;
    this.#wakeup.wake();
  }

  /** Gives up the lease, so that no follower need wait for it to run out. */
  async resign(): Promise<void> {
    const term = this.#wonTerm;
    if (term === undefined) return;
    this.#wonTerm = undefined;
    this.#wakeup.wake();
    await this.#ask('release', term, this.#everyone());
  }

  /** Call it when a peer has appeared or the electorate has changed. */
  wake(): void {
    this.#wakeup.wake();
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.wake());
    let losses = 0;
    while (!signal.aborted) {
      if (this.leadingTerm() === undefined) await this.#renew();
      const term = this.leadingTerm();
      if (term === undefined && this.#wonTerm !== undefined) void this.resign();
      this.#announce();
      const promise = this.#ballot.livePromise();
      if (term !== undefined) {
        losses = 0;
        void this.#ask('hold', term, this.#everyone());
        await this.#wakeup.wait(HEARTBEAT_MS);
      } else if (promise && promise.to !== this.options.name) {
        losses = 0;
        const dueMs = promise.untilMs + promise.patienceMs;
        await this.#wakeup.wait(dueMs - this.options.clock.monotonicMs());
        this.#ballot.noteStall(this.options.clock.monotonicMs() - dueMs);
      } else if (!(await this.#campaign(signal))) {
        losses += 1;
        await this.#wakeup.wait(backoffMs(losses, RETRY, this.options.random));
      }
    }
    await this.resign();
  }

  /** A lease that ran out while this daemon stood still is won back in its term, unless a voter has seen a later one. */
  async #renew(): Promise<void> {
    const { name, electorate, clock } = this.options;
    const term = this.#wonTerm;
    if (term !== this.#ballot.term || !electorate().includes(name)) return;
    await within(clock, LEASE_MS, this.#ask('hold', term, this.#everyone()), () => false);
    // The leader's loop may have found the lease gone, and then sleeps until it is woken.
    if (this.leadingTerm() !== undefined) this.options.onChange();
  }

  async #campaign(signal: AbortSignal): Promise<boolean> {
    const { name, clock } = this.options;
    const electorate = this.options.electorate();
    if (!electorate.includes(name)) return false;
    await sleep(clock, electorate.toSorted().indexOf(name) * STAGGER_MS);
    const isPromised = (): boolean => (this.#ballot.livePromise()?.to ?? name) !== name;
    if (signal.aborted || isPromised()) return false;
    // Asking first, and raising the term only with a majority in sight, keeps terms still during a partition.
    if (!(await this.#ask('probe', this.#ballot.term + 1, electorate)) || isPromised()) return false;
    const term = this.#ballot.term + 1;
    this.#grants.clear();
    if ((await this.#ask('claim', term, electorate)) && this.#ballot.term === term) {
      this.#wonTerm = term;
      return true;
    }
    void this.#ask('release', term, this.#everyone());
    return false;
  }

  /** Resolves as soon as a majority has granted, or all have answered. */
  #ask(phase: LeaseRequest['phase'], term: number, names: string[]): Promise<boolean> {
    const { name: candidate, level, peers, clock } = this.options;
    const request = { phase, term, candidate, level, backupDaemon: this.#backupDaemon };
    const sentMs = clock.monotonicMs();
    const granted: string[] = [];
    return new Promise((resolve) => {
      const calls = names.map(async (name) => {
        const reply =
          name === candidate
            ? this.#ballot.answer(request)
            : await peers
                .get(name)
                .lease(request)
                .catch(() => undefined);
        if (phase === 'hold') this.#noteAnswer(name, reply !== undefined);
        if (reply) this.#ballot.observeTerm(reply.term);
        if (!reply?.granted) return;
        granted.push(name);
        const counts = (phase === 'claim' || phase === 'hold') && term === this.#ballot.term;
        if (counts) this.#grants.set(name, Math.max(sentMs, this.#grants.get(name) ?? -Infinity));
        if (isMajority(this.options.electorate(), granted)) resolve(true);
      });
      void Promise.all(calls).then(() => resolve(false));
    });
  }

  #holdsMajority(): boolean {
    const electorate = this.options.electorate();
    const sinceMs = this.options.clock.monotonicMs() - LEASE_MS;
    const granting = electorate.filter((name) => (this.#grants.get(name) ?? -Infinity) > sinceMs);
    return electorate.includes(this.options.name) && isMajority(electorate, granting);
  }

  /** Spares have no vote, but hear the heartbeats so that they know the leader. */
  #everyone(): string[] {
    const { name, electorate, peers } = this.options;
    return [...new Set([name, ...electorate(), ...peers.names()])];
  }

  #noteAnswer(name: string, answered: boolean): void {
    if (answered === this.#answering.has(name)) return;
    this.#answering[answered ? 'add' : 'delete'](name);
    this.options.onChange();
  }

  #announce(): void {
    const leader = this.leader();
    const now = leader ? `${leader.name} ${leader.term} ${leader.backupDaemon}` : '';
    if (now === this.#announced) return;
    this.#announced = now;
    this.options.onChange();
  }
}
