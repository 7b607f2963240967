import type { LeaseReply, LeaseRequest } from '../cluster/peer.js';
import type { Clock } from '../runtime/clock.js';
import { PROMISE_MS } from './timing.js';

export interface LeasePromise {
  to: string;
  term: number;
  untilMs: number;
  /** The holder has shown that it won. */
  established: boolean;
  backupDaemon: string;
}

/**
 * One daemon's vote. It lives in memory: a daemon that restarts may vote twice, and the record's
 * compare-and-swap then decides which of the two winners acts.
 */
export class Ballot {
  #term = 0;
  #promise: LeasePromise | undefined;

  constructor(private readonly clock: Clock) {}

  get term(): number {
    return this.#term;
  }

  observeTerm(term: number): void {
    this.#term = Math.max(this.#term, term);
  }

  livePromise(): LeasePromise | undefined {
    return this.#promise && this.#promise.untilMs > this.clock.monotonicMs() ? this.#promise : undefined;
  }

  answer({ phase, term, candidate, backupDaemon }: LeaseRequest): LeaseReply {
    const promise = this.livePromise();
    if (phase === 'release') {
      if (promise?.to === candidate && promise.term <= term) this.#promise = undefined;
      return { granted: true, term: this.#term };
    }
    // Refusing while a promise lives keeps a daemon that was cut off from deposing a good leader.
    const isFree = !promise || promise.to === candidate;
    const granted = isFree && (phase === 'hold' ? term >= this.#term : term > this.#term);
    if (phase === 'hold' || (granted && phase === 'claim')) this.observeTerm(term);
    if (granted && phase !== 'probe') {
      const untilMs = this.clock.monotonicMs() + PROMISE_MS;
      this.#promise = { to: candidate, term, untilMs, established: phase === 'hold', backupDaemon };
    }
    return { granted, term: this.#term };
  }
}
