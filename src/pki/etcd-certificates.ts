import { mkdir } from 'node:fs/promises';
import path from 'node:path';
import type { TlsFiles } from '../etcd/launch.js';
import { readIfPresent, writeDurably } from '../runtime/durable-file.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import type { Subject } from '../runtime/x509.js';
import type { Authority } from './authority.js';
import { issue, type Issued, type Lifetime } from './issue.js';
import type { LeafKeys } from './leaf-keys.js';
import { type Identity, LOOPBACK } from './own-certificates.js';
import { keyPem, readCertificates, readKey } from './pem.js';
import { validityOf } from './validity.js';

export interface EtcdCertificateRequest {
  /** `<base>/pki/<token>` */
  dir: string;
  peerUrls: string[];
  clientUrls: string[];
  /** The environment of the etcd that runs, if one does. */
  runningEnv?: () => Record<string, string> | undefined;
}

/** kOps' layout. */
export function etcdTlsFiles(dir: string): { peer: TlsFiles; client: TlsFiles } {
  const files = (folder: string, name: string): TlsFiles => ({
    caFile: path.join(dir, folder, 'ca.crt'),
    certFile: path.join(dir, folder, `${name}.crt`),
    keyFile: path.join(dir, folder, `${name}.key`),
  });
  return { peer: files('peers', 'me'), client: files('clients', 'server') };
}

/**
 * Peers check a caller's source address against its certificate, and etcd's gateway calls its own client port with
 * the serving certificate: hence the address, and both usages.
 */
export function etcdSubjects(
  { peerUrls, clientUrls }: Omit<EtcdCertificateRequest, 'dir'>,
  { name: commonName = 'etcd', address, sourceAddress = address }: Identity,
): Record<'peer' | 'client', Subject> {
  const subjectFor = (urls: string[]): Subject => ({
    commonName,
    hosts: [commonName, ...urls.map((url) => new URL(url).hostname), address, sourceAddress, ...LOOPBACK],
    usages: ['server', 'client'],
  });
  return { peer: subjectFor(peerUrls), client: subjectFor([...clientUrls, ...peerUrls]) };
}

/**
 * Writes a member's peer and serving certificates, and returns them by path. etcd reads both files at
 * every handshake; since the key stays, the rename of the certificate is the whole switch.
 */
export async function writeEtcdCertificates(
  request: EtcdCertificateRequest,
  context: { peers: Authority; clients: Authority; identity: Identity; keys: LeafKeys; lifetime: Lifetime },
): Promise<Map<string, Issued>> {
  const write = async (
    files: TlsFiles,
    authority: Authority,
    subject: Subject,
  ): Promise<[string, Issued]> => {
    const { key, onDisk } = await context.keys.forEtcd(files.keyFile);
    const issued = issue(authority, subject, key, context.lifetime);
    try {
      await mkdir(path.dirname(files.certFile), { recursive: true, mode: 0o700 });
      if (!onDisk) await writeDurably(files.keyFile, keyPem(key));
      const trusted = await readIfPresent(files.caFile);
      if (!trusted?.equals(authority.bundle)) await writeDurably(files.caFile, authority.bundle, 0o644);
      await writeDurably(files.certFile, issued.pem, 0o644);
    } catch (cause) {
      throw new ManagerError('failed', `cannot write ${files.certFile}: ${messageOf(cause)}`, {
        cause,
        hint: 'check that the volume is writable and has free space',
      });
    }
    return [files.certFile, issued];
  };
  const { peer, client } = etcdTlsFiles(request.dir);
  const subjects = etcdSubjects(request, context.identity);
  return new Map([
    await write(peer, context.peers, subjects.peer),
    await write(client, context.clients, subjects.client),
  ]);
}

/** The certificates that the volume holds, if etcd could go on with them: valid now, and of these very CAs. */
export async function keptEtcdCertificates(
  dir: string,
  { peers, clients }: { peers: Authority; clients: Authority },
  nowMs: number,
): Promise<Map<string, Issued> | undefined> {
  const kept = new Map<string, Issued>();
  const { peer, client } = etcdTlsFiles(dir);
  for (const [{ certFile, keyFile, caFile }, authority] of [
    [peer, peers],
    [client, clients],
  ] as const) {
    const [leaf] = await readCertificates(certFile);
    const validity = validityOf(leaf);
    const isUsable =
      validity.notBeforeMs <= nowMs &&
      nowMs < validity.notAfterMs &&
      leaf.verify(authority.signer.publicKey) &&
      leaf.checkPrivateKey(await readKey(keyFile)) &&
      (await readIfPresent(caFile))?.equals(authority.bundle);
    if (!isUsable) return undefined;
    kept.set(certFile, { ...validity, pem: Buffer.from(leaf.toString()), issuedMs: validity.notBeforeMs });
  }
  return kept;
}
