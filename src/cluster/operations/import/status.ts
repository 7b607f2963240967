import type { Observation } from '../../observation.js';
import type { OperationSummary } from '../../operation.js';
import { verifiedFollower } from './following.js';
import { describeImport, isPastReturn, type Import } from './state.js';

/** `following` means that the copy has caught up and matches, so that a cut-over may begin. */
export function summariseImport(cluster: Observation, state: Import): OperationSummary {
  const { phase, cutover } = state;
  const whileFollowing = cutover
    ? 'cutting-over'
    : verifiedFollower(cluster, state)
      ? 'following'
      : 'catching-up';
  return {
    phase: phase === 'following' ? whileFollowing : phase,
    description: describeImport(state),
    cancellable: !isPastReturn(state, cluster.record?.token),
  };
}
