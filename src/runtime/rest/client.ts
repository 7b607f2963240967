import type { IncomingMessage } from 'node:http';
import { egressAgents } from '../egress.js';
import { exchange, type Request } from './exchange.js';

export interface Credentials {
  sign(request: Request): Request | Promise<Request>;
  /** The server has turned this request's credentials down. True if there may be better ones. */
  discard?(signed: Request): boolean;
}

/** Sends signed requests by the proxy rules. A token that has expired early is replaced, once for each request. */
export class RestClient {
  readonly #agents: ReturnType<typeof egressAgents>;

  constructor(
    private readonly credentials: Credentials,
    env: NodeJS.ProcessEnv,
    options: { keepAlive: boolean },
  ) {
    this.#agents = egressAgents(env, options);
  }

  async send(request: Request, signal: AbortSignal): Promise<IncomingMessage> {
    const agent = this.#agents[request.url.protocol === 'https:' ? 'httpsAgent' : 'httpAgent'];
    const signed = await this.credentials.sign(request);
    const message = await exchange(signed, agent, signal);
    if (message.statusCode !== 401 || !this.credentials.discard?.(signed)) return message;
    message.destroy();
    return exchange(await this.credentials.sign(request), agent, signal);
  }

  close(): void {
    for (const agent of Object.values(this.#agents)) agent.destroy();
  }
}

export function withBearer(request: Request, token: string): Request {
  return { ...request, headers: { ...request.headers, authorization: `Bearer ${token}` } };
}
