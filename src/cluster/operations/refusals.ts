import { ManagerError } from '../../runtime/errors.js';
import { describeImport } from './import/state.js';
import type { Observation } from '../observation.js';
import { summarise } from '../operation.js';
import { clusterOf, type Cluster, type Roster } from '../roster.js';
import type { Change } from '../rolling/change.js';
import { summariseChange } from '../rolling/progress.js';

/** For an operator's request, which is refused unless the leader could start on it. */
export function readyForChange(observation: Observation): { cluster: Cluster; roster: Roster } {
  const cluster = observation.record && clusterOf(observation, observation.record);
  const importing = cluster?.record.import;
  if (importing)
    throw refusal(
      `the cluster is busy ${describeImport(importing)}`,
      '`etcd-manager-ctl status` says how to end that',
    );
  const operation = cluster?.record.operation;
  if (operation && operation.kind !== 'join')
    throw refusal(`the cluster is busy ${summarise(operation).description}`, 'ask again when that has ended');
  if (!cluster?.roster) throw refusal('the cluster has no quorum', '`etcd-manager-ctl status` says why');
  if (cluster.store.paused.is === 'yes')
    throw refusal('changes are paused', 'run `etcd-manager-ctl resume` first');
  return { cluster, roster: cluster.roster };
}

/** One change of each kind runs at a time. */
export function refuseSecond(running: Change | undefined): void {
  if (!running) return;
  throw refusal(
    `${summariseChange(running).description} is under way`,
    'let it finish, or run `etcd-manager-ctl cancel`',
  );
}

export function refusal(message: string, hint: string | undefined): ManagerError {
  return new ManagerError('refused', `nothing was changed: ${message}`, { hint });
}
