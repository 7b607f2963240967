import type { KeyObject, X509Certificate } from 'node:crypto';
import path from 'node:path';
import { timeOf } from '../cluster/phrases.js';
import { hinting, refused } from '../runtime/errors.js';
import { canSign, kindOfKey } from '../runtime/x509.js';
import { readCertificates, readKey } from './pem.js';
import { allows } from './usages.js';
import { validityOf, validityProblem } from './validity.js';

/** kOps' file names, less `.crt` and `.key`. */
export const MANAGER_CA = 'etcd-manager-ca';
export const PEERS_CA = 'etcd-peers-ca';
export const CLIENTS_CA = 'etcd-clients-ca';
export const AUTHORITY_NAMES = [MANAGER_CA, PEERS_CA, CLIENTS_CA] as const;
export type AuthorityName = (typeof AUTHORITY_NAMES)[number];

const IF_MISSING =
  "check --pki-dir and copy the cluster's CAs there; for a new cluster, make them once with etcd-manager-ctl certs init";

export interface Authority {
  certFile: string;
  /** All that are trusted: the file's, less the CAs above the signer. */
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
export function loadAuthority(pkiDir: string, name: AuthorityName, nowMs: number): Promise<Authority> {
  return readAuthority(authorityFiles(pkiDir, name), nowMs);
}

export async function readAuthority(
  { certFile, keyFile }: { certFile: string; keyFile: string },
  nowMs: number,
): Promise<Authority> {
  const entries = await readCertificates(certFile).catch(hinting('not-found', IF_MISSING));
  const key = await readKey(keyFile).catch(hinting('not-found', IF_MISSING));
  // A CA that was extended stands in the bundle twice with one key.
  const matching = entries
    .filter((certificate) => certificate.checkPrivateKey(key))
    .sort((a, b) => validityOf(b).notAfterMs - validityOf(a).notAfterMs);
  const signer = matching.find((entry) => !validityProblem(validityOf(entry), nowMs)) ?? matching[0];
  if (!signer) {
    const dates = entries.map((entry) => timeOf(validityOf(entry).notAfterMs)).join(', ');
    throw refused(
      `${keyFile} matches no certificate in ${certFile} (ending ${dates})`,
      'copy both files again from the same source',
    );
  }
  const fault = signerFault(signer);
  if (fault) throw refused(`${certFile} ${fault.problem}`, fault.hint);
  const ancestors = ancestorsOf(matching, entries);
  const certificates = entries.filter((entry) => !ancestors.has(entry));
  const bundle = Buffer.from(certificates.map((entry) => entry.toString()).join(''));
  const authority = { certFile, certificates, bundle, signer, key };
  checkCanSign(authority, nowMs);
  return authority;
}

/** Files often hold the whole chain. Trusting a root would make an admin of whoever has any certificate under it. */
function ancestorsOf(signers: X509Certificate[], entries: X509Certificate[]): Set<X509Certificate> {
  const chain = new Set(signers);
  for (const child of chain) for (const entry of entries) if (child.verify(entry.publicKey)) chain.add(entry);
  for (const signer of signers) chain.delete(signer);
  return chain;
}

/** What makes a certificate unfit to be one of the three CAs, its dates aside. */
export function signerFault(signer: X509Certificate): { problem: string; hint: string } | undefined {
  if (!signer.ca)
    return { problem: 'is not a CA certificate', hint: 'use one that has CA:TRUE and may sign certificates' };
  if (!canSign(signer.publicKey)) {
    return {
      problem: `has a key of the kind ${kindOfKey(signer.publicKey)}, which etcd does not accept`,
      hint: 'use a CA whose key is RSA, ECDSA (P-256, P-384 or P-521) or Ed25519',
    };
  }
  const barred = (['server', 'client'] as const).find((usage) => !allows(signer, usage));
  return (
    barred && {
      problem: `may not sign ${barred} certificates`,
      hint: 'use a CA whose extended key usage has both serverAuth and clientAuth, or is absent',
    }
  );
}

export function checkCanSign({ certFile, signer }: Authority, nowMs: number): void {
  const problem = validityProblem(validityOf(signer), nowMs);
  if (!problem) return;
  throw refused(
    `the CA ${certFile} ${problem}`,
    `this host's clock reads ${timeOf(nowMs)}; if that is right, replace the CA on every host`,
  );
}
