import { formatDuration } from './duration.js';

/**
 * Gives the work a signal that aborts at the limit, or with the caller's. Node 20 collects the
 * timeout inside `AbortSignal.any([AbortSignal.timeout(…)])` as garbage, and it then never fires.
 */
export async function withDeadline<T>(
  limitMs: number,
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const ending = new AbortController();
  const cancel = (): void => ending.abort(signal?.reason);
  const timer = setTimeout(
    () => ending.abort(new Error(`no answer within ${formatDuration(limitMs)}`)),
    limitMs,
  );
  signal?.addEventListener('abort', cancel);
  try {
    return await work(ending.signal);
  } catch (error) {
    throw ending.signal.aborted ? ending.signal.reason : error;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', cancel);
  }
}
