import type { OperationSummary } from '../operation.js';
import { listOf } from '../phrases.js';
import type { ClusterRecord } from '../record.js';
import type { Cluster } from '../roster.js';
import type { Proposal } from '../verdict.js';
import { cancelRotation } from './certificate-requests.js';
import { cancelDefrag } from './defrag-request.js';
import { spaceStateOf } from './state.js';

const PHASES = {
  make: 'preparing',
  trust: 'trusting',
  reissue: 'reissuing',
  drop: 'dropping',
  abandon: 'cancelling',
};

/** What the status shows as running where nothing else does. A rotation that holds for its clients is not. */
export function runningUpkeep(
  record: ClusterRecord,
): ({ id: string; kind: string; startedMs: number } & OperationSummary) | undefined {
  const { rotation } = record;
  const { round } = spaceStateOf(record);
  if (rotation && rotation.stage !== 'hold') {
    const { id, startedMs, stage, names } = rotation;
    const description = `replacing ${listOf(names)}`;
    const cancellable = stage === 'make' || stage === 'trust';
    return { id, kind: 'rotate-ca', startedMs, phase: PHASES[stage], description, cancellable };
  }
  return (
    round && {
      id: round.id,
      kind: 'defrag',
      startedMs: round.startedMs,
      phase: round.cause === 'operator' && !round.backup ? 'backing-up' : 'defragmenting',
      description: round.cause === 'alarm' ? 'winning room to clear the NOSPACE alarm' : 'defragmenting the members',
      cancellable: round.cause !== 'alarm',
    }
  );
}

/** Cancels what `runningUpkeep` shows, or else a rotation that holds. */
export function cancelUpkeep(cluster: Cluster): Proposal | undefined {
  const { rotation } = cluster.record;
  const { round } = spaceStateOf(cluster.record);
  if (round && (!rotation || rotation.stage === 'hold')) return cancelDefrag(cluster, round);
  return rotation && cancelRotation(cluster, rotation);
}
