import { ChangeLog } from '../runtime/log.js';
import { keepTrying, type Runtime } from './keep-trying.js';

const BACKGROUND_PACE = { firstMs: 1000, maxMs: 5 * 60_000 };

/** Faults that stand until they are cleared: logged when they change, and listed for status. */
export class Problems {
  readonly #standing = new Map<string, string>();
  readonly #changes: ChangeLog;

  constructor(private readonly runtime: Runtime) {
    this.#changes = new ChangeLog(runtime.log, runtime.clock);
  }

  raise(topic: string, message: string): void {
    this.#standing.set(topic, message);
    this.#changes.note(topic, 'warn', message);
  }

  /** For a fault that whoever catches it logs. */
  raiseQuietly(topic: string, message: string): void {
    this.#standing.set(topic, message);
  }

  clear(topic: string): void {
    this.#standing.delete(topic);
    this.#changes.clear(topic);
  }

  /** Repeats work that nothing waits for, with `problem` standing meanwhile. It never rejects. */
  async retry(problem: string, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    const onWaiting = (reason: string): void => this.raise(problem, `${problem}: ${reason}`);
    // Only the signal makes `keepTrying` give up.
    await keepTrying(this.runtime, { signal, onWaiting }, BACKGROUND_PACE, work).catch(() => {});
    this.clear(problem);
  }

  list(): string[] {
    return [...this.#standing.values()];
  }
}
