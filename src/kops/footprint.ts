import { X509Certificate } from 'node:crypto';
import type { Membership } from '../cluster/membership.js';
import type { ClusterRecord } from '../cluster/record.js';
import type { Layout } from '../member/layout.js';
import { etcdTlsFiles } from '../pki/etcd-certificates.js';
import { readIfPresent } from '../runtime/durable-file.js';

/**
 * Whether a Go daemon was the last to run this volume's member. Both kinds issue the peer certificate
 * anew whenever they start etcd, and only ours name localhost in it. Ask before etcd is started.
 */
export async function wasLeftByGo(
  layout: Layout,
  { token }: Membership,
  copy: ClusterRecord | undefined,
): Promise<boolean> {
  try {
    const pem = await readIfPresent(etcdTlsFiles(layout.pkiDir(token)).peer.certFile);
    if (pem) return !new X509Certificate(pem).checkHost('localhost');
  } catch {
    // An unreadable certificate says as little as a missing one.
  }
  return token !== copy?.token && !copy?.retiredTokens.includes(token);
}
