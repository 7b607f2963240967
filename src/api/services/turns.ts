import { within, type Clock } from '../../runtime/clock.js';
import { formatDuration } from '../../runtime/duration.js';
import { ManagerError } from '../../runtime/errors.js';
import { Serial } from '../../runtime/serial.js';
import type { Requester } from '../backups/replies.js';

const UNREAD_MS = 10_000;

/** Runs one caller's work at a time. Output that lies in a pager must not hold up a restore of keys. */
export class Turns {
  readonly #serial = new Serial();
  /** Those who wait, after the one whose turn it is. A call is known by its signal. */
  readonly #line: AbortSignal[] = [];

  constructor(private readonly clock: Clock) {}

  take({ signal, step }: Omit<Requester<never>, 'send'>, work: () => Promise<void>): Promise<void> {
    step('waiting for its turn');
    this.#line.push(signal);
    return this.#serial.run(async () => {
      try {
        if (!signal.aborted) await work();
      } finally {
        this.#line.shift();
      }
    });
  }

  /** The same caller, whose `send` fails if it is left unread while another waits for the turn. */
  givingWay<Reply>(caller: Requester<Reply>): Requester<Reply> {
    const send = async (reply: Reply): Promise<void> => {
      const sent = caller.send(reply).then(() => true);
      while (!(await within(this.clock, UNREAD_MS, sent, () => false))) {
        const [holder, ...waiting] = this.#line;
        if (holder !== caller.signal || waiting.every(({ aborted }) => aborted)) continue;
        throw new ManagerError(
          'failed',
          `the output is not complete: it was not read for ${formatDuration(UNREAD_MS)}, and another command was waiting`,
          { hint: 'run the command again, with its output going to a file' },
        );
      }
    };
    return { ...caller, send };
  }
}
