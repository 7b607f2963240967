import type { Clock } from '../../../src/runtime/clock.js';
import type { Owner, Scheduler } from '../scheduler.js';

export const START_OF_TIME_MS = Date.UTC(2026, 2, 1);

export interface HostClock {
  /** How fast it runs against true time. */
  rate: number;
  wallOffsetMs: number;
}

/** One run of a daemon's process: its clock, and the gate through which all its effects pass. */
export class Life implements Clock, Owner {
  dead = false;
  pausedUntilMs = 0;
  /** Time that its monotonic clock missed while the whole machine was frozen. */
  missedMs = 0;
  readonly bornMs: number;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly clock: HostClock,
    /** Called before each effect. It may kill or pause this life, which the effect then shares. */
    readonly beforeEffect: (what: string) => void = () => {},
  ) {
    this.bornMs = scheduler.nowMs;
  }

  get paused(): boolean {
    return this.pausedUntilMs > this.scheduler.nowMs;
  }

  monotonicMs(): number {
    return Math.floor((this.scheduler.nowMs - this.bornMs - this.missedMs) * this.clock.rate);
  }

  wallMs(): number {
    return START_OF_TIME_MS + this.scheduler.nowMs + this.clock.wallOffsetMs;
  }

  after(delayMs: number, callback: () => void): () => void {
    const task = this.scheduler.after(delayMs / this.clock.rate, callback, this);
    return () => void (task.run = undefined);
  }

  /** Does the work after the delay, unless this life ends first. */
  later<T>(delayMs: number, work: () => T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const run = () => {
        try {
          resolve(work());
        } catch (error) {
          reject(error);
        }
      };
      this.scheduler.after(delayMs, run, this);
    });
  }

  /** As `later`, for work that changes the world. */
  effect<T>(what: string, delayMs: number, work: () => T | Promise<T>): Promise<T> {
    if (!this.dead) this.beforeEffect(what);
    return this.later(delayMs, work);
  }

  /** Sends something off now, or once a pause is over. What was sent outlives the sender. */
  emit(send: () => void): void {
    if (this.paused) this.scheduler.after(0, send, this);
    else if (!this.dead) send();
  }
}
