import { ManagerError } from '../../runtime/errors.js';
import { proposeAbort } from './import/request.js';
import type { Observation } from '../observation.js';
import { summarise } from '../operation.js';
import { importIn } from '../record.js';
import { proposeCancelRestore } from './restore/request.js';
import { runningChange } from '../rolling/progress.js';
import { cancelReplacement } from './replace/replace.js';
import { cancelResize } from './resize/resize.js';
import { cancelUpgrade } from './upgrade/request.js';
import { clusterOf } from '../roster.js';
import { cancelUpkeep } from '../upkeep/progress.js';
import type { Proposal } from '../verdict.js';

const NOTHING: Proposal = { summary: 'no operation is running', steps: [], warnings: [] };

/** A yes to cancelling one operation must not cancel its successor, however alike they are. */
export function proposeCancel(observation: Observation): Proposal {
  const proposal = cancelCurrent(observation);
  return { ...proposal, subject: [proposal.summary, proposal.operationId] };
}

function cancelCurrent(observation: Observation): Proposal {
  const { record } = observation;
  if (!record) return NOTHING;
  if (importIn(record)) return proposeAbort(observation);
  const { operation } = record;
  if (operation?.kind === 'restore') return proposeCancelRestore(observation, operation);
  const cluster = clusterOf(observation, record);
  const change = runningChange(record);
  if (change?.kind === 'replace') return cancelReplacement(cluster, change);
  if (change?.kind === 'resize') return cancelResize(cluster, change);
  if (change?.kind === 'upgrade') return cancelUpgrade(cluster, change);
  if (!operation) return cancelUpkeep(cluster) ?? NOTHING;
  throw new ManagerError('refused', `${summarise(operation).description} cannot be cancelled`, {
    hint: '`etcd-manager-ctl pause` holds it',
  });
}
