import { createPrivateKey } from 'node:crypto';
import type { TestCluster } from '../../../e2e/harness/cluster.js';
import { loadAuthority } from '../../../src/pki/authority.js';
import { issue } from '../../../src/pki/issue.js';

/** A certificate with only the names that kOps' daemon gives it. All share one key, since making keys is slow. */
export async function certify(cluster: TestCluster, caName, commonName: string, hosts: string[]) {
  const nowMs = Date.now();
  const { key } = cluster.etcdCredentials;
  const authority = await loadAuthority(cluster.pkiDir, caName, nowMs);
  const subject = { commonName, hosts, usages: ['server', 'client'] };
  const { pem } = issue(authority, subject, createPrivateKey(key), { nowMs, validityMs: 86_400_000 });
  return { ca: authority.bundle, cert: pem, key };
}
