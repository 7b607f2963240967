import { type Clock, sleep } from '../runtime/clock.js';
import { explain } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { backoffMs, type Random } from '../runtime/random.js';
import type { Acquisition } from './provider.js';

export interface Runtime {
  clock: Clock;
  random: Random;
  log: Log;
}

/** Repeats a step until it succeeds. Each failure becomes the reason for waiting; only the signal ends it. */
export async function keepTrying<T>(
  { clock, random }: Runtime,
  { signal, onWaiting }: Acquisition,
  pace: { firstMs: number; maxMs: number },
  step: () => Promise<T>,
): Promise<T> {
  let lastReason = '';
  for (let failures = 1; ; failures++) {
    signal.throwIfAborted();
    try {
      return await step();
    } catch (error) {
      signal.throwIfAborted();
      const reason = explain(error);
      if (reason !== lastReason) onWaiting(reason);
      lastReason = reason;
    }
    await sleep(clock, backoffMs(failures, pace, random), signal);
  }
}
