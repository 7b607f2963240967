import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import { createConnection, isIP } from 'node:net';
import { text } from 'node:stream/consumers';
import { checkServerIdentity, connect as connectTls, type PeerCertificate } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { Channel, credentials, type ChannelCredentials, type ClientOptions } from '@grpc/grpc-js';
import { noop } from 'cockatiel';
import { Etcd3 } from 'etcd3';
import { invalid } from '../runtime/errors.js';
import { HangingUp } from '../runtime/grpc-handshake.js';
import { trustAnchors } from '../runtime/trust-anchors.js';
import { redactValue } from '../runtime/redact.js';
import type { TlsPems } from './launch.js';

export interface EtcdEndpoint {
  /** `http://host:port`, `https://host:port`, `unix:///path` or, with TLS, `unixs:///path`. */
  url: string;
  /** Where its HTTP pages are, if it serves them apart from gRPC. */
  httpUrl?: string | undefined;
  /** For the URLs with TLS. `serverName` is the name to expect in etcd's certificate, if not the URL's host. */
  tls?: Partial<TlsPems & { serverName: string }> | undefined;
}

type TlsOptions = EtcdEndpoint['tls'] & {
  servername: string;
  checkServerIdentity: typeof checkServerIdentity;
};

const RAW_CALL_TIMEOUT_MS = 30_000;

/** The source of an import is whatever answers at the URL that was typed. */
const LARGEST_PAGE_BYTES = 16 * 1024 * 1024;

/** With HTTP/2's usual 64 kB, a snapshot waits for a round trip after every second message. */
const WINDOW_BYTES = 4 << 20;
/** Pings end a stream from a host that vanished. etcd drops clients that ping more often than every 5 s. */
const PING = { everyMs: 15_000, timeoutMs: 20_000 };

const CHANNEL_OPTIONS: ClientOptions = {
  'grpc.max_receive_message_length': -1,
  'grpc-node.flow_control_window': WINDOW_BYTES,
  'grpc.initial_reconnect_backoff_ms': 50,
  'grpc.max_reconnect_backoff_ms': 250,
  'grpc.dns_min_time_between_resolutions_ms': 1000,
  'grpc.service_config_disable_resolution': 1,
  'grpc.enable_channelz': 0,
  'grpc.enable_http_proxy': 0,
  'grpc.keepalive_time_ms': PING.everyMs,
  'grpc.keepalive_timeout_ms': PING.timeoutMs,
};

/** The library's client, without its retries and circuit breaker: callers decide what is safe to repeat. */
export function connect(endpoint: EtcdEndpoint): Etcd3 {
  const url = parseUrl(endpoint.url);
  const grpcOptions = { ...CHANNEL_OPTIONS };
  let security: ChannelCredentials = credentials.createInsecure();
  if (hasTls(url)) {
    const { ca, key, cert, servername, checkServerIdentity } = tlsOptions(url, endpoint);
    security = credentials.createSsl(ca, key, cert, { checkServerIdentity });
    grpcOptions['grpc.ssl_target_name_override'] = servername;
  }
  // The library's own credentials take no identity check.
  grpcOptions.channelFactoryOverride = (target, _theirs, options) =>
    new Channel(target, new HangingUp(security), options);
  return new Etcd3({
    hosts: grpcTarget(url),
    grpcOptions,
    faultHandling: { host: () => noop, global: noop },
    defaultCallOptions: ({ isStream }) => (isStream ? {} : { deadline: Date.now() + RAW_CALL_TIMEOUT_MS }),
  });
}

/** A connection of its own, for a call that must be read as its bytes arrive. */
export function connectHttp2(endpoint: EtcdEndpoint): http2.ClientHttp2Session {
  const url = parseUrl(endpoint.url);
  const place = isSocket(url)
    ? { path: url.pathname }
    : { host: urlToHttpOptions(url).hostname ?? '', port: portOf(url) };
  const session = http2.connect(`${hasTls(url) ? 'https' : 'http'}://${url.host || 'etcd'}`, {
    settings: { initialWindowSize: WINDOW_BYTES },
    createConnection: () =>
      hasTls(url)
        ? connectTls({ ...place, ...tlsOptions(url, endpoint), ALPNProtocols: ['h2'] })
        : createConnection(place),
  });
  const hangUp = (): void => session.destroy(new Error('it answers no ping'));
  const silence = setTimeout(hangUp, PING.everyMs + PING.timeoutMs).unref();
  const pings = setInterval(() => {
    if (!session.destroyed) session.ping((error) => error ?? silence.refresh());
  }, PING.everyMs).unref();
  return session
    .on('connect', () => session.destroyed || session.setLocalWindowSize(WINDOW_BYTES))
    .on('close', () => {
      clearTimeout(silence);
      clearInterval(pings);
    });
}

/** The body of one of etcd's plain HTTP pages. */
export async function httpGet(endpoint: EtcdEndpoint, path: string, signal: AbortSignal): Promise<string> {
  const { status, body } = await httpCall(endpoint, { path, signal });
  if (status !== 200) throw new Error(`${path} gave HTTP status ${status}`);
  return body;
}

/** One request on a connection of its own. */
export async function httpCall(
  endpoint: EtcdEndpoint,
  call: { path: string } & Pick<http.RequestOptions, 'method' | 'headers' | 'signal'>,
  content?: Uint8Array,
): Promise<{ status: number | undefined; body: string }> {
  const url = parseUrl(endpoint.httpUrl ?? endpoint.url);
  const place = isSocket(url) ? { socketPath: url.pathname } : urlToHttpOptions(url);
  const options = { ...place, ...call, agent: false };
  const request = hasTls(url)
    ? https.request({ ...options, ...tlsOptions(url, endpoint) })
    : http.request(options);
  request.on('error', () => {}).end(content);
  const [response] = (await once(request, 'response')) as [http.IncomingMessage];
  const body = await text(bounded(response, call.path)).finally(() => request.destroy());
  return { status: response.statusCode, body };
}

async function* bounded(page: AsyncIterable<Buffer>, path: string): AsyncGenerator<Buffer> {
  let sizeBytes = 0;
  for await (const chunk of page) {
    sizeBytes += chunk.length;
    if (sizeBytes > LARGEST_PAGE_BYTES) throw new Error(`its ${path} page is larger than 16 MiB`);
    yield chunk;
  }
}

function parseUrl(given: string): URL {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  // A URL is shown in the status and kept in the record, so it may hold no secret.
  const shown = redactValue(given);
  if (url && shown === given && ['http:', 'https:', 'unix:', 'unixs:'].includes(url.protocol)) return url;
  throw invalid(
    `${JSON.stringify(shown)} is not an etcd URL`,
    'write it as https://host:port, with no user name or password',
  );
}

const hasTls = ({ protocol }: URL): boolean => protocol === 'https:' || protocol === 'unixs:';
const portOf = (url: URL): number => Number(url.port || (hasTls(url) ? 443 : 80));
const isSocket = ({ protocol }: URL): boolean => protocol.startsWith('unix');

function grpcTarget(url: URL): string {
  if (isSocket(url)) return `unix:${url.pathname}`;
  return `dns:${url.hostname}:${portOf(url)}`;
}

function tlsOptions(url: URL, { tls }: EtcdEndpoint): TlsOptions {
  const expected = tls?.serverName ?? urlToHttpOptions(url).hostname ?? '';
  return {
    ca: tls?.ca && trustAnchors(tls.ca),
    cert: tls?.cert,
    key: tls?.key,
    // TLS allows no address as the server name. The certificate is still checked against the address.
    servername: isIP(expected) ? 'etcd' : expected,
    checkServerIdentity: (_name: string, peer: PeerCertificate) => checkServerIdentity(expected, peer),
  };
}
