import { ManagerError } from '../../runtime/errors.js';
import { proposeAbort } from '../import/request.js';
import type { Observation } from '../observation.js';
import { summarise } from '../operation.js';
import { proposeCancelRestore } from '../restore/request.js';
import { runningChange } from '../rolling/progress.js';
import { cancelReplacement } from '../rolling/replace.js';
import { cancelResize } from '../rolling/resize.js';
import { cancelUpgrade } from '../rolling/upgrade-request.js';
import { clusterOf } from '../roster.js';
import { cancelUpkeep } from '../upkeep/progress.js';
import type { Proposal } from '../verdict.js';

export function proposeCancel(observation: Observation): Proposal {
  const { record } = observation;
  if (record?.import && record.import.phase !== 'abandoned') return proposeAbort(observation);
  if (record?.operation?.kind === 'restore') return proposeCancelRestore(observation, record.operation);
  const change = record && runningChange(record);
  if (change?.kind === 'replace' && record) return cancelReplacement(clusterOf(observation, record), change);
  if (change?.kind === 'resize' && record) return cancelResize(clusterOf(observation, record), change);
  if (change?.kind === 'upgrade' && record) return cancelUpgrade(clusterOf(observation, record), change);
  const operation = record?.operation;
  const upkeep = record && !operation && cancelUpkeep(clusterOf(observation, record));
  if (upkeep) return upkeep;
  if (!operation) return { summary: 'no operation is running', steps: [], warnings: [] };
  throw new ManagerError('refused', `${summarise(operation).description} cannot be cancelled`, {
    hint: '`etcd-manager-ctl pause` holds it',
  });
}
