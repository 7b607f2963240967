import type { IncomingHttpHeaders } from 'node:http';
import type * as z from 'zod';
import { type Credentials, RestClient, withBearer } from '../../runtime/rest/client.js';
import {
  faultOf,
  readReply,
  variable,
  whyUnanswered,
  type Fault,
  type Reply,
} from '../../runtime/rest/exchange.js';
import { sleep, systemClock } from '../../runtime/clock.js';
import { withDeadline } from '../../runtime/deadline.js';
import { explain, ignoring, ManagerError, refused } from '../../runtime/errors.js';
import { parseJson } from '../../runtime/json.js';
import { backoffMs, systemRandom } from '../../runtime/random.js';

export interface Dialect {
  /** What messages call the API. */
  name: string;
  credentials: Credentials;
  /** The next step when the credentials themselves are turned down. */
  credentialsHint: string;
  /** The next step when they lack this permission. */
  permissionHint(permission: string): string;
  /** Where throttling is told by more than the status 429. */
  isThrottled?(fault: Fault): boolean;
  /** Where a reply can ask for a wait in another way than `Retry-After`. */
  waitMs?(headers: IncomingHttpHeaders): number;
}

export interface Call {
  /** Names the call in messages too. */
  permission: string;
  url: URL;
  method?: 'POST' | 'PUT';
  headers?: Record<string, string> | undefined;
  json?: object;
  /** Which refusals mean that someone else got there first, or is still at work. */
  isRace?(status: number, code: string): boolean;
}

const CALL_LIMIT_MS = 10_000;
/** A member that needs its volume asks again after this, whatever it was told. */
const LONGEST_WAIT_MS = 5 * 60_000;
const MOST_PAGES = 1000;
const OPERATION = { firstMs: 250, maxMs: 3000, limitMs: 2 * 60_000 };

/** A cloud's JSON API. Each call is one attempt, and none is sent while the cloud has asked for a wait. */
export class CloudApi {
  readonly #client: RestClient;
  #quietUntilMs = 0;

  constructor(
    private readonly dialect: Dialect,
    env: NodeJS.ProcessEnv,
  ) {
    // Calls are a minute apart, by when a kept connection may have been dropped.
    this.#client = new RestClient(dialect.credentials, env, { keepAlive: false });
  }

  async call<T>(schema: z.ZodType<T>, call: Call, signal: AbortSignal | undefined): Promise<T> {
    const { text } = await this.send(call, signal);
    try {
      return parseJson(schema, text, 'its reply');
    } catch (cause) {
      throw this.#unanswered(call, cause);
    }
  }

  /** Undefined if there is no such thing. */
  find<T>(schema: z.ZodType<T>, call: Call, signal: AbortSignal): Promise<T | undefined> {
    return this.call(schema, call, signal).catch(ignoring('not-found'));
  }

  async send(call: Call, signal: AbortSignal | undefined): Promise<Reply> {
    if (systemClock.monotonicMs() < this.#quietUntilMs) throw this.#throttled(call);
    const { method, url, json } = call;
    const headers = { ...call.headers, ...(json && { 'content-type': 'application/json' }) };
    const request = { method, url, headers, body: json && Buffer.from(JSON.stringify(json)) };
    const reply = await withDeadline(CALL_LIMIT_MS, signal, async (bounded) =>
      readReply(await this.#client.send(request, bounded)),
    ).catch((cause: unknown) => {
      throw cause instanceof ManagerError ? cause : this.#unanswered(call, cause);
    });
    if (reply.status < 300) return reply;
    throw this.#refusal(call, reply);
  }

  #refusal(call: Call, reply: Reply): ManagerError {
    const { dialect } = this;
    const { status, headers } = reply;
    const fault = faultOf(reply);
    if (status === 429 || dialect.isThrottled?.(fault)) {
      const waitMs = Number(headers['retry-after']) * 1000 || dialect.waitMs?.(headers) || 0;
      this.#quietUntilMs = systemClock.monotonicMs() + Math.min(waitMs, LONGEST_WAIT_MS);
      return this.#throttled(call);
    }
    const message = `${dialect.name} refused ${call.permission}: ${inWords(fault)}`;
    if (status === 401) return new ManagerError('denied', message, { hint: dialect.credentialsHint });
    if (call.isRace?.(status, fault.code)) return new ManagerError('conflict', message);
    if (status === 403)
      return new ManagerError('denied', message, { hint: dialect.permissionHint(call.permission) });
    if (status === 404) return new ManagerError('not-found', message);
    if (status >= 400 && status < 500 && status !== 408) return refused(message);
    return this.#unanswered(call, new Error(inWords(fault)));
  }

  #throttled({ permission }: Call): ManagerError {
    return new ManagerError('unavailable', `${this.dialect.name} is throttling ${permission}`);
  }

  #unanswered({ permission }: Call, cause: unknown): ManagerError {
    const message = `${this.dialect.name} did not answer ${permission}: ${whyUnanswered(cause)}`;
    return new ManagerError('unavailable', message, { cause });
  }
}

export function inWords({ code, message }: Fault): string {
  return code ? `${message} (${code})` : message;
}

/** A missing token fails each call and not the start, since a member with data needs no cloud. */
export function tokenIn(env: NodeJS.ProcessEnv, name: string): Credentials {
  return {
    sign(request) {
      const token = variable(env, name);
      if (token) return withBearer(request, token);
      throw new ManagerError('denied', `${name} is not set`, {
        hint: 'set it in the environment or in --env-file',
      });
    },
  };
}

/** Follows a listing to its end, also past empty pages. */
export async function everyPage<Item, Next>(
  fetchPage: (next: Next | undefined) => Promise<{ items: Item[]; next: Next | null | undefined }>,
): Promise<Item[]> {
  const all: Item[] = [];
  let next: Next | undefined;
  for (let pages = 0; pages < MOST_PAGES; pages++) {
    const page = await fetchPage(next);
    all.push(...page.items);
    if (!page.next) return all;
    next = page.next;
  }
  throw new ManagerError('unavailable', 'a listing gave pages without end');
}

/** Numbered pages shift when something is deleted meanwhile, and skip an item. The stated totals show that. */
export async function everyNumberedPage<Item extends { id: string | number }>(
  what: string,
  fetchPage: (page: string) => Promise<{ items: Item[]; hasMore: boolean; total: number | null }>,
): Promise<Item[]> {
  let most = 0;
  const all = await everyPage<Item, number>(async (page = 1) => {
    const { items, hasMore, total } = await fetchPage(String(page));
    most = Math.max(most, total ?? 0);
    return { items, next: hasMore ? page + 1 : undefined };
  });
  const count = new Set(all.map(({ id }) => id)).size;
  if (count >= most) return all;
  throw new ManagerError('unavailable', `the listing of ${what} is short: it gave ${count} of ${most}`);
}

/**
 * Waits for an attachment that the cloud has accepted. `poll` gives `running`, `done` or why it failed.
 * Nothing here proves that the disk did not come, so every error leaves that to the next listing.
 */
export async function awaitAttachment(
  volumeId: string,
  signal: AbortSignal,
  poll: () => Promise<'running' | 'done' | Fault>,
): Promise<void> {
  const endMs = systemClock.monotonicMs() + OPERATION.limitMs;
  for (let polls = 1; systemClock.monotonicMs() < endMs; polls++) {
    await sleep(systemClock, backoffMs(polls, OPERATION, systemRandom), signal);
    const state = await poll().catch((cause: unknown) => {
      throw new ManagerError('unavailable', `${volumeId} is being attached, and ${explain(cause)}`, {
        cause,
      });
    });
    if (state === 'done') return;
    if (state !== 'running')
      throw new ManagerError('conflict', `attaching ${volumeId} failed: ${inWords(state)}`);
  }
  throw new ManagerError('unavailable', `${volumeId} is still being attached`);
}
