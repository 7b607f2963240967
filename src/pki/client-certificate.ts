import type { KeyObject } from 'node:crypto';
import { invalid } from '../runtime/errors.js';
import { type Subject } from '../runtime/x509.js';
import { CLIENTS_CA, MANAGER_CA } from './authority.js';
import { issue } from './issue.js';
import { type Credentials, keyPem, newRsaKey } from './pem.js';
import { ADMIN_ORGANIZATION, roleOf, VIEWER_ORGANIZATION } from './roles.js';
import { loadLastingAuthority } from './successor.js';

const ROLES = {
  admin: { ca: MANAGER_CA, organization: ADMIN_ORGANIZATION },
  viewer: { ca: MANAGER_CA, organization: VIEWER_ORGANIZATION },
  'etcd-client': { ca: CLIENTS_CA, organization: undefined },
} as const;

export type ClientRole = keyof typeof ROLES;

/** A new key and its certificate: for the daemons' API as `admin` or `viewer`, or for etcd itself. */
export async function issueClientCertificate(request: {
  pkiDir: string;
  role: ClientRole;
  commonName: string;
  validityMs: number;
  key?: KeyObject;
}): Promise<Credentials & { notAfterMs: number }> {
  const { ca, organization } = ROLES[request.role];
  const commonName = request.commonName.trim();
  // 64 is the limit of RFC 5280.
  if (!/^\P{Cc}{1,64}$/u.test(commonName)) {
    throw invalid(
      `${JSON.stringify(commonName)} cannot be a certificate's name`,
      'use 1 to 64 characters, with no control characters',
    );
  }
  if (roleOf({ commonName, organizations: [] }).role === 'daemon') {
    throw invalid(
      `the name ${JSON.stringify(commonName)} is reserved for a daemon`,
      'name the person or program that will hold the certificate',
    );
  }
  const lifetime = { nowMs: Date.now(), validityMs: request.validityMs };
  const authority = await loadLastingAuthority(request.pkiDir, ca, lifetime.nowMs);
  const key = request.key ?? (await newRsaKey());
  const subject: Subject = { commonName, organization, usages: ['client'] };
  const { pem, notAfterMs } = issue(authority, subject, key, lifetime);
  return { ca: authority.bundle, cert: pem, key: keyPem(key), notAfterMs };
}
