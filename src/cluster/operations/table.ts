import { invalid, refused } from '../../runtime/errors.js';
import type { Observation } from '../observation.js';
import type { ClusterRecord } from '../record.js';
import { clusterOf, type Cluster } from '../roster.js';
import { pass, type Proposal, type Verdict } from '../verdict.js';
import { COMPARE } from './compare/steps.js';
import { DEFRAG } from './defrag/request.js';
import type { Operation } from './entry.js';
import { FORM } from './form/steps.js';
import { IMPORT } from './import/kind.js';
import { JOIN } from './join/steps.js';
import { SCOPES, type OperationKind, type OperationProgress, type Steps } from './kind.js';
import { refusal, underWay } from './refusals.js';
import { REPLACE } from './replace/steps.js';
import { RESIZE } from './resize/steps.js';
import { RESTORE_PREFIX } from './restore-prefix/kind.js';
import { RESTORE } from './restore/rules.js';
import { ROTATE_CA } from './rotate-ca/request.js';
import { UPGRADE } from './upgrade/request.js';

/** Every kind of operation. Where several could take a step, the earliest does. */
export const KINDS: OperationKind[] = [
  IMPORT,
  RESTORE,
  FORM,
  REPLACE,
  DEFRAG,
  RESIZE,
  UPGRADE,
  JOIN,
  ROTATE_CA,
  RESTORE_PREFIX,
  COMPARE,
];

const NOTHING: Proposal = { summary: 'no operation is running', steps: [], warnings: [] };

type Seen = Pick<Observation, 'record' | 'daemons'>;

function entriesOf(record: ClusterRecord | undefined): { row: OperationKind; state: Operation }[] {
  if (!record?.operations.length) return [];
  return KINDS.flatMap((row) =>
    record.operations.filter(({ kind }) => kind === row.kind).map((state) => ({ row, state })),
  );
}

/** The record's operations, with what an operator asked for before any that is only a step of it. */
export function runningIn(cluster: Seen): (OperationProgress & { row: OperationKind; state: Operation })[] {
  return entriesOf(cluster.record)
    .map(({ row, state }) => ({ ...row.progress(state, cluster), row, state }))
    .sort((a, b) => SCOPES.indexOf(a.row.scope) - SCOPES.indexOf(b.row.scope));
}

/** The planner's rule that asks each operation for its step at this place. */
export function stepsAt(stage: keyof Steps<Operation>): (cluster: Cluster) => Verdict {
  return (cluster) => {
    for (const { row, state } of entriesOf(cluster.record)) {
      const verdict = row.steps?.[stage]?.(cluster, state) ?? pass;
      if (verdict.kind !== 'pass') return verdict;
    }
    return pass;
  };
}

/** Refuses a kind while one that it excludes runs. What may follow one of the same kind is for the kind itself to say. */
export function requireRoomFor({ kind, excludes = [] }: OperationKind, cluster: Seen): void {
  const other = runningIn(cluster).find(({ row }) => row.kind !== kind && excludes.includes(row.scope));
  if (!other) return;
  if (other.row.scope !== 'cluster') throw underWay(other);
  throw refusal(
    `the cluster is busy ${other.description}`,
    '`etcd-manager-ctl status` says what that waits for',
  );
}

export function propose<State extends Operation, Request>(
  row: OperationKind<State, Request>,
  cluster: Observation,
  request: NoInfer<Request>,
): Proposal {
  requireRoomFor(row, cluster);
  if (!row.propose) throw invalid(`a ${row.kind} cannot be asked for`);
  return row.propose(cluster, request);
}

/** Cancels what the status shows, or else what only waits. A yes to one operation must not cancel its successor. */
export function proposeCancel(observation: Observation): Proposal {
  const proposal = cancelCurrent(observation);
  return { ...proposal, subject: [proposal.summary, proposal.operationId] };
}

function cancelCurrent(observation: Observation): Proposal {
  if (!observation.record) return NOTHING;
  const cluster = clusterOf(observation, observation.record);
  const running = runningIn(cluster);
  const shown = running.find(({ isHidden }) => !isHidden);
  if (shown && !shown.row.cancel) {
    throw refused(`${shown.description} cannot be cancelled`, '`etcd-manager-ctl pause` holds it');
  }
  return (
    (shown ? [shown] : running).flatMap(({ row, state }) => row.cancel?.(cluster, state) ?? [])[0] ?? NOTHING
  );
}

export function backupsInUse(record: ClusterRecord | undefined): string[] {
  return entriesOf(record).flatMap(({ row, state }) => row.backupsInUse?.(state) ?? []);
}
