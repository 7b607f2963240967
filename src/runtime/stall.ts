import { systemClock, within } from './clock.js';
import { formatDuration } from './duration.js';
import { ManagerError } from './errors.js';

const DEFAULT_STALL_MS = 60_000;

/** Fails if the source keeps its reader waiting for too long. A slow reader is no stall. */
export async function* untilStalled<T>(
  open: (signal: AbortSignal) => AsyncIterable<T>,
  options: { what: string; stallMs?: number | undefined; signal?: AbortSignal | undefined },
): AsyncGenerator<T> {
  const { what, stallMs = DEFAULT_STALL_MS, signal } = options;
  const stalled = (): never => {
    throw new ManagerError('unavailable', `${what} stalled: no data came for ${formatDuration(stallMs)}`);
  };
  signal?.throwIfAborted();
  const done = new AbortController();
  const stop = (): void => done.abort(signal?.reason);
  signal?.addEventListener('abort', stop);
  const chunks = open(done.signal)[Symbol.asyncIterator]();
  try {
    for (;;) {
      const next = await within(systemClock, stallMs, chunks.next(), stalled);
      signal?.throwIfAborted();
      if (next.done) return;
      yield next.value;
    }
  } finally {
    signal?.removeEventListener('abort', stop);
    // Not awaited: a source that hangs may never answer this either.
    chunks.return?.().catch(() => {});
    stop();
  }
}
