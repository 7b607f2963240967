import type { LeaseReply, LeaseRequest } from '../cluster/peer.js';
import type { Clock } from '../runtime/clock.js';
import { HEARTBEAT_MS, PROMISE_MS } from './timing.js';

export interface LeasePromise {
  to: string;
  term: number;
  untilMs: number;
  /** On a starved host, how much longer no rival gets a vote. Refusing is always safe. */
  patienceMs: number;
  /** The holder has shown that it won. */
  established: boolean;
  backupDaemon: string;
}

/** A heartbeat or a timer that is later than this shows a host that is short of CPU. */
const LATE_MS = 400;
const MOST_PATIENCE_MS = 4000;
const LATENESS_KEPT_MS = 60_000;

/**
 * One daemon's vote. It lives in memory: a daemon that restarts may vote twice, and the record's
 * compare-and-swap then decides which of the two winners acts.
 */
export class Ballot {
  #term = 0;
  #promise: LeasePromise | undefined;
  #lateness = { ms: 0, atMs: -Infinity };
  #excused: LeasePromise | undefined;

  constructor(private readonly clock: Clock) {}

  get term(): number {
    return this.#term;
  }

  observeTerm(term: number): void {
    this.#term = Math.max(this.#term, term);
  }

  livePromise(): LeasePromise | undefined {
    const promise = this.#promise;
    return promise && promise.untilMs + promise.patienceMs > this.clock.monotonicMs() ? promise : undefined;
  }

  /** This daemon did not run for so long, so the leader's silence meanwhile proves nothing. Once for each promise. */
  noteStall(ms: number): void {
    const promise = this.#promise;
    if (ms < LATE_MS || !promise?.established || promise === this.#excused) return;
    this.#noteLateness(ms);
    this.#excused = promise;
    const overdueMs = Math.max(0, this.clock.monotonicMs() - promise.untilMs);
    promise.patienceMs = Math.max(promise.patienceMs, overdueMs + this.#patienceMs());
  }

  answer({ phase, term, candidate, backupDaemon }: LeaseRequest): LeaseReply {
    const nowMs = this.clock.monotonicMs();
    const last = this.#promise;
    // Patience is for candidates. One that has won is followed as soon as the promise itself is over.
    const promise = phase === 'hold' && last && last.untilMs <= nowMs ? undefined : this.livePromise();
    if (phase === 'release') {
      if (promise?.to === candidate && promise.term <= term) this.#promise = undefined;
      return { granted: true, term: this.#term };
    }
    // Refusing while a promise lives keeps a daemon that was cut off from deposing a good leader.
    const isFree = !promise || promise.to === candidate;
    const granted = isFree && (phase === 'hold' ? term >= this.#term : term > this.#term);
    if (phase === 'hold' || (granted && phase === 'claim')) this.observeTerm(term);
    if (granted && phase !== 'probe') {
      const established = phase === 'hold';
      if (established && last?.established && last.to === candidate && last.term === term)
        this.#noteLateness(nowMs - (last.untilMs - PROMISE_MS) - HEARTBEAT_MS);
      const patienceMs = established ? this.#patienceMs() : 0;
      this.#promise = {
        to: candidate,
        term,
        untilMs: nowMs + PROMISE_MS,
        patienceMs,
        established,
        backupDaemon,
      };
    }
    return { granted, term: this.#term };
  }

  #noteLateness(ms: number): void {
    if (ms < LATE_MS || 2 * ms < this.#patienceMs()) return;
    this.#lateness = { ms, atMs: this.clock.monotonicMs() };
  }

  #patienceMs(): number {
    const { ms, atMs } = this.#lateness;
    return this.clock.monotonicMs() - atMs < LATENESS_KEPT_MS ? Math.min(MOST_PATIENCE_MS, 2 * ms) : 0;
  }
}
