import type * as z from 'zod';
import { conditionsOf } from '../../condition.js';
import { nothing, pollJob, startJob, type JobProgress, type JobType } from '../../jobs.js';
import { type Observation } from '../../observation.js';
import { listOf } from '../../phrases.js';
import type { ClusterRecord } from '../../record.js';
import { act, wait, type Action, type Verdict } from '../../verdict.js';
import { keep } from '../actions.js';
import { logEndSchema, preparedSchema, restoreIn, stagedSchema, type RestoreOperation } from './state.js';

/** Long enough for a daemon to restart. */
const PATIENCE_MS = 15_000;

/** A restore's jobs take what they need from the daemon's copy of the record. Each choice of members has its own. */
function restoreJob<Result>(type: string, result: z.ZodType<Result>): JobType<object, Result> {
  const isWanted = (record: ClusterRecord | undefined, id: string): boolean => {
    const operation = restoreIn(record);
    return operation !== undefined && id === jobIdOf(operation, { type });
  };
  return { type, input: nothing, result, isWanted };
}

/** Says where this host's copy of the source ends. */
export const READ_LOG = restoreJob('read-log', logEndSchema);
/** Turns the source into a stored backup, unless it is one. */
export const PREPARE = restoreJob('prepare', preparedSchema);
/** Makes a data directory of that backup and proves it. One that is there already is only checked. */
export const STAGE = restoreJob('stage', stagedSchema);

export function jobIdOf({ id, token }: RestoreOperation, { type }: { type: string }): string {
  return `${id}/restore/${token}/${type}`;
}

export function progressOf<Result>(
  cluster: Observation,
  operation: RestoreOperation,
  job: JobType<object, Result>,
  names: string[],
): JobProgress<Result> {
  return pollJob(job, cluster, jobIdOf(operation, job), names);
}

export function orderStep(operation: RestoreOperation, job: JobType<object>, names: string[]): Action {
  return startJob(job, jobIdOf(operation, job), {}, names);
}

/** The record's next version of the operation. Any progress ends a stall. */
export function advance(operation: RestoreOperation, change: Partial<RestoreOperation>): Action {
  return keep(operation, { stalledMs: undefined, ...change });
}

/** Waits a while for what is late. Undefined once it has waited long enough. */
export function bePatient(
  cluster: Observation,
  operation: RestoreOperation,
  reason: string,
): Verdict | undefined {
  const { stalledMs } = operation;
  if (stalledMs === undefined)
    return act({ ...advance(operation, { stalledMs: cluster.nowMs }), quiet: true }, reason);
  return Math.abs(cluster.nowMs - stalledMs) < PATIENCE_MS ? wait(reason) : undefined;
}

/** Waits a while for hosts that have gone silent, and then chooses members again without them. */
export function awaitOrRegather(
  cluster: Observation,
  operation: RestoreOperation,
  silent: string[],
): Verdict {
  return (
    bePatient(cluster, operation, conditionsOf(cluster.daemons, silent)) ??
    regather(operation, `${listOf(silent)} stopped answering`)
  );
}

export function regather(operation: RestoreOperation, reason: string): Verdict {
  return act(advance(operation, { phase: 'gathering' }), `choosing the members again: ${reason}`);
}
