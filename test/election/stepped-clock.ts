import { setImmediate as settle } from 'node:timers/promises';
import type { Clock } from '../../src/runtime/clock.js';

/** Time that passes only when a test says so. */
export class SteppedClock implements Clock {
  readonly #timers = new Set<{ atMs: number; callback: () => void }>();
  #nowMs = 0;

  monotonicMs = () => this.#nowMs;
  wallMs = () => this.#nowMs;

  after(delayMs: number, callback: () => void) {
    const timer = { atMs: this.#nowMs + delayMs, callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Time passes and nothing runs, as on a host without CPU. */
  stall(ms: number): void {
    this.#nowMs += ms;
  }

  /** Fires the timers in order, and lets the promises of each run to their end. */
  async pass(ms: number): Promise<void> {
    const endMs = this.#nowMs + ms;
    for (;;) {
      await settle();
      const [next] = [...this.#timers].sort((a, b) => a.atMs - b.atMs);
      if (!next || next.atMs > endMs) break;
      this.#timers.delete(next);
      this.#nowMs = Math.max(this.#nowMs, next.atMs);
      next.callback();
    }
    this.#nowMs = endMs;
  }
}
