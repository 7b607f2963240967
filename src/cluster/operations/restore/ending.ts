import type { Observation } from '../../observation.js';
import { listOf } from '../../phrases.js';
import { act, both, type Action, type Verdict } from '../../verdict.js';
import { announce, drop, keep, type Ending } from '../actions.js';
import { importIn } from '../import/state.js';
import { destroyAdvice } from './old-voters.js';
import { describeRestore, setAsideName, type RestoreOperation } from './state.js';
import { spentCommandEffects } from './command-ids.js';

function leave(cluster: Observation, operation: RestoreOperation, ending: Ending): Action {
  const { id, purpose: kind } = operation;
  const outcome = announce(cluster, { id, kind }, kind === 'import' ? { ...ending, isStep: true } : ending);
  return both(drop(operation), outcome, { store: spentCommandEffects(cluster) });
}

/** Before the commit nothing has changed but the electorate, which is put back. */
export function giveUp(
  cluster: Observation,
  operation: RestoreOperation,
  outcome: { result: 'cancelled' | 'failed'; message: string; hint?: string | undefined },
): Action {
  const { result, message, hint } = outcome;
  const advice = [operation.sealed ? 'the members start again on their own data' : 'no member was stopped'];
  const action = leave(cluster, operation, { result, message, advice: hint ? [...advice, hint] : advice });
  return { ...action, record: { voters: operation.oldVoters }, withoutMajority: true };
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
  const action = leave(cluster, operation, { result: 'done', message, advice });
  const importing = importIn(cluster.record);
  const raised = importing?.phase === 'raising' ? keep(importing, { raisedTo: staged?.revision }) : {};
  return act(both(action, raised, { record: { lost: [], failedJoins: [] } }), message);
}
