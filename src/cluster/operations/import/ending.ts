import type { Observation } from '../../observation.js';
import { act, type Action, type StoreEffect, type Verdict } from '../../verdict.js';
import { announce, drop, type Ending } from '../actions.js';
import { shownIdOf, type Import } from './state.js';

/** Operators follow a cut-over under its own id. */
export function announceImport(cluster: Observation, state: Import, ending: Ending): Action {
  return announce(cluster, { id: shownIdOf(state), kind: 'import' }, ending);
}

export function forgetCredentials({
  legacy: { credentialsKey: key },
}: Pick<Import, 'legacy'>): StoreEffect[] {
  return key ? [{ kind: 'delete-credentials', key }] : [];
}

export function endImport(cluster: Observation, state: Import, ending: Ending): Verdict {
  const store = forgetCredentials(state);
  return act({ ...drop(state), ...announceImport(cluster, state, ending), store }, ending.message);
}
