import type { KeyObject } from 'node:crypto';
import path from 'node:path';
import { ETCD_ROOT_USER } from '../etcd/settings.js';
import { writeDurably } from '../runtime/durable-file.js';
import type { Authority } from './authority.js';
import { issue, type Issued, type Lifetime } from './issue.js';
import { type Credentials, keyPem } from './pem.js';
import { ANY_DAEMON_NAME, clientNameOf, serverNameOf, VIEWER_ORGANIZATION } from './roles.js';
import type { Subject } from '../runtime/x509.js';

export const LOOPBACK = ['localhost', '127.0.0.1', '::1'];

/** The name is undefined while the daemon waits for its volume. */
export interface Identity {
  name: string | undefined;
  address: string;
  /** Where this host's connections come from. It differs when `address` is on a second interface. */
  sourceAddress?: string | undefined;
}

export interface GrpcCredentials {
  ca: Buffer;
  serverCert: Buffer;
  clientCert: Buffer;
  key: Buffer;
}

/** What the daemon itself presents. It serves these from memory. */
export interface OwnCertificates {
  grpc?: GrpcCredentials;
  etcdClient?: Credentials;
  /** By path, or by description for those with no file. */
  issued: Map<string, Issued>;
}

export function ownFile(pkiDir: string, commonName: string, extension: 'crt' | 'key'): string {
  return path.join(pkiDir, `${commonName.replaceAll('/', '_')}.${extension}`);
}

export function serverSubject({ name, address }: Identity): Subject {
  const commonName = name === undefined ? ANY_DAEMON_NAME : serverNameOf(name);
  return { commonName, hosts: [commonName, ANY_DAEMON_NAME, address, ...LOOPBACK], usages: ['server'] };
}

export function issueOwn(
  pkiDir: string,
  { manager, clients }: { manager: Authority | undefined; clients: Authority | undefined },
  { name, address }: Identity,
  key: KeyObject,
  lifetime: Lifetime,
): OwnCertificates {
  const own: OwnCertificates = { issued: new Map() };
  const sign = (authority: Authority, subject: Subject, hasFile: boolean): Buffer => {
    const issued = issue(authority, subject, key, lifetime);
    const { commonName } = subject;
    own.issued.set(hasFile ? ownFile(pkiDir, commonName, 'crt') : `${commonName} (in memory)`, issued);
    return issued.pem;
  };
  const named = name !== undefined;
  if (manager) {
    // With no name a daemon is nobody's peer yet, and may only look.
    const client = named
      ? { commonName: clientNameOf(name) }
      : { commonName: 'etcd-manager-unnamed', organization: VIEWER_ORGANIZATION };
    own.grpc = {
      ca: manager.bundle,
      serverCert: sign(manager, serverSubject({ name, address }), named),
      clientCert: sign(manager, { ...client, usages: ['client'] }, named),
      key: keyPem(key),
    };
  }
  if (clients) {
    // With etcd's auth on, the common name is the user.
    const cert = sign(clients, { commonName: ETCD_ROOT_USER, usages: ['client'] }, false);
    own.etcdClient = { ca: clients.bundle, cert, key: keyPem(key) };
  }
  return own;
}

/** Under kOps' names, so that the next start finds the key and operators can see what is served. */
export async function saveOwn(pkiDir: string, name: string, grpc: GrpcCredentials): Promise<void> {
  const pairs = [
    [serverNameOf(name), grpc.serverCert],
    [clientNameOf(name), grpc.clientCert],
  ] as const;
  await Promise.all(
    pairs.map(async ([commonName, cert]) => {
      await writeDurably(ownFile(pkiDir, commonName, 'key'), grpc.key);
      await writeDurably(ownFile(pkiDir, commonName, 'crt'), cert, 0o644);
    }),
  );
}
