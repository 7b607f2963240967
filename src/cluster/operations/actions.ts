import type { Observation } from '../observation.js';
import type { ClusterSpec } from '../spec.js';
import { act, both, type Action, type Verdict } from '../verdict.js';
import type { Operation, Outcome } from './entry.js';

/** What a rule says as it ends an operation. */
export type Ending = Pick<Outcome, 'result' | 'message' | 'isStep' | 'details'> & { advice?: string[] };

/** What every operation begins with. */
export function newEntry<const Kind>(
  cluster: Observation,
  kind: Kind,
): { kind: Kind; id: string; startedMs: number } {
  return { kind, id: cluster.freshToken, startedMs: cluster.nowMs };
}

/** Puts the operation in the record, in place of any of its kind. */
export function keep<State extends Operation>(state: State, change?: Partial<State>): Action {
  return { operations: { [state.kind]: { ...state, ...change } } };
}

/** Takes operations out of the record, and leaves no outcome. */
export function drop(...operations: (Operation | undefined)[]): Action {
  const kinds = operations.flatMap((operation) => operation?.kind ?? []);
  return { operations: Object.fromEntries(kinds.map((kind) => [kind, undefined])) };
}

/** Leaves an outcome for whoever follows this id. */
export function announce(
  { nowMs }: Observation,
  { id, kind }: Pick<Outcome, 'id' | 'kind'>,
  ending: Ending,
): Action {
  return { outcome: { id, kind, advice: [], ...ending, finishedMs: nowMs } };
}

export function conclude(cluster: Observation, operation: Operation, ending: Ending): Action {
  return both(drop(operation), announce(cluster, operation, ending));
}

export function end(cluster: Observation, operation: Operation, ending: Ending): Verdict {
  return act(conclude(cluster, operation, ending), ending.message);
}

/** The record is written first. If the store's spec then stays as it was, the operation ends by itself. */
export function setSpec(spec: ClusterSpec): Action {
  return { record: { spec }, store: [{ kind: 'write-spec', spec }] };
}
