import { readFile } from 'node:fs/promises';

export interface TlsFiles {
  caFile: string;
  certFile: string;
  keyFile: string;
}

export type TlsPems = Record<'ca' | 'cert' | 'key', Buffer>;

export async function readTlsFiles({ caFile, certFile, keyFile }: TlsFiles): Promise<TlsPems> {
  return { ca: await readFile(caFile), cert: await readFile(certFile), key: await readFile(keyFile) };
}

/** The operator's settings. Every etcd that the product starts gets them, scratch ones too. */
export interface EtcdTuning {
  quotaBytes?: number | undefined;
  /** etcd's `auto-compaction-retention` in periodic mode. */
  compactionRetentionMs?: number | undefined;
  /** `ETCD_*` variables, applied last. */
  variables: Record<string, string>;
}

/** All that decides how a member's etcd is started. */
export interface EtcdLaunch {
  name: string;
  version: string;
  dataDir: string;
  token: string;
  initialCluster: { name: string; peerUrls: string[] }[];
  initialState: 'new' | 'existing';
  /** Every member starts at this moment, on data that is known to agree. */
  inUnison?: boolean | undefined;
  peerUrls: string[];
  /** It listens on these too, until the other members have been told to call it there. */
  nextPeerUrls?: string[] | undefined;
  /** The quarantine URLs while clients are shut out. */
  clientUrls: string[];
  quarantined?: boolean | undefined;
  /** Takes the place of the URLs' hosts in the listen URLs. */
  listenAddress: string;
  metricsUrls: string[];
  /** Absent with `--etcd-insecure`. */
  tls?: { peer: TlsFiles; client: TlsFiles } | undefined;
  tuning: EtcdTuning;
}
