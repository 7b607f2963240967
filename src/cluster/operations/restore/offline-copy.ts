import type { Observation } from '../../observation.js';
import type { Proposal } from '../../verdict.js';
import { beginRestore } from './beginning.js';
import { proposalOf } from './proposal.js';

/** Moves the cluster to another etcd version with clients shut out, and loses nothing. */
export function beginOfflineCopy(
  cluster: Observation,
  { etcdVersion, id = cluster.freshToken }: { etcdVersion: string; id?: string },
): Proposal {
  const label = "the members' data";
  const wish = { purpose: 'downgrade', source: { kind: 'members' }, label, etcdVersion, id } as const;
  return proposalOf(
    cluster,
    beginRestore(cluster, { ...wish, lost: [] }),
    `copy ${label} to etcd ${etcdVersion}`,
    {
      first: 'stop etcd on every member, and make a snapshot of the freshest',
      warnings: ['clients are shut out until the copy has started, and their watches must list again'],
    },
  );
}
