import { ManagerError } from '../../runtime/errors.js';
import { describeImport } from '../import/state.js';
import type { Observation } from '../observation.js';
import type { Outcome } from '../operation-fields.js';
import { summarise, type OperationSummary } from '../operation.js';
import { countOf } from '../phrases.js';
import type { ClusterRecord, RecordContent } from '../record.js';
import { clusterOf, type Cluster, type Roster } from '../roster.js';
import { backupBefore } from '../rules/safety-backup.js';
import type { ClusterSpec } from '../spec.js';
import { act, type Action, type Verdict } from '../verdict.js';
import type { Change } from './change.js';
import { directionOf } from './versions.js';

const FIELDS = { replace: 'replacement', resize: 'resize', upgrade: 'upgrade' } as const;

/** The change that the status shows and that `cancel` means. A join is only a step of it. */
export function runningChange(record: ClusterRecord): Change | undefined {
  if (record.operation && record.operation.kind !== 'join') return undefined;
  return record.replacement ?? record.resize ?? record.upgrade;
}

export function summariseChange(change: Change): OperationSummary {
  switch (change.kind) {
    case 'replace': {
      const listed = change.removedMs === undefined;
      const description = `replacing ${change.name}`;
      return { phase: listed ? 'removing' : 'joining', description, cancellable: listed };
    }
    case 'resize':
      return {
        phase: change.to < change.from ? 'shrinking' : 'growing',
        description: `going from ${change.from} to ${countOf(change.to, 'voter')}`,
        cancellable: true,
      };
    case 'upgrade': {
      const { from, to, cancelled, failure, backup, checked } = change;
      const description = cancelled
        ? `going back to etcd ${to}`
        : `the ${directionOf(from, to)} from etcd ${from} to ${to}`;
      const phase = failure
        ? 'stopping'
        : backup
          ? 'rolling'
          : checked.length > 0
            ? 'backing-up'
            : 'checking';
      return { phase, description, cancellable: !cancelled && !failure };
    }
  }
}

export function keeping(change: Change): Partial<RecordContent> {
  return { [FIELDS[change.kind]]: change };
}

/** Takes the change out of the record, and leaves its outcome for whoever follows it. */
export function ending(
  { nowMs }: Observation,
  { id, kind }: Change,
  { result, message, advice = [] }: Pick<Outcome, 'result' | 'message'> & { advice?: string[] },
): Partial<RecordContent> {
  return { [FIELDS[kind]]: undefined, lastOutcome: { id, kind, result, message, advice, finishedMs: nowMs } };
}

export function end(...[cluster, change, outcome]: Parameters<typeof ending>): Verdict {
  return act({ record: ending(cluster, change, outcome) }, outcome.message);
}

/** The record is written first. If the store's spec then stays as it was, the change ends by itself. */
export function settingSpec(spec: ClusterSpec, record: Partial<RecordContent>): Action {
  return { record: { ...record, spec }, store: [{ kind: 'write-spec', spec }] };
}

/** The next step towards the change's backup; undefined once the record names it. */
export function backUpFirst(cluster: Cluster, change: Change, step: string): Verdict | undefined {
  if (change.backup) return undefined;
  const { name, verdict } = backupBefore(cluster, { id: change.id, step });
  if (!name) return verdict;
  return act({ record: keeping({ ...change, backup: name }) }, `the backup before the ${step} is ${name}`);
}

/** For an operator's request, which is refused unless the leader could start on it. */
export function readyForChange(observation: Observation): { cluster: Cluster; roster: Roster } {
  const cluster = observation.record && clusterOf(observation, observation.record);
  const importing = cluster?.record.import;
  if (importing)
    throw refusal(
      `the cluster is busy ${describeImport(importing)}`,
      '`etcd-manager-ctl status` says how to end that',
    );
  const operation = cluster?.record.operation;
  if (operation && operation.kind !== 'join')
    throw refusal(`the cluster is busy ${summarise(operation).description}`, 'ask again when that has ended');
  if (!cluster?.roster) throw refusal('the cluster has no quorum', '`etcd-manager-ctl status` says why');
  if (cluster.store.paused.is === 'yes')
    throw refusal('changes are paused', 'run `etcd-manager-ctl resume` first');
  return { cluster, roster: cluster.roster };
}

/** One change of each kind runs at a time. */
export function refuseSecond(running: Change | undefined): void {
  if (!running) return;
  throw refusal(
    `${summariseChange(running).description} is under way`,
    'let it finish, or run `etcd-manager-ctl cancel`',
  );
}

export function refusal(message: string, hint: string | undefined): ManagerError {
  return new ManagerError('refused', `nothing was changed: ${message}`, { hint });
}
