import { createHash } from 'node:crypto';
import { isIPv6 } from 'node:net';
import path from 'node:path';
import { hasClientHttpUrls } from '../cluster/etcd-versions.js';
import { minorOf } from '../cluster/spec.js';
import { readIfPresent } from '../runtime/durable-file.js';
import type { EtcdLaunch, EtcdTuning, TlsFiles } from './launch.js';
import { allowedVariables, withCurrentNames } from './variables.js';

/** etcd's arguments and its whole environment. It inherits nothing, not even `NOTIFY_SOCKET`. */
export interface EtcdSettings {
  args: string[];
  env: Record<string, string>;
}

const DEFAULT_QUOTA_BYTES = 2 * 1024 ** 3;
const LOOPBACK_FOR: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '::1' };

/** etcd lets auth be switched on only with this user, and keeps it and its role from then on. */
export const ETCD_ROOT_USER = 'root';

/** etcd takes a socket's name in the form host:port. These are all in its working directory. */
export const ROOT_SOCKET = {
  name: 'localhost:1',
  tls: { caFile: 'socket-ca.crt', certFile: 'socket.crt', keyFile: 'socket.key' },
};

/** `actualVersion` is the binary's own, which decides the settings it knows. */
export function etcdSettings(launch: EtcdLaunch, actualVersion: string): EtcdSettings {
  const minor = minorOf(actualVersion);
  const { tls, tuning } = launch;
  const env: Record<string, string> = {
    ETCD_INITIAL_CLUSTER: launch.initialCluster
      .flatMap(({ name, peerUrls }) => peerUrls.map((url) => `${name}=${url}`))
      .join(','),
    ETCD_INITIAL_CLUSTER_STATE: launch.initialState,
    ETCD_INITIAL_CLUSTER_TOKEN: launch.token,
    ETCD_INITIAL_ADVERTISE_PEER_URLS: launch.peerUrls.join(','),
    ETCD_ADVERTISE_CLIENT_URLS: launch.clientUrls.join(','),
    ETCD_LISTEN_PEER_URLS: listenUrls(
      [...launch.peerUrls, ...(launch.nextPeerUrls ?? [])],
      launch.listenAddress,
    ).join(','),
    ETCD_LISTEN_CLIENT_URLS: listenUrls(launch.clientUrls, launch.listenAddress).join(','),
    ETCD_STRICT_RECONFIG_CHECK: 'true',
    ...versionVariables(minor),
    ...(tls && {
      ...tlsVariables('ETCD_PEER_', absolute(tls.peer)),
      ...tlsVariables('ETCD_', absolute(tls.client)),
    }),
  };
  if (needsRootSocket(launch))
    Object.assign(env, rootSocketVariables(listenUrls(launch.clientUrls, launch.listenAddress)));
  // Before 3.5 the check asks the peers' client ports, which quarantine moves and peer certificates cannot open.
  // Members that start at once cannot answer each other yet, and would wait seven seconds for each.
  if (minor >= 5 && !launch.inUnison) env.ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK = 'true';
  if (launch.metricsUrls.length > 0) env.ETCD_LISTEN_METRICS_URLS = launch.metricsUrls.join(',');
  if (tuning.quotaBytes !== undefined) env.ETCD_QUOTA_BACKEND_BYTES = String(tuning.quotaBytes);
  if (tuning.compactionRetentionMs) {
    env.ETCD_AUTO_COMPACTION_MODE = 'periodic';
    env.ETCD_AUTO_COMPACTION_RETENTION = `${Math.ceil(tuning.compactionRetentionMs / 1000)}s`;
  }
  const all = withCurrentNames({ ...env, ...allowedVariables(tuning.variables) }, minor);
  // Clients can read and write there too, through etcd's JSON gateway.
  if (launch.quarantined || !hasClientHttpUrls(actualVersion)) delete all.ETCD_LISTEN_CLIENT_HTTP_URLS;
  return { args: identityArgs(launch.name, launch.dataDir), env: all };
}

/** For a member that serves clients without TLS, unless the operator has taken the client port's TLS settings in hand. */
export function needsRootSocket({ clientUrls, tuning }: EtcdLaunch): boolean {
  const isSet = (name: string): boolean => Boolean(tuning.variables[name]);
  return (
    clientUrls.every((url) => url.startsWith('http:')) &&
    !Object.keys(tlsVariables('ETCD_', ROOT_SOCKET.tls)).some(isSet)
  );
}

/** etcd ignores the TLS files on the other URLs, which are plain. */
export function rootSocketVariables(otherUrls: string[] = []): Record<string, string> {
  return {
    ETCD_LISTEN_CLIENT_URLS: [...otherUrls, `unixs://${ROOT_SOCKET.name}`].join(','),
    ...tlsVariables('ETCD_', ROOT_SOCKET.tls),
  };
}

/** These two are arguments, so that `ps` and the next daemon can tell one etcd from another. */
export function identityArgs(name: string, dataDir: string): string[] {
  return [`--name=${name}`, `--data-dir=${path.resolve(dataDir)}`];
}

/** What makes an older etcd behave as the newer ones do by default. */
export function versionVariables(minor: number): Record<string, string> {
  return {
    ...(minor <= 3 ? { ETCD_ENABLE_V2: 'false' } : { ETCD_LOGGER: 'zap', ETCD_PRE_VOTE: 'true' }),
    ...(minor <= 4 && process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }),
  };
}

/** The quota that etcd enforces. It takes 0 as its default, and a negative number as no limit. */
export function quotaBytesOf(tuning: EtcdTuning): number {
  const quotaBytes = Number(tuning.variables.ETCD_QUOTA_BACKEND_BYTES || tuning.quotaBytes);
  return quotaBytes < 0 ? Number.MAX_SAFE_INTEGER : quotaBytes || DEFAULT_QUOTA_BYTES;
}

/** Where this host reaches an etcd that was started with this environment. With `http`, `client` serves only gRPC. */
export function listenersOf(
  env: Record<string, string>,
): Record<'peer' | 'client' | 'http', string | undefined> {
  const first = (urls = ''): string | undefined => {
    const [url, address = ''] = /^https?:\/\/\[?([^,]*?)\]?:\d+/.exec(urls) ?? [];
    return url && localUrls([url], address)[0];
  };
  return {
    peer: first(env.ETCD_LISTEN_PEER_URLS),
    client: first(env.ETCD_LISTEN_CLIENT_URLS),
    http: first(env.ETCD_LISTEN_CLIENT_HTTP_URLS),
  };
}

/** Where this host reaches its own etcd, whether or not names resolve. */
export function localUrls(urls: string[], listenAddress: string): string[] {
  return listenUrls(urls, LOOPBACK_FOR[listenAddress] ?? listenAddress);
}

function listenUrls(urls: string[], address: string): string[] {
  const host = isIPv6(address) ? `[${address}]` : address;
  // Not through URL, which drops a port that is the scheme's default.
  return [...new Set(urls.map((url) => url.replace(/\/\/.*:(\d+)\/?$/, `//${host}:$1`)))];
}

/**
 * Changes exactly when a restart would change something. etcd reads the initial cluster only into an
 * empty directory, its CA files only at start, and its certificates at every handshake.
 */
export async function settingsHash({ args, env }: EtcdSettings, actualVersion: string): Promise<string> {
  const lasting = Object.keys(env).filter((name) => !name.startsWith('ETCD_INITIAL_CLUSTER'));
  const hash = createHash('sha256');
  hash.update(JSON.stringify([actualVersion, args, lasting.sort().map((name) => [name, env[name]])]));
  for (const file of [env.ETCD_TRUSTED_CA_FILE, env.ETCD_PEER_TRUSTED_CA_FILE]) {
    if (file && path.isAbsolute(file)) hash.update((await readIfPresent(file)) ?? '').update('\0');
  }
  return hash.digest('hex');
}

function tlsVariables(prefix: string, files: TlsFiles): Record<string, string> {
  return {
    [`${prefix}CLIENT_CERT_AUTH`]: 'true',
    [`${prefix}TRUSTED_CA_FILE`]: files.caFile,
    [`${prefix}CERT_FILE`]: files.certFile,
    [`${prefix}KEY_FILE`]: files.keyFile,
  };
}

function absolute({ caFile, certFile, keyFile }: TlsFiles): TlsFiles {
  return { caFile: path.resolve(caFile), certFile: path.resolve(certFile), keyFile: path.resolve(keyFile) };
}
