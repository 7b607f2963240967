// Deadlines in real time. Both forms are `within`, on the system's clock, with a signal that ends the work.
import { addAbortListener } from 'node:events';
import { systemClock, within } from './clock.js';
import { formatDuration } from './duration.js';
import { ManagerError } from './errors.js';

const DEFAULT_STALL_MS = 60_000;

/**
 * Gives the work a signal that aborts at the limit, or with the caller's, and fails then even if the work ignores it.
 * Node 20 collects the timeout inside `AbortSignal.any([AbortSignal.timeout(…)])` as garbage, and it then never fires.
 */
export async function withDeadline<T>(
  limitMs: number,
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
  late = 'no answer',
): Promise<T> {
  signal?.throwIfAborted();
  const ending = new AbortController();
  using _link = signal && addAbortListener(signal, () => ending.abort(signal.reason));
  const result = new Promise<T>((resolve, reject) => {
    addAbortListener(ending.signal, () => reject(ending.signal.reason as Error));
    work(ending.signal).then(resolve, reject);
  });
  return await within(systemClock, limitMs, result, () => {
    ending.abort(new Error(`${late} within ${formatDuration(limitMs)}`));
    throw ending.signal.reason;
  });
}

/** The failure of `untilStalled` itself, and not of its source. */
export class Stalled extends ManagerError {}

/** Fails if the source keeps its reader waiting for too long. A slow reader is no stall. */
export async function* untilStalled<T>(
  open: (signal: AbortSignal) => AsyncIterable<T>,
  options: { what: string; stallMs?: number | undefined; signal?: AbortSignal | undefined },
): AsyncGenerator<T> {
  const { what, stallMs = DEFAULT_STALL_MS, signal } = options;
  const stalled = (): never => {
    throw new Stalled('unavailable', `${what} stalled for ${formatDuration(stallMs)}: no data came`);
  };
  signal?.throwIfAborted();
  const ending = new AbortController();
  using _link = signal && addAbortListener(signal, () => ending.abort(signal.reason));
  const chunks = open(ending.signal)[Symbol.asyncIterator]();
  try {
    for (;;) {
      const next = await within(systemClock, stallMs, chunks.next(), stalled);
      signal?.throwIfAborted();
      if (next.done) return;
      yield next.value;
    }
  } finally {
    // Not awaited: a source that hangs may never answer this either.
    chunks.return?.().catch(() => {});
    ending.abort();
  }
}

/** Why a call failed: once its caller has given up, nothing else is worth saying. */
export function cancelledOr(error: unknown, signal: AbortSignal | undefined): unknown {
  return signal?.aborted ? new Error('the call was cancelled') : error;
}
