import { conditionsOf } from '../../condition.js';
import { reportOf, type Observation } from '../../observation.js';
import { listOf } from '../../phrases.js';
import type { Job, Report } from '../../report.js';
import { act, wait, type Action, type Verdict } from '../../verdict.js';
import { jobIdOf, type RestoreOperation, type RestoreStep } from './state.js';

/** Long enough for a daemon to restart. */
const PATIENCE_MS = 15_000;

interface Attempt {
  name: string;
  report: Report;
  job: Job;
}

/** How far some hosts are with one step of a restore. */
export interface StepProgress {
  done: Attempt[];
  failed: Attempt[];
  running: Attempt[];
  unstarted: string[];
  silent: string[];
}

export function progressOf(
  cluster: Observation,
  operation: RestoreOperation,
  step: RestoreStep,
  names: string[],
): StepProgress {
  const progress: StepProgress = { done: [], failed: [], running: [], unstarted: [], silent: [] };
  for (const name of names) {
    const report = reportOf(cluster, name);
    const job = report?.jobs.find(({ id }) => id === jobIdOf(operation, step));
    // A daemon that is stopping aborts its jobs, which says nothing about the data.
    if (!report || report.disk.holds === 'unknown' || (report.busy && job?.state === 'failed'))
      progress.silent.push(name);
    else if (job) progress[job.state].push({ name, report, job });
    else progress.unstarted.push(name);
  }
  return progress;
}

export function orderStep({ token }: RestoreOperation, step: RestoreStep, names: string[]): Action {
  return {
    orders: names.map((to) => ({ to, order: { kind: 'restore-step', step, token } })),
    together: true,
  };
}

/** The record's next version of the operation. Any progress ends a stall. */
export function advance(operation: RestoreOperation, change: Partial<RestoreOperation>): Action {
  return { record: { operation: { ...operation, stalledMs: undefined, ...change } } };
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
