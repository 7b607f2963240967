import type { EtcdTuning } from '../etcd/launch.js';
import type { PeerAddress } from '../network/discovery.js';
import type { LogLevel } from '../runtime/log.js';

/** The daemon's settings, checked. URL lists still hold `__name__` and `__address__`. */
export interface DaemonOptions {
  clusterName: string;
  name?: string | undefined;
  address?: string | undefined;
  grpcPort: number;
  peers: PeerAddress[];
  staticConfig?: { etcdVersion: string; nodes: { id: string; ip: string[] }[] } | undefined;
  discoveryPollMs: number;
  /** Without its leading dot; empty if members have no names in DNS. */
  dnsSuffix: string;
  hostsFile: string;
  route53ZoneId?: string | undefined;

  dataDir?: string | undefined;
  volumeProvider?: string | undefined;
  volumeTags: string[];
  volumeNameTag?: string | undefined;
  mountRoot?: string | undefined;
  containerized: boolean;

  etcdAddress: string;
  peerUrls: string[];
  clientUrls: string[];
  quarantineClientUrls: string[];
  listenMetricsUrls: string[];
  etcdBinDir?: string | undefined;
  tuning: EtcdTuning;
  /** 0 turns routine defragmentation off. */
  defragThresholdBytes: number;
  /** 0 turns the comparison of hashes off. */
  hashIntervalMs: number;
  /** How long a healthy quorum must have missed a voter before a spare takes its place. */
  deadMemberGraceMs: number;

  pkiDir: string;
  certValidityMs: number;
  /** Client certificates whose expiry status warns about. */
  watchCerts: string[];
  insecure: boolean;
  etcdInsecure: boolean;

  backupStore: string;
  backupKeyFiles: string[];
  backupRecipients: string[];
  mirrorStore?: string | undefined;
  mirrorEnvFile?: string | undefined;
  s3KmsKeyId?: string | undefined;
  backupIntervalMs: number;
  hourlyRetentionMs: number;
  dailyRetentionMs: number;
  /** 0 turns the restore drill off. */
  drillIntervalMs: number;
  /** 0 turns the journal off. */
  journalIntervalMs: number;
  journalRetentionMs: number;
  importFrom?:
    | {
        urls: string[];
        caFile?: string | undefined;
        certFile?: string | undefined;
        keyFile?: string | undefined;
      }
    | undefined;

  /** 0 turns the metrics and health port off. */
  metricsPort: number;
  /** Undefined for every address. */
  metricsAddress: string | undefined;
  /** Where the daemon tells `etcd-manager-ctl` on the same host how to reach it. */
  runtimeDir: string;
  logFormat: 'text' | 'json';
  logLevel: LogLevel;
  /** The process's environment with `--env-file` laid over it. */
  env: Record<string, string>;
  /** The files that its variables came from: its systemd unit's, then `--env-file`. */
  envFiles: string[];
}
