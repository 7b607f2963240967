import { listOf, timeOf } from '../phrases.js';
import type { ClusterRecord } from '../record.js';
import type { Cluster } from '../roster.js';
import type { OperationStatus } from '../status-shape.js';
import type { Proposal } from '../verdict.js';
import { cancelRotation } from '../operations/rotate-ca/request.js';
import { cancelDefrag } from '../operations/defrag/request.js';
import { spaceStateOf, type DefragRound, type Rotation } from './state.js';

const PHASES = {
  make: 'preparing',
  trust: 'trusting',
  reissue: 'reissuing',
  drop: 'dropping',
  abandon: 'cancelling',
};

/** What the status shows as running where nothing else does. A rotation that holds for its clients is not. */
export function upkeepOperation(record: ClusterRecord): OperationStatus | undefined {
  const { rotation } = record;
  const { round } = spaceStateOf(record);
  if (rotation && rotation.stage !== 'hold') {
    return {
      ...commonTo(rotation),
      kind: 'rotate-ca',
      phase: PHASES[rotation.stage],
      description: `replacing ${listOf(rotation.names)}`,
      cancellable: rotation.stage === 'make' || rotation.stage === 'trust',
    };
  }
  return (
    round && {
      ...commonTo(round),
      kind: 'defrag',
      phase: round.cause === 'operator' && !round.backup ? 'backing-up' : 'defragmenting',
      description:
        round.cause === 'alarm' ? 'winning room to clear the NOSPACE alarm' : 'defragmenting the members',
      cancellable: round.cause !== 'alarm',
    }
  );
}

function commonTo({
  id,
  startedMs,
}: DefragRound | Rotation): Pick<OperationStatus, 'id' | 'started' | 'doneBytes' | 'totalBytes'> {
  return { id, started: timeOf(startedMs), doneBytes: 0, totalBytes: 0 };
}

/** Cancels what `upkeepOperation` shows, or else a rotation that holds. */
export function cancelUpkeep(cluster: Cluster): Proposal | undefined {
  const { rotation } = cluster.record;
  const { round } = spaceStateOf(cluster.record);
  if (round && (!rotation || rotation.stage === 'hold')) return cancelDefrag(cluster, round);
  return rotation && cancelRotation(cluster, rotation);
}
