import type { Ask } from '../cluster/peer.js';
import { Serial } from '../runtime/serial.js';
import { keepTrying, type Runtime } from '../volumes/keep-trying.js';

const PACE = { firstMs: 1000, maxMs: 10_000 };

/** Lines for the history, on their way to the leader. An operator pauses repair just when there may be none. */
export class HistoryNotes {
  readonly #turns = new Serial();

  constructor(
    private readonly runtime: Runtime,
    private readonly askLeader: (ask: Ask) => Promise<unknown>,
    private readonly signal: AbortSignal,
  ) {}

  /** They arrive in order, unless this daemon stops first. Its log has them in any case. */
  add(note: string, by: string | undefined): void {
    const { runtime, signal } = this;
    const onWaiting = (reason: string): void =>
      runtime.log.debug(`the history lacks "${note}" so far: ${reason}`);
    this.#turns
      .run(() => keepTrying(runtime, { signal, onWaiting }, PACE, () => this.askLeader({ note, by })))
      .catch(() => {});
  }
}
