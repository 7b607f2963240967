import type { Job, Probe } from '../cluster/report.js';
import { compareVersions, FIRST_WITH_DOWNGRADE_API } from '../cluster/rolling/versions.js';
import { minorOf } from '../cluster/spec.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import type { LocalEtcd } from './local-etcd.js';

const ASK = { timeoutMs: 800 };
const CHANGE = { timeoutMs: 5000 };
/** How etcd refuses what has been done already. */
const REPEATED = /downgrade job in progress|no inflight downgrade job/;

/** Once the cluster version is this member's own, only a downgrade can change it while the member runs. */
export async function clusterVersionsOf(
  etcd: LocalEtcd,
  { status }: Probe,
  { versions: last }: Probe,
): Promise<Probe['versions']> {
  const own = minorOf(status?.version ?? '');
  if (last && minorOf(last.cluster) === own && own < FIRST_WITH_DOWNGRADE_API) return last;
  return etcd
    .client()
    ?.versions(ASK)
    .catch(() => undefined);
}

/** A later patch will do, since kOps links the folders of older patches to the newest. */
export async function checkBinary(etcd: LocalEtcd, version: string): Promise<Job['result']> {
  const actual = await etcd.actualVersion(version);
  if (minorOf(actual) === minorOf(version) && compareVersions(actual, version) >= 0) return { actual };
  throw new ManagerError('refused', `the binary in etcd-v${version}/ is etcd ${actual}`, {
    hint: `put etcd ${version} there`,
  });
}

export async function setDowngrade(etcd: LocalEtcd, to: string | undefined): Promise<void> {
  try {
    await etcd.client()?.downgrade(to ? 'enable' : 'cancel', to ?? '', CHANGE);
  } catch (error) {
    if (!REPEATED.test(messageOf(error))) throw error;
  }
}
