import { newQuickKey } from '../runtime/x509.js';
import { issueClientCertificate } from './client-certificate.js';
import { type Credentials } from './pem.js';

/** Long enough for a command that follows an import or watches status to reconnect days later. */
const VALIDITY_MS = 30 * 86_400_000;

/** An admin's certificate for one run of the ctl, kept in memory. */
export function operatorCredentials(pkiDir: string): Promise<Credentials> {
  const holder = { role: 'admin', commonName: 'etcd-manager-ctl' } as const;
  return issueClientCertificate({ pkiDir, ...holder, validityMs: VALIDITY_MS, key: newQuickKey() });
}
