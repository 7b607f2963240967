import type { Observation } from '../observation.js';
import { outcomeOf, type Ending } from '../operation-fields.js';
import type { OperationSummary } from '../operation.js';
import { countOf } from '../phrases.js';
import type { ClusterRecord, RecordContent } from '../record.js';
import type { Cluster } from '../roster.js';
import { backUpAndNote } from '../operations/safety-backup.js';
import type { ClusterSpec } from '../spec.js';
import { act, type Action, type Verdict } from '../verdict.js';
import type { Change } from './change.js';
import { directionOf } from '../etcd-versions.js';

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
export function ending(cluster: Observation, change: Change, outcome: Ending): Partial<RecordContent> {
  return { [FIELDS[change.kind]]: undefined, lastOutcome: outcomeOf(cluster, change, outcome) };
}

export function end(cluster: Observation, change: Change, outcome: Ending): Verdict {
  return act({ record: ending(cluster, change, outcome) }, outcome.message);
}

/** The record is written first. If the store's spec then stays as it was, the change ends by itself. */
export function settingSpec(spec: ClusterSpec, record: Partial<RecordContent>): Action {
  return { record: { ...record, spec }, store: [{ kind: 'write-spec', spec }] };
}

/** The next step towards the change's backup; undefined once the record names it. */
export function backUpFirst(cluster: Cluster, change: Change, step: string): Verdict | undefined {
  if (change.backup) return undefined;
  return backUpAndNote(cluster, { id: change.id, step }, (backup) => keeping({ ...change, backup }));
}
