// How calls to a cloud or a store leave this host. Calls to instance metadata, to other daemons and to etcd
// never come through here, so they never meet a proxy.
import http from 'node:http';
import https from 'node:https';
import { BlockList, isIP, isIPv6, type Socket } from 'node:net';
import { Agent, type AgentConnectOpts } from 'agent-base';
import { HttpProxyAgent } from 'http-proxy-agent';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { ManagerError, messageOf } from './errors.js';

type Env = Record<string, string | undefined>;

/** Node gives up each of a name's addresses after 250 ms. This is enough for a far one that lost a packet. */
const ADDRESS_WAIT_MS = 1500;
/** Room for an unreachable address or two before the one that works. */
export const CONNECT_TIMEOUT_MS = 5000;
const NEVER_PROXIED = 'localhost,127.0.0.0/8,::1';

/** Agents that heed `https_proxy`, `http_proxy` and `no_proxy`, in either case. */
export function egressAgents(
  env: Env,
  { keepAlive }: { keepAlive: boolean },
): Record<'httpAgent' | 'httpsAgent', http.Agent> {
  const options = { keepAlive, autoSelectFamilyAttemptTimeout: ADDRESS_WAIT_MS };
  const agentFor = (scheme: 'http' | 'https', direct: http.Agent): http.Agent => {
    const proxy = proxyFor(scheme, env);
    const exempt = env.no_proxy || env.NO_PROXY || '';
    return proxy ? new ProxyOrDirect(scheme, { proxy, exempt, direct }, options) : direct;
  };
  return {
    httpAgent: agentFor('http', new http.Agent(options)),
    httpsAgent: agentFor('https', new https.Agent(options)),
  };
}

/** Reads `no_proxy` as Go does, since kOps writes one list for all its programs. */
export function isExempt(noProxy: string, host: string, port: number): boolean {
  return `${NEVER_PROXIED},${noProxy}`
    .toLowerCase()
    .split(/[\s,]+/)
    .some((entry) => {
      const [, place = entry, onlyPort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
      return Number(onlyPort) === port && covers(place.replace(/^\[|\]$/g, ''), host.toLowerCase());
    });
}

function covers(place: string, host: string): boolean {
  if (place === '*') return true;
  // `example.com` covers itself and the names under it, and `.example.com` only those under it.
  if (!isIP(host)) return host === place || (place !== '' && host.endsWith(place.replace(/^\*?\.?/, '.')));
  const family = isIPv6(host) ? 'ipv6' : 'ipv4';
  const allBits = isIPv6(host) ? 128 : 32;
  const [, network = '', bits = allBits] = /^([^/]*)(?:\/(\d+))?$/.exec(place) ?? [];
  if (isIP(network) !== isIP(host) || Number(bits) > allBits) return false;
  const range = new BlockList();
  range.addSubnet(network, Number(bits), family);
  return range.check(host, family);
}

function proxyFor(scheme: string, env: Env): URL | undefined {
  const name = [`${scheme}_proxy`, `${scheme.toUpperCase()}_PROXY`].find((each) => env[each]?.trim());
  const typed = name && env[name]?.trim();
  if (!typed) return undefined;
  const url = typed.includes('://') ? typed : `http://${typed}`;
  if (/^https?:/i.test(url) && URL.canParse(url)) return new URL(url);
  // The value is not shown, since it may hold a password.
  throw new ManagerError('usage', `${name} is not the URL of an HTTP proxy`, {
    hint: 'write it like http://proxy.example.com:3128',
  });
}

class ProxyOrDirect extends Agent {
  readonly #proxied: Agent;

  constructor(
    private readonly scheme: 'http' | 'https',
    private readonly route: { proxy: URL; exempt: string; direct: http.Agent },
    options: http.AgentOptions,
  ) {
    super(options);
    this.#proxied =
      scheme === 'https'
        ? new HttpsProxyAgent(route.proxy, { ...options, timeout: CONNECT_TIMEOUT_MS })
        : new HttpProxyAgent(route.proxy, options);
  }

  override isSecureEndpoint(): boolean {
    return this.scheme === 'https';
  }

  async connect(request: http.ClientRequest, to: AgentConnectOpts): Promise<Socket | http.Agent> {
    const { proxy, exempt, direct } = this.route;
    if (isExempt(exempt, to.host ?? '', to.port)) return direct;
    if (this.scheme === 'http') return this.#proxied;
    // The library would hand the proxy's refusal on as the server's own, which reads as a missing permission.
    let status = 0;
    request.once('proxyConnect', ({ statusCode }: { statusCode: number }) => (status = statusCode));
    try {
      const tunnel = (await this.#proxied.connect(request, to)) as Socket;
      if (status !== 200) throw new Error(`it answered ${status}`);
      return tunnel.setTimeout(0);
    } catch (cause) {
      throw new ManagerError(
        'unavailable',
        `the proxy ${proxy.host} gives no way to ${to.host}:${to.port}: ${messageOf(cause)}`,
        { hint: 'check https_proxy and what that proxy allows, or add the host to no_proxy', cause },
      );
    }
  }

  override destroy(): void {
    for (const agent of [this.#proxied, this.route.direct]) agent.destroy();
    super.destroy();
  }
}
