import type { FileHandle } from 'node:fs/promises';
import { open } from 'node:fs/promises';
import { systemClock } from '../../runtime/clock.js';
import { formatDuration } from '../../runtime/duration.js';

/** A call on a dead NFS server never returns its thread. libuv has four, and the volume needs the rest. */
const MOST_THREADS = 2;

/** Runs a store's file system calls, each under a deadline and only a few at a time. */
export class FileCalls {
  readonly #waiting = new Set<() => Promise<void>>();
  #running = 0;

  constructor(readonly timeoutMs: number) {}

  /** A call that is given up while it waits never runs. One that has begun goes on, and `late` gets its result. */
  run<T>(call: () => Promise<T>, signal?: AbortSignal, late?: (result: T) => void): Promise<T> {
    return new Promise((resolve, reject) => {
      let settled = false;
      const settle = (): void => {
        settled = true;
        cancelTimer();
        signal?.removeEventListener('abort', onAbort);
        this.#waiting.delete(start);
      };
      const fail = (error: Error): void => {
        settle();
        reject(error);
      };
      const onAbort = (): void => fail(new Error('the call was cancelled'));
      const start = (): Promise<void> =>
        call().then((result) => {
          if (settled) return late?.(result);
          settle();
          resolve(result);
        }, fail);
      const cancelTimer = systemClock.after(this.timeoutMs, () =>
        fail(new Error(`the file system did not answer within ${formatDuration(this.timeoutMs)}`)),
      );
      if (signal?.aborted) return onAbort();
      signal?.addEventListener('abort', onAbort);
      this.#enqueue(start);
    });
  }

  open(file: string, flags: string | number, signal?: AbortSignal): Promise<FileHandle> {
    // Backups hold every secret of the cluster, so other users get nothing whatever the umask.
    return this.run(
      () => open(file, flags, 0o660),
      signal,
      (handle) => this.close(handle),
    );
  }

  /** Waits its turn however long that takes, so that no descriptor leaks. Writers sync first, and so see any error. */
  close(handle: FileHandle): void {
    this.#enqueue(() => handle.close().catch(() => {}));
  }

  #enqueue(start: () => Promise<void>): void {
    this.#waiting.add(start);
    this.#startWaiting();
  }

  #startWaiting(): void {
    for (const start of this.#waiting) {
      if (this.#running >= MOST_THREADS) return;
      this.#waiting.delete(start);
      this.#running += 1;
      void start().finally(() => {
        this.#running -= 1;
        this.#startWaiting();
      });
    }
  }
}
