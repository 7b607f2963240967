import type { X509Certificate } from 'node:crypto';
import type { Usage } from '../runtime/x509.js';

const USAGES: Record<string, string> = {
  '1.3.6.1.5.5.7.3.1': 'server',
  '1.3.6.1.5.5.7.3.2': 'client',
  '2.5.29.37.0': 'any',
};

/** Node's `keyUsage` is the extended usage, and is undefined where a certificate has none. */
export function usagesOf(certificate: { keyUsage: string[] | undefined }): string[] {
  return certificate.keyUsage?.map((id) => USAGES[id] ?? id) ?? [];
}

/** Go holds all that a CA signs to the CA's own usages too. */
export function allows(certificate: X509Certificate, usage: Usage): boolean {
  const usages = usagesOf(certificate);
  return usages.length === 0 || usages.includes(usage) || usages.includes('any');
}
