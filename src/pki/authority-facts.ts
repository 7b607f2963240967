import type { X509Certificate } from 'node:crypto';
import type { AuthorityFacts } from '../cluster/upkeep-facts.js';
import type { Authority, AuthorityName } from './authority.js';
import type { Watched } from './expiry.js';
import { type NextAuthority, rotationOf } from './successor.js';

/** A CA, with the successor that lay beside it when it was read. */
export interface HeldAuthority {
  name: AuthorityName;
  authority: Authority;
  next: NextAuthority | undefined;
}

export function authorityFacts({ name, authority, next }: HeldAuthority, watched: Watched[]): AuthorityFacts {
  const isOld = (leaf: X509Certificate): boolean =>
    next !== undefined &&
    !leaf.checkIssued(next.certificate) &&
    authority.certificates.some((ca) => leaf.checkIssued(ca));
  return {
    name,
    trusted: authority.certificates.map((entry) => entry.fingerprint256),
    signer: authority.signer.fingerprint256,
    next: next && { fingerprint: next.certificate.fingerprint256, rotationId: rotationOf(next) },
    oldClients: watched.filter((each) => 'leaf' in each && isOld(each.leaf)).map(({ path }) => path),
  };
}
