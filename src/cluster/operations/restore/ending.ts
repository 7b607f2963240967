import type { Observation } from '../../observation.js';
import { outcomeOf, type Ending } from '../../operation-fields.js';
import { listOf } from '../../phrases.js';
import { act, type Action, type Verdict } from '../../verdict.js';
import { destroyAdvice } from './old-voters.js';
import { describeRestore, setAsideName, type RestoreOperation } from './state.js';
import { spentCommandEffects } from './command-ids.js';

function end(cluster: Observation, { id, purpose }: RestoreOperation, outcome: Ending): Action {
  const lastOutcome = outcomeOf(cluster, { id, kind: purpose }, outcome);
  return { record: { operation: undefined, lastOutcome }, store: spentCommandEffects(cluster) };
}

/** Before the commit nothing has changed but the electorate, which is put back. */
export function giveUp(
  cluster: Observation,
  operation: RestoreOperation,
  outcome: { result: 'cancelled' | 'failed'; message: string; hint?: string | undefined },
): Action {
  const { result, message, hint } = outcome;
  const advice = [operation.sealed ? 'the members start again on their own data' : 'no member was stopped'];
  const action = end(cluster, operation, { result, message, advice: hint ? [...advice, hint] : advice });
  return { ...action, record: { ...action.record, voters: operation.oldVoters }, withoutMajority: true };
}

export function fail(
  cluster: Observation,
  operation: RestoreOperation,
  cause: string,
  hint?: string,
): Verdict {
  const message = `${describeRestore(operation)} failed while ${operation.phase}: ${cause}`;
  return act(giveUp(cluster, operation, { result: 'failed', message, hint }), message);
}

export function finish(cluster: Observation, operation: RestoreOperation): Verdict {
  const { purpose, label, origin, prepared, staged, members, oldToken, survivors, safetyBackup } = operation;
  const held =
    operation.source.kind === 'stored'
      ? label
      : `${label} (from ${origin}, up to revision ${prepared?.revision})`;
  const message = `the cluster holds ${held}; ${listOf(members)} started at revision ${staged?.revision}`;
  const undo = survivors.length > 0 ? setAsideName(oldToken) : safetyBackup;
  const advice = [
    ...(purpose === 'downgrade'
      ? []
      : [
          'restart every kube-apiserver, then the controllers, the scheduler and the kubelets: they cache what was there',
        ]),
    ...(undo && purpose === 'restore' ? [`to undo it, run \`etcd-manager-ctl restore ${undo}\``] : []),
    ...destroyAdvice(cluster.record?.lost ?? []),
  ];
  const action = end(cluster, operation, { result: 'done', message, advice });
  const importing = cluster.record?.import;
  const raised = importing?.phase === 'raising' && { import: { ...importing, raisedTo: staged?.revision } };
  return act({ ...action, record: { ...action.record, ...raised, lost: [], failedJoins: [] } }, message);
}
