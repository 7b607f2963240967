import type { IncomingMessage } from 'node:http';
import type { RestClient } from '../../runtime/rest/client.js';
import { readReply, type Reply, type Request, whyUnanswered } from '../../runtime/rest/exchange.js';
import { sleep, systemClock } from '../../runtime/clock.js';
import { cancelledOr, withDeadline } from '../../runtime/deadline.js';
import { hasCode, ManagerError } from '../../runtime/errors.js';
import { backoffMs, systemRandom } from '../../runtime/random.js';
import { locationOf } from '../keys.js';

/** What a request is for, in the words of its error. */
export interface Purpose {
  verb: 'read' | 'write' | 'list' | 'delete';
  key: string;
  signal: AbortSignal | undefined;
}

export interface Service {
  url: string;
  client: RestClient;
  /** What to check when nothing answers. */
  reachHint: string;
  /** Reads a refusal. `not-found` means that the key is absent, and nothing else. */
  failure(reply: Reply, purpose: Purpose): ManagerError;
}

const DEFAULT_TIMEOUT_MS = 15_000;
/** A body gets time for its size at this rate, 100 kB/s, on top of the usual deadline. */
const SLOWEST_BYTES_PER_MS = 100;
/** Together the waits outlast the second for which Cloud Storage refuses another write to an object. */
const RETRY = { attempts: 5, firstMs: 200, maxMs: 2000 };
const isPassing = (status: number): boolean => [408, 429, 500, 502, 503, 504].includes(status);

/** Sends a store's requests, each under a deadline, with retries, and failing with a `ManagerError`. */
export class Requests {
  constructor(
    private readonly service: Service,
    readonly timeoutMs = DEFAULT_TIMEOUT_MS,
  ) {}

  /** `read` turns the reply into the result. If it throws, the reply was not the service's, or not whole. */
  send<T>(purpose: Purpose, request: Request, read: (reply: Reply) => T): Promise<T> {
    return this.#attempts(purpose, request, async (message) => read(await readReply(message)));
  }

  /** Leaves the body to the caller. */
  open(purpose: Purpose, request: Request): Promise<IncomingMessage> {
    return this.#attempts(purpose, request, (message) => Promise.resolve(message));
  }

  unanswered(cause: unknown, { verb, key, signal }: Purpose): ManagerError {
    if (cause instanceof ManagerError && !hasCode(cause, 'damaged') && !signal?.aborted) return cause;
    const why = whyUnanswered(cancelledOr(cause, signal));
    const hint = signal?.aborted ? undefined : this.service.reachHint;
    const message = `cannot ${verb} ${locationOf(this.service, key)}: ${why}`;
    return new ManagerError('unavailable', message, { cause, hint });
  }

  close(): void {
    this.service.client.close();
  }

  async #attempts<T>(
    purpose: Purpose,
    request: Request,
    take: (message: IncomingMessage) => Promise<T>,
  ): Promise<T> {
    const limitMs = this.timeoutMs + (request.body?.length ?? 0) / SLOWEST_BYTES_PER_MS;
    const endMs = systemClock.monotonicMs() + limitMs;
    const work = async (signal: AbortSignal): Promise<T> => {
      for (let attempt = 1; ; attempt++) {
        let refusal: Reply | undefined;
        try {
          const message = await this.service.client.send(request, signal);
          // 308 is how Cloud Storage takes a part.
          if ([200, 201, 202, 204, 308].includes(message.statusCode ?? 0)) return await take(message);
          refusal = await readReply(message);
          throw this.service.failure(refusal, purpose);
        } catch (error) {
          const mayPass = refusal ? isPassing(refusal.status) : !hasCode(error, 'denied');
          const askedMs = Number(refusal?.headers['retry-after']) * 1000 || 0;
          const waitMs = Math.max(askedMs, backoffMs(attempt, RETRY, systemRandom));
          if (!mayPass || attempt === RETRY.attempts || systemClock.monotonicMs() + waitMs > endMs)
            throw error;
          await sleep(systemClock, waitMs, signal);
          signal.throwIfAborted();
        }
      }
    };
    return withDeadline(limitMs, purpose.signal, work).catch((error: unknown) => {
      throw this.unanswered(error, purpose);
    });
  }
}
