import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { buildCertificate, newQuickKey, type Subject } from '../runtime/x509.js';
import { writeDurably } from '../runtime/durable-file.js';
import type { EtcdEndpoint } from './connection.js';
import { ETCD_ROOT_USER, ROOT_SOCKET } from './settings.js';

// With auth on, etcd knows a caller without a password only by its certificate's common name. An etcd that has no
// certificates from the cluster's CAs gets a TLS socket in its working directory, and a CA of its own for it.

const SERVER_NAME = '127.0.0.1';
/** The files' permissions guard the key, so no clock may lock the daemon out. */
const ALWAYS = { notBeforeMs: 0, notAfterMs: Infinity };

/** Makes the socket's TLS files in etcd's working directory, unless they are there. */
export async function prepareRootSocket(directory: string): Promise<void> {
  const { caFile, certFile, keyFile } = ROOT_SOCKET.tls;
  if (existsSync(path.join(directory, certFile))) return;
  const key = newQuickKey();
  const signer = buildCertificate({ commonName: 'root socket', usages: 'ca' }, key, ALWAYS);
  const subject: Subject = { commonName: ETCD_ROOT_USER, hosts: [SERVER_NAME], usages: ['server', 'client'] };
  const certificate = buildCertificate(subject, key, ALWAYS, { signer, key });
  await writeDurably(path.join(directory, keyFile), key.export({ type: 'pkcs8', format: 'pem' }));
  await writeDurably(path.join(directory, caFile), signer.toString());
  await writeDurably(path.join(directory, certFile), certificate.toString());
}

/** A socket's path may have 107 bytes. This one is short wherever the directory is. */
export function rootSocketPath(pid: number | undefined): string {
  return `/proc/${pid}/cwd/${ROOT_SOCKET.name}`;
}

export function rootSocketEndpoint(directory: string, pid: number | undefined): EtcdEndpoint {
  const read = (file: string): Buffer => readFileSync(path.join(directory, file));
  const { caFile, certFile, keyFile } = ROOT_SOCKET.tls;
  return {
    url: `unixs://${rootSocketPath(pid)}`,
    tls: { ca: read(caFile), cert: read(certFile), key: read(keyFile), serverName: SERVER_NAME },
  };
}
