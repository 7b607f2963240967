import type { KeyObject, X509Certificate } from 'node:crypto';
import path from 'node:path';
import { timeOf } from '../cluster/phrases.js';
import { hasCode, ManagerError, messageOf } from '../runtime/errors.js';
import { readCertificates, readKey } from './pem.js';
import { validityOf, validityProblem } from './validity.js';

/** kOps' file names, less `.crt` and `.key`. */
export const MANAGER_CA = 'etcd-manager-ca';
export const PEERS_CA = 'etcd-peers-ca';
export const CLIENTS_CA = 'etcd-clients-ca';
export const AUTHORITY_NAMES = [MANAGER_CA, PEERS_CA, CLIENTS_CA] as const;
export type AuthorityName = (typeof AUTHORITY_NAMES)[number];

export interface Authority {
  certFile: string;
  /** All are trusted. */
  certificates: X509Certificate[];
  /** The same as clean PEM. */
  bundle: Buffer;
  /** The entry that matches the key. */
  signer: X509Certificate;
  key: KeyObject;
}

export function authorityFiles(pkiDir: string, name: AuthorityName): { certFile: string; keyFile: string } {
  return { certFile: path.join(pkiDir, `${name}.crt`), keyFile: path.join(pkiDir, `${name}.key`) };
}

/** Reads a CA, and refuses one that cannot sign now. */
export async function loadAuthority(pkiDir: string, name: AuthorityName, nowMs: number): Promise<Authority> {
  const { certFile, keyFile } = authorityFiles(pkiDir, name);
  const certificates = await readCertificates(certFile).catch(explainMissing);
  const key = await readKey(keyFile).catch(explainMissing);
  if (key.asymmetricKeyType !== 'rsa') {
    throw new ManagerError('refused', `${keyFile} is not an RSA key: its type is ${key.asymmetricKeyType}`, {
      hint: 'use an RSA CA, as kOps and etcd-manager-ctl certs init make',
    });
  }
  // A CA that was extended stands in the bundle twice with one key.
  const matching = certificates
    .filter((certificate) => certificate.checkPrivateKey(key))
    .sort((a, b) => validityOf(b).notAfterMs - validityOf(a).notAfterMs);
  const signer = matching.find((entry) => !validityProblem(validityOf(entry), nowMs)) ?? matching[0];
  if (!signer) {
    const dates = certificates.map((entry) => timeOf(validityOf(entry).notAfterMs)).join(', ');
    throw new ManagerError('refused', `${keyFile} matches no certificate in ${certFile} (ending ${dates})`, {
      hint: 'copy both files again from the same source',
    });
  }
  if (!signer.ca) {
    throw new ManagerError('refused', `${certFile} is not a CA certificate`, {
      hint: 'use one that has CA:TRUE and may sign certificates',
    });
  }
  const bundle = Buffer.from(certificates.map((entry) => entry.toString()).join(''));
  const authority = { certFile, certificates, bundle, signer, key };
  checkCanSign(authority, nowMs);
  return authority;
}

export function checkCanSign({ certFile, signer }: Authority, nowMs: number): void {
  const problem = validityProblem(validityOf(signer), nowMs);
  if (!problem) return;
  throw new ManagerError('refused', `the CA ${certFile} ${problem}`, {
    hint: `this host's clock reads ${timeOf(nowMs)}; if that is right, replace the CA on every host`,
  });
}

function explainMissing(cause: unknown): never {
  if (!hasCode(cause, 'not-found')) throw cause;
  throw new ManagerError('not-found', messageOf(cause), {
    cause,
    hint: "check --pki-dir and copy the cluster's CAs there; for a new cluster, make them once with etcd-manager-ctl certs init",
  });
}
