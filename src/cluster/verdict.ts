import { explain, ManagerError } from '../runtime/errors.js';
import type { Operation, Outcome } from './operations/entry.js';
import type { Order } from './order.js';
import type { RecordContent } from './record.js';
import type { ClusterSpec } from './spec.js';

/** A change to the store's control files. */
export type StoreEffect =
  | { kind: 'write-marker' }
  | { kind: 'write-spec'; spec: ClusterSpec }
  | { kind: 'write-pause'; paused: boolean }
  | { kind: 'delete-command'; key: string }
  | { kind: 'write-credentials'; key: string; credentials: { ca: string; cert: string; key: string } }
  | { kind: 'delete-credentials'; key: string };

/**
 * One step. The leader first writes the record, with its term and the reason, and copies it to a
 * majority; then come the store's effects, and then the orders.
 */
export interface Action {
  record?: Partial<RecordContent>;
  /** By kind: the operation's next state, or undefined where it leaves the record. */
  operations?: Record<string, Operation | undefined>;
  outcome?: Outcome;
  /** Who asked for it, for the history and for an operation that it begins. */
  by?: string | undefined;
  store?: StoreEffect[];
  orders?: { to: string; order: Order }[];
  /** Send the orders side by side rather than one after another. */
  together?: boolean;
  /** It hands the seats back to voters that may not answer, so the record need not reach most of them. */
  withoutMajority?: boolean;
  /** Bookkeeping, which history and the log leave out. */
  quiet?: boolean;
  /** Routine that nobody waits for: the status shows this in its place. */
  behind?: Verdict;
}

export type Verdict =
  | { kind: 'act'; action: Action; reason: string }
  | { kind: 'wait'; reason: string; advice: string[] }
  | { kind: 'pass' };

/** This rule has nothing to do; ask the next. */
export const pass: Verdict = { kind: 'pass' };

/** The reason is the line in the log, the status and the history. */
export function act(action: Action, reason: string): Verdict {
  return { kind: 'act', action, reason };
}

/** No later rule is asked. Each piece of advice is one thing that the operator can do. */
export function wait(reason: string, ...advice: string[]): Verdict {
  return { kind: 'wait', reason, advice };
}

/** One step that does all of these. Where they differ, the later wins. */
export function both(...actions: (Action | undefined)[]): Action {
  return actions.reduce<Action>(
    (sum, next = {}) => ({
      ...sum,
      ...next,
      ...(sum.record && { record: { ...sum.record, ...next.record } }),
      ...(sum.operations && { operations: { ...sum.operations, ...next.operations } }),
      ...(sum.store && { store: [...sum.store, ...(next.store ?? [])] }),
      ...(sum.orders && { orders: [...sum.orders, ...(next.orders ?? [])] }),
    }),
    {},
  );
}

export function tell(to: string, order: Order): Action {
  return { orders: [{ to, order }] };
}

/** The same order for each, side by side. */
export function tellAll(names: string[], order: Order): Action {
  return { orders: names.map((to) => ({ to, order })), together: true };
}

/** The answer to an operator's request: what it would do, and the step that starts it. */
export interface Proposal {
  summary: string;
  /** Safety rule 12: what identifies the plan, where its summary holds a live figure or says too little. */
  subject?: unknown;
  /** For a plan that follows the cluster's newest revision: the one that it has reached. */
  reaches?: bigint | undefined;
  steps: string[];
  warnings: string[];
  /** Absent if there is nothing to do. */
  action?: Action | undefined;
  /** It may replace a record that is not this cluster's. */
  overwritesStore?: boolean;
  /** What to follow in the status, if the work outlasts the action. */
  operationId?: string | undefined;
}

/** For a rule that starts work through the code of a request. A refusal that escaped the planner would end the daemon. */
export function waitIfRefused(what: string, start: () => Verdict): Verdict {
  try {
    return start();
  } catch (error) {
    if (!(error instanceof ManagerError)) throw error;
    return wait(`${what} cannot start: ${explain(error)}`);
  }
}
