import type { X509Certificate } from 'node:crypto';
import type { CertificateExpiry } from '../cluster/certificate-expiry.js';
import { messageOf } from '../runtime/errors.js';
import type { Authority } from './authority.js';
import type { Issued } from './issue.js';
import { readCertificates } from './pem.js';
import { CA_WARNING_MS, CLIENT_WARNING_MS, type Validity, validityOf, validityProblem } from './validity.js';

export type Watched = { path: string } & (
  { leaf: X509Certificate; validity: Validity } | { failure: string }
);

export async function readWatched(path: string): Promise<Watched> {
  try {
    const [leaf] = await readCertificates(path);
    return { path, leaf, validity: validityOf(leaf) };
  } catch (error) {
    return { path, failure: messageOf(error) };
  }
}

/** Half way through its life, or at once if the clock has been set back to before it began. */
export function renewalDueMs({ issuedMs, notBeforeMs, notAfterMs }: Issued, nowMs: number): number {
  return nowMs < notBeforeMs ? nowMs : (issuedMs + notAfterMs) / 2;
}

export function authorityExpiry(
  { certFile, signer, certificates }: Authority,
  nowMs: number,
): CertificateExpiry {
  const validity = validityOf(signer);
  const problem = validityProblem(validity, nowMs, CA_WARNING_MS);
  // Clients may still hold certificates from another CA of the bundle. Once that has ended, it is too late to warn.
  const other = certificates
    .filter((entry) => !entry.publicKey.equals(signer.publicKey))
    .map(validityOf)
    .filter(({ notBeforeMs, notAfterMs }) => notBeforeMs <= nowMs && nowMs < notAfterMs)
    .map((entry) => validityProblem(entry, nowMs, CA_WARNING_MS))
    .find(Boolean);
  const warning = problem
    ? `the CA ${certFile} ${problem}; replace it with \`etcd-manager-ctl certs rotate-ca\``
    : other && `another CA in ${certFile} ${other}; reissue what it signed`;
  return { path: certFile, kind: 'ca', notAfterMs: validity.notAfterMs, warning };
}

/** Warns only once renewal is well overdue. */
export function issuedExpiry(path: string, issued: Issued, nowMs: number): CertificateExpiry {
  const problem = validityProblem(issued, nowMs, (issued.notAfterMs - issued.issuedMs) / 4);
  const warning = problem && `${path} ${problem}; the daemon's log says why it is not renewed`;
  return { path, kind: 'issued', notAfterMs: issued.notAfterMs, warning };
}

export function watchedExpiry(watched: Watched, nowMs: number): CertificateExpiry {
  const { path } = watched;
  if ('failure' in watched) {
    const warning = `a client certificate cannot be watched: ${watched.failure}`;
    return { path, kind: 'client', notAfterMs: 0, warning };
  }
  const problem = validityProblem(watched.validity, nowMs, CLIENT_WARNING_MS);
  const warning = problem && `the client certificate ${path} ${problem}; issue a new one`;
  return { path, kind: 'client', notAfterMs: watched.validity.notAfterMs, warning };
}
