import { ManagerError } from '../../../runtime/errors.js';
import type { ClusterRecord } from '../../record.js';
import type { Action } from '../../verdict.js';
import { drop, keep } from '../actions.js';
import { forgetCredentials } from './ending.js';
import { describeImport, importIn, isGivenUp, isPastReturn } from './state.js';

/** What becomes of the record's import when an operator restores or recovers. It refuses while an abort is the way. */
export function yieldToRestore(record: ClusterRecord | undefined): Action {
  const state = importIn(record);
  if (!record || !state) return {};
  const store = forgetCredentials(state);
  // It can no longer be aborted, so a cluster that lost its quorum now would have no way out.
  if (isPastReturn(state, record.token)) return { ...drop(state), store };
  if (isGivenUp(state)) return { ...keep(state, { phase: 'abandoned', copyToken: record.token }), store };
  throw new ManagerError('conflict', `${describeImport(state)} is under way`, {
    hint: 'run `etcd-manager-ctl import abort` first',
  });
}
