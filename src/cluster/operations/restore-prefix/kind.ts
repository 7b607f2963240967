import * as z from 'zod';
import { bigintText } from '../../../runtime/json.js';
import { pollJob, startJob } from '../../jobs.js';
import type { Observation } from '../../observation.js';
import { namesOf } from '../../phrases.js';
import { OUTAGE_MS } from '../../quorum.js';
import type { Cluster } from '../../roster.js';
import { act, pass, wait, type Proposal, type Verdict } from '../../verdict.js';
import { conclude, end, keep, type Ending, newEntry } from '../actions.js';
import { wrongMembers } from '../compare/finding.js';
import { finderOf, operationSchema } from '../entry.js';
import type { Maintenance, OperationKind, OperationProgress } from '../kind.js';
import { refusal, underWay } from '../refusals.js';
import { backupBefore, storedBackupSchema } from '../safety-backup.js';

const requestSchema = z.object({
  /** A backup's name or a revision, which means the same on every host. */
  target: z.string(),
  /** In base64. */
  prefixes: z.array(z.string()),
  /** Whole keys, in base64. */
  keys: z.array(z.string()).optional(),
  onlyMissing: z.boolean().optional(),
  /** In place of those three: the key of a Kubernetes object, from which the writer works out what went with it. */
  undelete: z.object({ root: z.string(), key: z.string(), vouchedKeys: z.array(z.string()) }).optional(),
  /** The keys and the target in words. */
  label: z.string(),
  /** The backups that the target is made of. */
  backups: z.array(z.string()),
  /** The daemon that has the target open already. */
  writer: z.string(),
});
export type PrefixWish = z.infer<typeof requestSchema>;

const stateSchema = operationSchema.extend({
  kind: z.literal('restore-prefix'),
  ...requestSchema.shape,
  token: z.string(),
  safety: storedBackupSchema.optional(),
});
type PrefixOperation = z.infer<typeof stateSchema>;

const count = z.int();
const namedSchema = z.object({ count, names: z.array(z.string()) });
const countsSchema = z.object({
  created: count,
  overwritten: count,
  unchanged: count,
  liveOnly: count,
  newer: count,
  /** Of an undelete: what had to stay deleted, and what was not as written a little later. */
  conflicts: namedSchema.optional(),
  undone: namedSchema.optional(),
});

/** What the outcome of one that is done holds. */
export const prefixDetailsSchema = countsSchema.extend({ safetyBackup: z.string() });

/** Writes the keys that differ. A live value from after `keepAfter` is in no backup, so it stays. */
export const WRITE_KEYS = {
  type: 'write-keys',
  input: requestSchema.omit({ label: true, backups: true, writer: true }).extend({ keepAfter: bigintText }),
  result: countsSchema,
};

/** Puts some keys back into the running cluster, for `restore --prefix` and `k8s undelete`: a safety backup, and then one job. */
export const RESTORE_PREFIX: OperationKind<PrefixOperation, PrefixWish> = {
  kind: 'restore-prefix',
  schema: stateSchema,
  scope: 'keys',
  excludes: ['cluster'],
  request: requestSchema,
  propose: proposePrefix,
  steps: {
    // An operator may well pause before putting keys back. Its waits hold up nothing.
    despitePause(cluster, state) {
      const verdict = nextStep(cluster, state);
      return verdict.kind === 'act' ? verdict : pass;
    },
  },
  maintenance: [explainPrefix],
  progress,
  cancel: (cluster, state) => ({
    summary: `cancel restoring ${state.label}`,
    steps: ['stop writing keys; those that have been written stay'],
    warnings: [],
    action: conclude(cluster, state, stopped(state, 'cancelled', 'it was cancelled')),
    operationId: state.id,
  }),
  backupsInUse: ({ backups }) => backups,
};

const prefixOperationIn = finderOf<PrefixOperation>('restore-prefix');

function progress({ label, safety }: PrefixOperation): OperationProgress {
  return { phase: safety ? 'writing' : 'backing-up', description: `restoring ${label}`, cancellable: true };
}

function proposePrefix(cluster: Observation, request: PrefixWish): Proposal {
  const { record, freshToken: id } = cluster;
  if (!record) throw refusal('there is no cluster yet', '`etcd-manager-ctl status` says why');
  const running = prefixOperationIn(record);
  if (running) throw underWay(progress(running));
  const action = keep({ ...newEntry(cluster, 'restore-prefix'), token: record.token, ...request });
  return { summary: `restore ${request.label}`, steps: [], warnings: [], action, operationId: id };
}

function explainPrefix(cluster: Cluster): Maintenance | undefined {
  const state = prefixOperationIn(cluster.record);
  return (
    state && {
      kind: state.kind,
      description: `restore ${state.label}`,
      verdict: nextStep(cluster, state),
      operationId: state.id,
    }
  );
}

function nextStep(cluster: Cluster, state: PrefixOperation): Verdict {
  const { roster, record } = cluster;
  const { id, label, safety, target, prefixes, keys, onlyMissing, undelete } = state;
  if (state.token !== record.token)
    return end(cluster, state, stopped(state, 'cancelled', 'the whole cluster has been restored since'));
  if (!safety) {
    const { backup, error, verdict } = backupBefore(cluster, { id, step: 'restore' });
    if (backup)
      return act(keep(state, { safety: backup }), `the backup before the restore is ${backup.name}`);
    // A backup taken after an outage would let it overwrite keys long after anyone expects that.
    const isOutage = !roster && Math.abs(cluster.nowMs - state.startedMs) >= OUTAGE_MS;
    const cause = error ?? (isOutage ? 'etcd has no quorum' : undefined);
    if (cause === undefined) return verdict;
    const message = `no key was written, as the backup before the restore failed: ${cause}`;
    return end(cluster, state, { result: 'failed', message, advice: ['fix that, and try again'] });
  }
  const jobId = `${id}/keys`;
  const { done, running, failed } = pollJob(WRITE_KEYS, cluster, jobId);
  if (done[0]) {
    const { result } = done[0];
    const { count = 0, names = [] } = result.undone ?? {};
    if (count > 0) {
      const more = count > names.length ? [`and ${count - names.length} more`] : [];
      const message = `restored ${label}, but some of it has been deleted or replaced since: ${[...names, ...more].join('; ')}`;
      const advice = ['the rest stays. `etcd-manager-ctl k8s history` shows what became of each'];
      return end(cluster, state, { result: 'failed', message, advice });
    }
    const left = result.conflicts?.count ? `, ${result.conflicts.count} left deleted for a conflict` : '';
    const message = `restored ${label}: ${result.created} keys created, ${result.overwritten} overwritten${left}`;
    return end(cluster, state, {
      result: 'done',
      message,
      details: { ...result, safetyBackup: safety.name },
    });
  }
  if (running[0]) return wait(`${running[0].name} is writing the keys`);
  if (failed[0]) return end(cluster, state, stopped(state, 'failed', failed[0].message));
  const able = namesOf(roster?.voters.filter(({ healthy }) => healthy) ?? []).filter(
    (name) => !wrongMembers(record).includes(name),
  );
  const writer = able.includes(state.writer) ? state.writer : able[0];
  if (!writer) return wait('the keys are written once a member serves');
  const input = { target, prefixes, keys, onlyMissing, undelete, keepAfter: safety.revision };
  const start = startJob(WRITE_KEYS, jobId, input, [writer]);
  return act(start, `writing the keys on ${writer}`);
}

function stopped({ label, safety }: PrefixOperation, result: 'failed' | 'cancelled', cause: string): Ending {
  const advice = safety
    ? [`run it again to write the rest; backup ${safety.name} holds the keys as they were before`]
    : [];
  return { result, message: `restoring ${label} has stopped: ${cause}`, advice };
}
