import { dnsSuffix, etcdUrl, listenAddress, ownAddress, peer, port, safeName } from './address-kinds.js';
import { openstackOnly, staticConfig, volumeProvider } from './kops-kinds.js';
import { commaList, defaulted, optional, repeated, required, toggle, type ValuesOf } from './option.js';
import {
  byteSize,
  duration,
  filePath,
  hoursOrDuration,
  lifetime,
  matching,
  oneOf,
  plainText,
  wholeNumber,
} from './value-kinds.js';

// To add an option, give it a row here, a line in load-options.ts and a row in docs/reference/options.md.

const FILE = filePath('FILE');
const DIR = filePath('DIR');
const ZONE_ID = matching(
  'ID',
  /^(\/hostedzone\/)?[A-Z0-9]{1,32}$/i,
  'a hosted zone id',
  'it looks like Z0123456789ABC',
);
const TAG = matching('KEY[=VALUE]', /^[^=\p{Cc}]\P{Cc}*$/u, 'a tag', 'write KEY or KEY=VALUE');

const cluster = {
  'cluster-name': required(safeName, 'etcd', 'The same on every member.'),
  name: optional(safeName, "This member's name, where no volume provider gives one."),
  address: optional(
    ownAddress,
    "This host's address. Default: the volume provider's, this member's in --peers, or 127.0.0.1.",
  ),
  'grpc-port': defaulted(port, '8000', 'Where daemons and etcd-manager-ctl reach this daemon.'),
  peers: commaList(peer, undefined, 'The daemons, this one included.'),
  'static-config': optional(staticConfig, "The members and the etcd version, in place of the store's spec."),
  'discovery-poll-interval': defaulted(duration(1), '60s', 'How often to look for daemons.'),
  'dead-member-grace': defaulted(
    duration(),
    '30m',
    'How long a voter may be away before a spare replaces it.',
  ),
  'dns-suffix': optional(dnsSuffix, 'Members are known as NAME.DOMAIN.'),
  'hosts-file': defaulted(FILE, '/etc/hosts', "Where members' names are kept up to date."),
  'route53-zone-id': optional(ZONE_ID, "Publish members' names in this hosted zone."),
};

const volume = {
  'data-dir': optional(DIR, "Holds this member's data. Required without a volume provider."),
  'volume-provider': optional(volumeProvider, "Finds this member's volume."),
  'volume-tag': repeated(TAG, 'A tag that the volume has; with external, the start of its name.'),
  'volume-name-tag': optional(plainText('KEY'), 'The tag whose value names the member.'),
  'mount-root': optional(DIR, 'Where volumes are mounted. Default: /mnt.'),
  containerized: toggle('Reach the host through /rootfs.'),
  'network-cidr': {
    ...optional(openstackOnly, 'Must be empty: kOps uses it on OpenStack only.'),
    mayBeEmpty: true,
  },
};

const etcd = {
  'etcd-address': defaulted(listenAddress, '0.0.0.0', 'The address that etcd listens on.'),
  'peer-urls': commaList(etcdUrl, 'https://__address__:2380', 'Where members reach this one.'),
  'client-urls': commaList(etcdUrl, 'https://__address__:4001', 'Where clients reach this member.'),
  'quarantine-client-urls': commaList(
    etcdUrl,
    'https://__address__:8001',
    'Used while clients are shut out.',
  ),
  'listen-metrics-urls': commaList(etcdUrl, undefined, 'Where etcd serves its own metrics.'),
  'etcd-bin-dir': optional(DIR, "Holds etcd-v<version>/etcd. Default: kOps' places, then PATH."),
  'quota-backend-bytes': optional(
    byteSize(1024 ** 2),
    "The largest database, such as 8GiB. Default: etcd's 2GiB.",
  ),
  'auto-compaction-retention': optional(
    hoursOrDuration,
    'How much history etcd keeps. A bare number is hours.',
  ),
  'defrag-threshold': defaulted(
    byteSize(0),
    '100MiB',
    'The least unused space that is worth defragmenting a member for; 0 for never.',
  ),
  'hash-check-interval': defaulted(duration(), '1h', "How often to compare the members' data; 0 for never."),
};

const certificates = {
  'pki-dir': defaulted(DIR, '/etc/kubernetes/pki/etcd-manager', 'Holds the three CAs.'),
  'cert-validity': defaulted(
    lifetime(1000),
    '1y',
    'Lifetime of issued certificates.',
    'ETCD_MANAGER_CERT_DURATION',
  ),
  'watch-cert': repeated(FILE, 'A client certificate whose expiry status warns about.'),
  insecure: toggle('No TLS between daemons.'),
  'etcd-insecure': toggle("No TLS on etcd's ports."),
};

const backups = {
  'backup-store': required(
    plainText('URL'),
    's3://bucket/main',
    'A directory, file:// or s3:// URL that every host shares.',
  ),
  'backup-key': repeated(FILE, 'Encrypts and signs backups and the journal. The first writes, and all read.'),
  'backup-recipient': repeated(plainText('age1...'), 'Another reader, such as a key that is kept offline.'),
  'mirror-store': optional(plainText('URL'), 'A second store, which is kept in step with the first.'),
  'mirror-env-file': optional(FILE, "KEY=VALUE lines for the mirror, in place of the first store's."),
  's3-kms-key-id': optional(plainText('KEY'), 'Encrypt what is written to S3 with this KMS key.'),
  'backup-interval': defaulted(duration(1), '15m', 'How often to take a backup.'),
  'hourly-backups-retention': defaulted(
    lifetime(),
    '7d',
    'Keep one backup an hour for this long.',
    'ETCD_MANAGER_HOURLY_BACKUPS_RETENTION',
  ),
  'daily-backups-retention': defaulted(
    lifetime(),
    '730d',
    'Keep one backup a day for this long.',
    'ETCD_MANAGER_DAILY_BACKUPS_RETENTION',
  ),
  'drill-interval': defaulted(duration(), '24h', 'How often to prove that a backup restores; 0 for never.'),
  'journal-interval': defaulted(duration(), '5s', 'How often changes go to the store; 0 for never.'),
  'journal-retention': defaulted(lifetime(1, 12), '24h', 'How far back a restore can name any moment.'),
};

const legacy = {
  'import-from': commaList(etcdUrl, undefined, 'A cluster that does not exist yet is born from this one.'),
  'import-cacert': optional(FILE, "That cluster's CA."),
  'import-cert': optional(FILE, 'A client certificate that it accepts.'),
  'import-key': optional(FILE, "That certificate's key."),
};

const daemon = {
  config: optional(FILE, 'These options in YAML. Flags win.'),
  'env-file': optional(FILE, 'KEY=VALUE lines, laid over the environment.'),
  'etcd-manager-metrics-port': defaulted(
    wholeNumber(0, 65_535, 'PORT'),
    '0',
    'Serves metrics and health; 0 for none.',
  ),
  'metrics-address': optional(listenAddress, 'The address that this port is on. Default: all.'),
  'runtime-dir': optional(
    DIR,
    'Where etcd-manager-ctl on this host finds the daemon. Default: /run/etcd-manager for root, else a private directory.',
  ),
  'log-format': defaulted(oneOf('text', 'json'), 'text', 'Logs go to standard error.'),
  'log-level': defaulted(oneOf('debug', 'info', 'warn', 'error'), 'info', 'The least that is logged.'),
};

/** Under the headings of `--help`. */
export const OPTION_GROUPS = {
  Cluster: cluster,
  Volume: volume,
  etcd,
  Certificates: certificates,
  Backups: backups,
  Import: legacy,
  Daemon: daemon,
};

/** Drives the command line, the config file and the variables. */
export const OPTIONS = { ...cluster, ...volume, ...etcd, ...certificates, ...backups, ...legacy, ...daemon };

export type OptionValues = ValuesOf<typeof OPTIONS>;
