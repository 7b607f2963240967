import { ManagerError, refused } from '../../runtime/errors.js';
import { valueOf } from '../known.js';
import type { Observation } from '../observation.js';
import { clusterOf, type Cluster, type Roster } from '../roster.js';
import type { OperationProgress } from './kind.js';

/** For an operator's request, which is refused unless the leader could start on it. */
export function requireReady(observation: Observation): { cluster: Cluster; roster: Roster } {
  const cluster = observation.record && clusterOf(observation, observation.record);

  if (!cluster?.roster) throw refusal('the cluster has no quorum', '`etcd-manager-ctl status` says why');
  if (valueOf(cluster.store.paused))
    throw refusal('changes are paused', 'run `etcd-manager-ctl resume` first');
  return { cluster, roster: cluster.roster };
}

/** The refusal of a request that must wait for another operation. */
export function underWay({ description, cancellable }: OperationProgress): ManagerError {
  return refusal(
    `${description} is under way`,
    cancellable
      ? 'let it finish, or run `etcd-manager-ctl cancel`'
      : '`etcd-manager-ctl status` says what it waits for',
  );
}

export function refusal(message: string, hint: string | undefined): ManagerError {
  return refused(`nothing was changed: ${message}`, hint);
}
