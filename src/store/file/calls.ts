import { open, type FileHandle } from 'node:fs/promises';
import { cancelledOr, withDeadline } from '../../runtime/deadline.js';

/** A call on a dead NFS server never returns its thread. libuv has four, and the volume needs the rest. */
const MOST_THREADS = 2;

export type OpenFile = Disposable & { handle: FileHandle };

/** Runs a store's file system calls, each under a deadline and only a few at a time. */
export class FileCalls {
  readonly #waiting = new Set<() => Promise<void>>();
  #running = 0;

  constructor(readonly timeoutMs: number) {}

  /** A call that is given up while it waits never runs. One that has begun goes on, and `late` gets its result. */
  run<T>(call: () => Promise<T>, signal?: AbortSignal, late?: (result: T) => void): Promise<T> {
    const inTurn = (givenUp: AbortSignal): Promise<T> =>
      new Promise((resolve, reject) => {
        const start = (): Promise<void> =>
          call().then((result) => (givenUp.aborted ? late?.(result) : resolve(result)), reject);
        givenUp.addEventListener('abort', () => this.#waiting.delete(start));
        this.#enqueue(start);
      });
    return withDeadline(this.timeoutMs, signal, inTurn, 'the file system did not answer').catch((error) => {
      throw cancelledOr(error, signal);
    });
  }

  async open(file: string, flags: string | number, signal?: AbortSignal): Promise<OpenFile> {
    // Closing waits its turn however long that takes, so that no descriptor leaks. Writers sync first, and so see any error.
    const close = (handle: FileHandle): void => this.#enqueue(() => handle.close().catch(() => {}));
    // Backups hold every secret of the cluster, so other users get nothing whatever the umask.
    const handle = await this.run(() => open(file, flags, 0o660), signal, close);
    return { handle, [Symbol.dispose]: () => close(handle) };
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
