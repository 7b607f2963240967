/** Time, as a seam that the simulator replaces. */
export interface Clock {
  /** Never goes back. Leases and timeouts use this alone. */
  monotonicMs(): number;
  /** Since 1970. For people to read, and for deadlines that must outlive a leader. */
  wallMs(): number;
  /** Calls back once, and returns a function that cancels the call. */
  after(delayMs: number, callback: () => void): () => void;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  monotonicMs: () => performance.now(),
  wallMs: () => Date.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, Math.min(delayMs, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Resolves after the delay, or early once the signal aborts. It never rejects. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = (): void => {
      cancel();
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const cancel = clock.after(delayMs, finish);
    signal?.addEventListener('abort', finish);
  });
}

/** The work's result, or the fallback's if the work takes longer. The work itself goes on. */
export function within<T>(clock: Clock, limitMs: number, work: Promise<T>, fallback: () => T): Promise<T> {
  let cancel = (): void => {};
  const late = new Promise<void>((resolve) => (cancel = clock.after(limitMs, resolve))).then(fallback);
  return Promise.race([work, late]).finally(cancel);
}
