import { refused } from '../../../runtime/errors.js';
import { requireSameKey, requireWritingKey } from '../../backup-keys.js';
import { conditionsOf, hasBinary, installAdvice } from '../../condition.js';
import { reportOf, reportsOf, type Observation } from '../../observation.js';
import { listOf, namesOf } from '../../phrases.js';
import type { Proposal } from '../../verdict.js';
import type { Beginning } from './beginning.js';
import { destroyAdvice, rivalQuorum } from './old-voters.js';
import { chooseMembers } from './source.js';
import type { RestoreOperation } from './state.js';

/** The plan that an operator reads before any kind of restore. */
export function proposalOf(
  cluster: Observation,
  { operation, action, spec, lost }: Beginning,
  summary: string,
  { first, warnings }: { first: string; warnings: string[] },
): Proposal {
  const { etcdVersion, oldVoters } = operation;
  const lacking = reportsOf(cluster).filter(
    (report) => oldVoters.some(({ name }) => name === report.name) && !hasBinary(report, etcdVersion),
  );
  const members = chooseMembers(cluster, operation, spec.memberCount);
  if (lacking.length > 0 || members.length === 0) {
    const where = lacking.length > 0 ? listOf(lacking) : 'every host that answers';
    throw refused(`etcd ${etcdVersion} is missing on ${where}`, installAdvice(etcdVersion));
  }
  if (operation.source.kind === 'stored') requireSameKey(members, operation.source.plan);
  else requireWritingKey(cluster.record, members);
  const rivals = rivalQuorum(cluster, operation, lost);
  const absent = oldVoters
    .map(({ name }) => name)
    .filter((name) => !reportOf(cluster, name) && !lost.includes(name));
  return {
    summary,
    subject: [summary, etcdVersion, namesOf(members), lost],
    steps: [
      ...(rivals.length > 0 ? [`wait for ${listOf(rivals)}`] : []),
      first,
      `stage it on ${listOf(members)}, start etcd on a copy of it, and compare their hashes; until here it can be cancelled`,
      'stop the old cluster and set its data aside',
      `start etcd ${etcdVersion} on the staged data, 10^9 revisions above the old`,
      ...(members.length < spec.memberCount ? ['add the other members as their daemons answer'] : []),
    ],
    warnings: [
      ...originOf(cluster, operation),
      ...warnings,
      ...(rivals.length > 0
        ? [
            `it cannot finish while ${listOf(rivals)} could serve the old data; if they are gone for good, add --lost ${rivals.join(',')}`,
          ]
        : absent.length > 0
          ? [`it goes on without ${listOf(absent)}; ${conditionsOf(cluster.daemons, absent)}`]
          : []),
      ...destroyAdvice(lost),
    ],
    action,
    operationId: operation.id,
  };
}

/** A store that two clusters have used holds the backups of both. */
function originOf({ record }: Observation, { source }: RestoreOperation): string[] {
  const theirs = source.kind === 'stored' ? source.plan.lineage?.clusterUid : undefined;
  if (!record || !theirs || theirs === record.clusterUid) return [];
  return [`this is the data of another cluster (id ${theirs}); this cluster's id is ${record.clusterUid}`];
}
