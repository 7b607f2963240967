import { existsSync } from 'node:fs';
import path from 'node:path';
import type { InstalledEtcd } from './find-etcd.js';
import { type DevCluster, HOST, membersOf, pathsOf } from './layout.js';

function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Commands to paste. They name the programs by their full paths, since neither need be on PATH. */
export function instructions(cluster: DevCluster, etcd: InstalledEtcd, ctlProgram: string): string {
  const { cacert, cert, key, runtime, store } = pathsOf(cluster);
  const members = membersOf(cluster);
  const urls = members.map(({ ports }) => `https://${HOST}:${ports.client}`);
  const beside = path.join(etcd.folder, 'etcdctl');
  return `
The cluster is ready. In another terminal:

export ETCDCTL_API=3
export ETCDCTL_ENDPOINTS=\\
${urls.join(',')}
export ETCDCTL_CACERT=${shellWord(cacert)}
export ETCDCTL_CERT=${shellWord(cert)}
export ETCDCTL_KEY=${shellWord(key)}
${existsSync(beside) ? `export PATH=${shellWord(etcd.folder)}:"$PATH"\n` : ''}etcdctl put greeting hello
etcdctl get greeting

ctl() { ${shellWord(ctlProgram)} \\
  --endpoint ${members.map(({ ports }) => `${HOST}:${ports.grpc}`).join(',')} \\
  --backup-store ${shellWord(store)} \\
  --runtime-dir ${shellWord(runtime)} "$@"; }
ctl status
ctl history

`;
}

/** What else there is to try. */
export function suggestions(cluster: DevCluster): string[] {
  const members = membersOf(cluster);
  return [
    `/metrics, /healthz and /readyz are at ${members.map(({ ports }) => `${HOST}:${ports.metrics}`).join(', ')}`,
    `backups are encrypted with ${pathsOf(cluster).backupKey}; for a real cluster, keep a copy of the key away from its hosts`,
    `to take a host down, create ${members.at(-1)?.downFile}; delete the file to bring it back`,
  ];
}
