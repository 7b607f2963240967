import type { NewHost } from './hosts.js';

export interface NewCluster {
  clusterName: string;
  hosts: NewHost[];
  storeUrl: string;
  dataDir: string;
  /** Variables that the store needs, such as its keys. */
  envFile: string | undefined;
  /** Gets one folder for each host. */
  outDir: string;
}

/** Where a host keeps its folder. The systemd unit looks for `main.env` there. */
export const ON_HOST = '/etc/etcd-manager';

export const PORTS = { client: 2379, peer: 2380, grpc: 8000, quarantine: 8001 };

/** Within a host's folder. */
export const API_SERVER_FILES = {
  ca: 'kube-apiserver/etcd-ca.crt',
  cert: 'kube-apiserver/etcd-client.crt',
  key: 'kube-apiserver/etcd-client.key',
};
