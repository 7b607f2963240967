// How calls to a cloud or a store leave this host. Calls to instance metadata, to other daemons and to etcd
// never come through here, so they never meet a proxy.
import http from 'node:http';
import https from 'node:https';
import { BlockList, isIP, isIPv6, type Socket } from 'node:net';
import { domainToASCII } from 'node:url';
import { Agent, type AgentConnectOpts } from 'agent-base';
import { HttpProxyAgent } from 'http-proxy-agent';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { invalid, ManagerError, messageOf } from './errors.js';

/** Node gives up each of a name's addresses after 250 ms. This is enough for a far one that lost a packet. */
const ADDRESS_WAIT_MS = 1500;
/** Room for an unreachable address or two before the one that works. */
export const CONNECT_TIMEOUT_MS = 5000;
const NEVER_PROXIED = 'localhost,127.0.0.0/8,::1';

/** Agents that heed `https_proxy`, `http_proxy` and `no_proxy`. */
export function egressAgents(
  env: NodeJS.ProcessEnv,
  { keepAlive }: { keepAlive: boolean },
): Record<'httpAgent' | 'httpsAgent', http.Agent> {
  const options = { keepAlive, autoSelectFamilyAttemptTimeout: ADDRESS_WAIT_MS };
  const agentFor = (scheme: 'http' | 'https', direct: http.Agent): http.Agent => {
    const proxy = proxyFor(scheme, env);
    const exempt = variableOf(env, 'no_proxy')?.typed ?? '';
    return proxy ? new ProxyOrDirect(scheme, { proxy, exempt, direct }, options) : direct;
  };
  return {
    httpAgent: agentFor('http', new http.Agent(options)),
    httpsAgent: agentFor('https', new https.Agent(options)),
  };
}

/** As in Go, the name in upper case wins, and an empty value counts as none. */
function variableOf(env: NodeJS.ProcessEnv, lowerName: string): { name: string; typed: string } | undefined {
  return [lowerName.toUpperCase(), lowerName]
    .map((name) => ({ name, typed: env[name]?.trim() ?? '' }))
    .find(({ typed }) => typed !== '');
}

/** Reads `no_proxy` as Go does, since kOps writes one list for all its programs. */
export function isExempt(noProxy: string, host: string, port: number): boolean {
  return `${NEVER_PROXIED},${noProxy}`
    .toLowerCase()
    .split(/[\s,]+/)
    .some((entry) => {
      const [, place = entry, onlyPort = port] = /^(\[.*\]|[^:]*):(\d+)?$/.exec(entry) ?? [];
      return Number(onlyPort) === port && covers(place.replace(/^\[|\]$/g, ''), host.toLowerCase());
    });
}

function covers(place: string, host: string): boolean {
  if (place === '*') return true;
  if (!isIP(host)) {
    // `example.com` covers itself and the names under it, and `.example.com` only those under it.
    const domain = domainToASCII(place.replace(/^\*?\./, ''));
    return domain !== '' && (host.endsWith(`.${domain}`) || (host === domain && !/^[*.]/.test(place)));
  }
  const family = isIPv6(host) ? 'ipv6' : 'ipv4';
  const allBits = isIPv6(host) ? 128 : 32;
  const [, network = '', bits = allBits] = /^([^/]*)(?:\/(\d+))?$/.exec(place) ?? [];
  if (isIP(network) !== isIP(host) || Number(bits) > allBits) return false;
  const range = new BlockList();
  range.addSubnet(network, Number(bits), family);
  return range.check(host, family);
}

/** A setting that cannot be used fails only the calls that would go through it. */
function proxyFor(scheme: string, env: NodeJS.ProcessEnv): URL | ManagerError | undefined {
  const { name, typed } = variableOf(env, `${scheme}_proxy`) ?? {};
  if (!typed) return undefined;
  // People paste a password as it is, so all before the last @ is the credentials.
  const [, protocol = 'http', user, password = '', place] =
    /^(?:([a-z\d+]+):\/\/)?(?:([^:]*)(?::(.*))?@)?([^@]*)$/is.exec(typed) ?? [];
  const credentials = user === undefined ? '' : `${escaped(user)}:${escaped(password)}@`;
  const url = `${protocol}://${credentials}${place}`;
  if (/^https?$/i.test(protocol) && URL.canParse(url)) return new URL(url);
  // The value is not shown, since it may hold a password.
  return invalid(`${name} is not the URL of an HTTP proxy`, 'write it like http://proxy.example.com:3128');
}

/** Text whose every % begins an escape is taken as escaped already. */
function escaped(text: string): string {
  try {
    return encodeURIComponent(decodeURIComponent(text));
  } catch {
    return encodeURIComponent(text);
  }
}

/** Over plain HTTP there is no tunnel to refuse, so the proxy's 407 would pass for the server's own answer. */
function failOn407(request: http.ClientRequest, refusal: (cause: unknown) => Error): void {
  const listeners = request.rawListeners('response') as ((response: http.IncomingMessage) => void)[];
  request.removeAllListeners('response').once('response', (response: http.IncomingMessage) => {
    if (response.statusCode !== 407) return listeners.forEach((listener) => listener.call(request, response));
    response.on('error', () => {});
    request.destroy(refusal(new Error(answerOf(407))));
  });
}

function answerOf(status: number): string {
  return `it answered ${status}${status === 407 ? ', so it wants a user name and a password that it knows' : ''}`;
}

class ProxyOrDirect extends Agent {
  #proxied: Agent | undefined;

  constructor(
    private readonly scheme: 'http' | 'https',
    private readonly route: { proxy: URL | ManagerError; exempt: string; direct: http.Agent },
    private readonly agentOptions: http.AgentOptions,
  ) {
    super(agentOptions);
  }

  override isSecureEndpoint(): boolean {
    return this.scheme === 'https';
  }

  async connect(request: http.ClientRequest, to: AgentConnectOpts): Promise<Socket | http.Agent> {
    const { proxy, exempt, direct } = this.route;
    if (isExempt(exempt, to.host ?? '', to.port)) return direct;
    if (proxy instanceof ManagerError) throw proxy;
    const refusal = (cause: unknown): Error =>
      new ManagerError(
        'unavailable',
        `the proxy ${proxy.host} gives no way to ${to.host}:${to.port}: ${messageOf(cause)}`,
        {
          hint: `check ${this.scheme}_proxy and what that proxy allows, or add the host to no_proxy`,
          cause,
        },
      );
    if (this.scheme === 'http') {
      failOn407(request, refusal);
      return (this.#proxied ??= new HttpProxyAgent(proxy, this.agentOptions));
    }
    this.#proxied ??= new HttpsProxyAgent(proxy, { ...this.agentOptions, timeout: CONNECT_TIMEOUT_MS });
    // The library would hand the proxy's refusal on as the server's own, which reads as a missing permission.
    let status = 0;
    request.once('proxyConnect', ({ statusCode }: { statusCode: number }) => (status = statusCode));
    try {
      const tunnel = (await this.#proxied.connect(request, to)) as Socket;
      if (status !== 200) throw new Error(answerOf(status));
      return tunnel.setTimeout(0);
    } catch (cause) {
      throw refusal(cause);
    }
  }

  override destroy(): void {
    for (const agent of [this.#proxied, this.route.direct]) agent?.destroy();
    super.destroy();
  }
}
