import { isIP } from 'node:net';
import path from 'node:path';
import { invalid } from '../runtime/errors.js';
import { parseStoreUrl } from '../store/store-url.js';
import { defaultRuntimeDir } from './host-registry.js';
import { checkCombinations, idleOptions } from './combinations.js';
import { parseEnvFile } from './env-file.js';
import { OPTIONS, type OptionValues } from './option-table.js';
import { type Given, readValues } from './option.js';
import { requireSeparateMirror } from './other-store.js';
import { readSettingsFile } from './settings-file.js';
import { quote } from './typed-text.js';
import { parseValue, wholeNumber } from './value-kinds.js';
import { etcdVariables, optionsFromVariables } from './variables.js';

/** The daemon's settings, checked. URL lists still hold `__name__` and `__address__`. */
export type DaemonOptions = ReturnType<typeof toDaemonOptions>;

/** Flags win over the config file, and that over variables. Every fault is a `usage` error. */
export async function loadOptions(
  flags: ReadonlyMap<string, Given>,
  processEnv: NodeJS.ProcessEnv,
): Promise<DaemonOptions & { notes: string[] }> {
  const config = await loadConfig(readValues({ config: OPTIONS.config }, flags).config);
  const { 'env-file': envFile } = readValues({ 'env-file': OPTIONS['env-file'] }, flags, config);
  const env: Record<string, string> = {
    ...Object.fromEntries(
      Object.entries(processEnv).filter((entry): entry is [string, string] => entry[1] !== undefined),
    ),
    ...(envFile ? parseEnvFile(await readSettingsFile('--env-file', envFile), envFile) : {}),
  };
  const values = readValues(OPTIONS, flags, config, optionsFromVariables(OPTIONS, env));
  checkCombinations(values);
  const notes = idleOptions(values, (name) => flags.has(name) || config.has(name));
  const options = toDaemonOptions(values, env);
  await requireSeparateMirror(options, env);
  return { ...options, notes };
}

async function loadConfig(file: string | undefined): Promise<Map<string, Given>> {
  if (!file) return new Map();
  const { parseConfigFile } = await import('./config-file.js');
  return parseConfigFile(OPTIONS, await readSettingsFile('--config', file), file);
}

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- the type is inferred from here.
function toDaemonOptions(values: OptionValues, env: Record<string, string>) {
  const withScheme = (urls: string[]): string[] =>
    values['etcd-insecure'] ? urls.map((url) => url.replace(/^https:/, 'http:')) : urls;
  return {
    clusterName: values['cluster-name'],
    name: values.name,
    address: values.address ?? addressFromPeers(values),
    grpcPort: values['grpc-port'],
    peers: values.peers.map((peer) => ({ ...peer, port: peer.port ?? values['grpc-port'] })),
    staticConfig: values['static-config'],
    discoveryPollMs: values['discovery-poll-interval'],
    /** Without its leading dot; empty if members have no names in DNS. */
    dnsSuffix: values['dns-suffix'] ?? '',
    hostsFile: values['hosts-file'],
    route53ZoneId: values['route53-zone-id'],

    dataDir: values['data-dir'],
    volumeProvider: values['volume-provider'],
    volumeTags: values['volume-tag'],
    volumeNameTag: values['volume-name-tag'],
    mountRoot: values['mount-root'],
    containerized: values.containerized,

    etcdAddress: values['etcd-address'],
    peerUrls: withScheme(values['peer-urls']),
    clientUrls: withScheme(values['client-urls']),
    quarantineClientUrls: withScheme(values['quarantine-client-urls']),
    listenMetricsUrls: values['listen-metrics-urls'],
    etcdBinDir: values['etcd-bin-dir'],
    tuning: {
      quotaBytes: quotaBytes(values['quota-backend-bytes'], env.ETCD_QUOTA_BACKEND_BYTES),
      compactionRetentionMs: values['auto-compaction-retention'],
      variables: etcdVariables(env),
    },
    defragThresholdBytes: values['defrag-threshold'],
    hashIntervalMs: values['hash-check-interval'],
    deadMemberGraceMs: values['dead-member-grace'],

    pkiDir: values['pki-dir'],
    certValidityMs: values['cert-validity'],
    watchCerts: values['watch-cert'],
    insecure: values.insecure,
    etcdInsecure: values['etcd-insecure'],

    backupStore: checkedStore(values['backup-store']),
    backupKeyFiles: values['backup-key'],
    backupRecipients: values['backup-recipient'],
    mirrorStore: values['mirror-store'] ? checkedStore(values['mirror-store']) : undefined,
    mirrorEnvFile: values['mirror-env-file'],
    s3KmsKeyId: values['s3-kms-key-id'],
    backupIntervalMs: values['backup-interval'],
    hourlyRetentionMs: values['hourly-backups-retention'],
    dailyRetentionMs: values['daily-backups-retention'],
    drillIntervalMs: values['drill-interval'],
    journalIntervalMs: values['journal-interval'],
    journalRetentionMs: values['journal-retention'],
    importFrom:
      values['import-from'].length === 0
        ? undefined
        : {
            urls: values['import-from'],
            caFile: values['import-cacert'],
            certFile: values['import-cert'],
            keyFile: values['import-key'],
          },

    metricsPort: values['etcd-manager-metrics-port'],
    /** Undefined for every address. */
    metricsAddress: values['metrics-address'],
    runtimeDir: values['runtime-dir'] ?? defaultRuntimeDir(env),
    logFormat: values['log-format'],
    logLevel: values['log-level'],
    /** The process's environment with `--env-file` laid over it. */
    env,
    /** The files that its variables came from: its systemd unit's, then `--env-file`. */
    envFiles: [env.ETCD_MANAGER_UNIT_ENV_FILE, values['env-file']].flatMap((file) => file || []),
  };
}

/** A relative directory is made absolute, because the ctl on this host is told of it. */
function checkedStore(url: string): string {
  const location = parseStoreUrl(url);
  return location.kind === 'file' && !path.isAbsolute(location.root) ? path.resolve(location.root) : url;
}

/** The default of 127.0.0.1 would leave this daemon out of its peers' reach. */
function addressFromPeers({ peers, name }: OptionValues): string | undefined {
  const host = peers.find((peer) => peer.name === name)?.host;
  if (host === undefined || host === 'localhost') return undefined;
  if (isIP(host)) return host;
  throw invalid(
    `--peers gives ${name} the host name ${quote(host)}, so --address is needed`,
    "give this host's IP address",
  );
}

/** etcd obeys the variable, so the daemon's own checks of space must go by it too. */
function quotaBytes(fromOption: number | undefined, variable: string | undefined): number | undefined {
  if (!variable) return fromOption;
  const bytes = parseValue(wholeNumber(-1, Number.MAX_SAFE_INTEGER), variable, 'ETCD_QUOTA_BACKEND_BYTES');
  if (fromOption !== undefined && fromOption !== bytes) {
    throw invalid(
      `--quota-backend-bytes is ${fromOption}, but ETCD_QUOTA_BACKEND_BYTES is ${bytes}`,
      'set only one of them',
    );
  }
  return bytes > 0 ? bytes : undefined;
}
