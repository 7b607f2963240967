import { generateKeyPairSync } from 'node:crypto';
import { MANAGER_CA } from './authority.js';
import { issue } from './issue.js';
import { type Credentials, keyPem } from './pem.js';
import { ADMIN_ORGANIZATION } from './roles.js';
import { loadLastingAuthority } from './successor.js';

/** Long enough for a command that follows an import or watches status to reconnect days later. */
const VALIDITY_MS = 30 * 86_400_000;

/** An admin's certificate for one run of the ctl, kept in memory. Its key is P-256, which takes no time to make. */
export async function operatorCredentials(pkiDir: string): Promise<Credentials> {
  const nowMs = Date.now();
  const authority = await loadLastingAuthority(pkiDir, MANAGER_CA, nowMs);
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const { pem } = issue(
    authority,
    { commonName: 'etcd-manager-ctl', organization: ADMIN_ORGANIZATION, usages: ['client'] },
    privateKey,
    { nowMs, validityMs: VALIDITY_MS },
  );
  return { ca: authority.bundle, cert: pem, key: keyPem(privateKey) };
}
