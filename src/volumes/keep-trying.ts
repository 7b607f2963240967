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

/**
 * Repeats a step until it succeeds. Each failure becomes the reason for waiting; only the signal ends it.
 * A step gives its own reasons through its argument, so that a failure that comes back is said again.
 */
export async function keepTrying<T>(
  { clock, random }: Runtime,
  { signal, onWaiting }: Acquisition,
  pace: { firstMs: number; maxMs: number },
  step: (acquisition: Acquisition) => Promise<T>,
): Promise<T> {
  let lastReason = '';
  const say = (reason: string): void => {
    if (reason !== lastReason) onWaiting(reason);
    lastReason = reason;
  };
  for (let failures = 1; ; failures++) {
    signal.throwIfAborted();
    try {
      return await step({ signal, onWaiting: say });
    } catch (error) {
      signal.throwIfAborted();
      say(explain(error));
    }
    await sleep(clock, backoffMs(failures, pace, random), signal);
  }
}
