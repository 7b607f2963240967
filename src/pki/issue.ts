import type { KeyObject, X509Certificate } from 'node:crypto';
import { isIPv6 } from 'node:net';
import { invalid } from '../runtime/errors.js';
import { type Authority, checkCanSign } from './authority.js';
import { type Validity, validityOf } from './validity.js';
import { buildCertificate, type Subject } from '../runtime/x509.js';

/** A host whose clock is behind must still accept a certificate made a moment ago. */
const BACKDATE_MS = 3_600_000;

export interface Lifetime {
  nowMs: number;
  validityMs: number;
}

export interface Issued extends Validity {
  pem: Buffer;
  issuedMs: number;
}

/** Signs a certificate that ends no later than its CA. */
export function issue(authority: Authority, subject: Subject, key: KeyObject, lifetime: Lifetime): Issued {
  checkCanSign(authority, lifetime.nowMs);
  const validity = validityFor(lifetime);
  validity.notAfterMs = Math.min(validity.notAfterMs, validityOf(authority.signer).notAfterMs);
  const hosts = [...new Set(subject.hosts?.flatMap(alternativeName))];
  const certificate = buildCertificate({ ...subject, hosts }, key, validity, authority);
  return { pem: Buffer.from(certificate.toString()), issuedMs: lifetime.nowMs, ...validityOf(certificate) };
}

export function selfSign(commonName: string, key: KeyObject, lifetime: Lifetime): X509Certificate {
  return buildCertificate({ commonName, usages: 'ca' }, key, validityFor(lifetime));
}

function validityFor({ nowMs, validityMs }: Lifetime): Validity {
  if (!(validityMs >= 1000)) {
    throw invalid('a certificate must be valid for at least a second', 'give a duration such as 365d');
  }
  // Certificates count in whole seconds.
  return { notBeforeMs: nowMs - BACKDATE_MS, notAfterMs: Math.ceil((nowMs + validityMs) / 1000) * 1000 };
}

/** A member's name need not be a host name, and Go rejects a whole certificate for one name that is not ASCII. */
function alternativeName(host: string): string[] {
  const bare = host.replace(/^\[|\]$/g, '').replace(/%.*/, '');
  // The URL parser rewrites forms that node-forge cannot read, such as ::ffff:10.0.0.1.
  if (isIPv6(bare)) return [new URL(`https://[${bare}]`).hostname.slice(1, -1)];
  return /^[\w-]+(\.[\w-]+)*\.?$/.test(host) ? [host.replace(/\.$/, '')] : [];
}
