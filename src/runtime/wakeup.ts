import type { Clock } from './clock.js';

/** Lets one loop sleep until something happens. A wake-up while it is busy is kept for its next wait. */
export class Wakeup {
  #pending = false;
  #resume: (() => void) | undefined;

  constructor(private readonly clock: Clock) {}

  wake(): void {
    this.#pending = true;
    this.#resume?.();
  }

  async wait(atMostMs: number): Promise<void> {
    if (!this.#pending) {
      await new Promise<void>((resolve) => {
        const cancel = this.clock.after(atMostMs, resolve);
        this.#resume = () => {
          cancel();
          resolve();
        };
      });
    }
    this.#resume = undefined;
    this.#pending = false;
  }
}
