import type { Probe } from '../cluster/report.js';
import { compareVersions, FIRST_WITH_DOWNGRADE_API } from '../cluster/etcd-versions.js';
import { minorOf } from '../cluster/spec.js';
import type { CallOptions } from '../etcd/calls.js';
import { ignoring, refused } from '../runtime/errors.js';
import type { LocalEtcd, MemberClient } from './local-etcd.js';

const ASK = { timeoutMs: 800 };
const WRITE_CALL = { timeoutMs: 5000 };
/** How etcd refuses what has been done already. */
const ENABLED = /downgrade job in progress/;
const NOT_ENABLED = /no inflight downgrade job/;

/** Once the cluster version is this member's own, only a downgrade can change it while the member runs. */
export async function clusterVersionsOf(
  etcd: LocalEtcd,
  { status }: Probe,
  { versions: last }: Probe,
): Promise<Probe['versions']> {
  const own = minorOf(status?.version ?? '');
  if (last && minorOf(last.cluster) === own && own < FIRST_WITH_DOWNGRADE_API) return last;
  const client = etcd.client();
  const versions = await client?.versions(ASK);
  if (!client || !versions || own < FIRST_WITH_DOWNGRADE_API) return versions;
  return { ...versions, downgrading: await isDowngrading(client, versions.cluster) };
}

/** Asked whether it could go back one more minor version, etcd refuses if a downgrade is enabled. */
async function isDowngrading(client: MemberClient, clusterVersion: string): Promise<boolean> {
  const asking = client.downgrade('validate', `3.${minorOf(clusterVersion) - 1}.0`, ASK);
  return (await asking.then(() => false, ignoring(ENABLED))) ?? true;
}

/** A later patch will do, since kOps links the folders of older patches to the newest. */
export async function checkBinary(etcd: LocalEtcd, version: string): Promise<void> {
  const actual = await etcd.actualVersion(version);
  if (minorOf(actual) === minorOf(version) && compareVersions(actual, version) >= 0) return;
  throw refused(`the binary in etcd-v${version}/ is etcd ${actual}`, `put etcd ${version} there`);
}

/** 3.5 carries the call out and never answers it. Its refusal of a second call is then the proof. */
export async function setDowngrade(client: MemberClient | undefined, to: string | undefined): Promise<void> {
  const isDone = ignoring(to ? ENABLED : NOT_ENABLED);
  const call = async (options: CallOptions): Promise<void> =>
    client?.downgrade(to ? 'enable' : 'cancel', to ?? '', options).catch(isDone);
  await call(ASK).catch(() => call(WRITE_CALL));
}
