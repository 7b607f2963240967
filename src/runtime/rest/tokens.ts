import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import * as z from 'zod';
import { type Clock, systemClock } from '../clock.js';
import { ManagerError } from '../errors.js';
import { parseJson } from '../json.js';
import { type Credentials, withBearer } from './client.js';
import { oneLine, type Request } from './exchange.js';

const tokenSchema = z.object({ value: z.string().min(1), lifeMs: z.number() });
export type Token = z.infer<typeof tokenSchema>;

/** It is always the built one, which starts much faster than its source. */
const DIST = import.meta.url.endsWith('.ts') ? '../../../dist/' : './';
const PROGRAM = fileURLToPath(new URL(`${DIST}token-program.js`, import.meta.url));
const PROGRAM_LIMIT_MS = 30_000;
/** Google's metadata server hands out the same token until about four minutes are left. */
const RENEW_BEFORE_MS = 3 * 60_000;
const PAUSE = { firstMs: 1000, maxMs: 30_000 };

const HINTS = {
  Google: 'give the instance a service account, or set GOOGLE_APPLICATION_CREDENTIALS',
  Azure:
    'give the scale set a managed identity, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET',
};
export type Maker = keyof typeof HINTS;

/**
 * Tokens from the maker's credential library. That runs in a process of its own, about once an hour: it reads
 * only its process's environment, cannot be cancelled, and would hold its memory for good.
 */
export function libraryTokens(maker: Maker, scope: string, env: NodeJS.ProcessEnv): Credentials {
  const args = [PROGRAM, maker, scope];
  const options = { env, timeout: PROGRAM_LIMIT_MS, killSignal: 'SIGKILL' } as const;
  const run = (): Promise<string> =>
    new Promise((resolve, reject) => {
      execFile(process.execPath, args, options, (error, stdout, stderr) => {
        if (!error) return resolve(stdout);
        const why = oneLine(stderr) || (error.killed ? 'no answer came' : error.message);
        reject(new ManagerError('denied', `there is no ${maker} token: ${why}`, { hint: HINTS[maker] }));
      });
    });
  // A library may log before the last line.
  return new Tokens(async () => parseJson(tokenSchema, (await run()).split('\n').at(-1) ?? '', 'the token'));
}

/** Keeps a token, and renews it ahead of time. However many calls fail, it asks for one ever more seldom. */
export class Tokens implements Credentials {
  #token: { value: string; untilMs: number } | undefined;
  #last: { outcome: Promise<string>; nextMs: number; pauseMs: number } | undefined;

  constructor(
    private readonly fetchToken: () => Promise<Token>,
    private readonly clock: Clock = systemClock,
  ) {}

  async sign(request: Request): Promise<Request> {
    const leftMs = (this.#token?.untilMs ?? -Infinity) - this.clock.monotonicMs();
    if (this.#token && leftMs > 0) {
      if (leftMs < RENEW_BEFORE_MS) this.#renew().catch(() => {});
      return withBearer(request, this.#token.value);
    }
    return withBearer(request, await this.#renew());
  }

  discard({ headers }: Request): boolean {
    if (headers?.authorization === `Bearer ${this.#token?.value}`) this.#token = undefined;
    return true;
  }

  #renew(): Promise<string> {
    const { clock } = this;
    const last = this.#last;
    const sinceMs = clock.monotonicMs() - (last?.nextMs ?? -Infinity);
    if (last && sinceMs < 0) return last.outcome;
    const pauseMs =
      last && sinceMs < 2 * PAUSE.maxMs ? Math.min(2 * last.pauseMs, PAUSE.maxMs) : PAUSE.firstMs;
    const outcome = this.fetchToken()
      .then(({ value, lifeMs }) => {
        this.#token = { value, untilMs: clock.monotonicMs() + lifeMs };
        return value;
      })
      .finally(() => (attempt.nextMs = clock.monotonicMs() + pauseMs));
    const attempt = (this.#last = { outcome, nextMs: Infinity, pauseMs });
    return outcome;
  }
}
