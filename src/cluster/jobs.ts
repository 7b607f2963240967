import * as z from 'zod';
import { asJson } from '../runtime/json.js';
import { reportOf, reportsOf, type Observation } from './observation.js';
import { namesOf } from './phrases.js';
import type { ClusterRecord } from './record.js';
import type { Job } from './report.js';
import type { Action } from './verdict.js';

/**
 * A kind of long work on a member. The leader starts it with an order, and polls it in that daemon's reports. A daemon
 * that restarts forgets its jobs and is told again, so every job can be repeated. A job's id begins with its operation's.
 */
export interface JobType<Input = unknown, Result = unknown> {
  type: string;
  input: z.ZodType<Input>;
  /** A running job may report a result too, as its progress. */
  result: z.ZodType<Result>;
  /** The daemon aborts a job that is not wanted. Default: for as long as its operation is in the record. */
  isWanted?(record: ClusterRecord | undefined, id: string, name: string): boolean;
}

/** The input or result of a job that has none. */
export const nothing = z.object({});

/** For work that is better finished than broken off. */
export const always = (): boolean => true;

export function isWanted(
  type: JobType,
  record: ClusterRecord | undefined,
  id: string,
  name: string,
): boolean {
  return (
    type.isWanted?.(record, id, name) ??
    Boolean(record?.operations.some((each) => id.startsWith(`${each.id}/`)))
  );
}

/** One daemon's try at a job. */
export interface Attempt<Result> extends Omit<Job, 'result'> {
  name: string;
  result: Result;
  /** How long ago it ended, by its own host's clock. */
  endedForMs: number;
}

export interface JobProgress<Result> {
  done: Attempt<Result>[];
  running: Attempt<Result | undefined>[];
  failed: Attempt<undefined>[];
  unstarted: string[];
  silent: string[];
}

/** The same id for every daemon, or one for each. */
type JobId = string | ((name: string) => string);

const idFor = (id: JobId, name: string): string => (typeof id === 'string' ? id : id(name));

export function startJob<Input>(
  { type }: JobType<Input>,
  id: JobId,
  input: NoInfer<Input>,
  names: string[],
): Action {
  const orders = names.map((to) => ({
    to,
    order: { kind: 'start-job', type, id: idFor(id, to), input: asJson(input) } as const,
  }));
  return { orders, together: true };
}

/** How far the named daemons are with a job. Default: all that answer. */
export function pollJob<Result>(
  type: JobType<unknown, Result>,
  cluster: Pick<Observation, 'daemons'>,
  id: JobId,
  names = namesOf(reportsOf(cluster)),
): JobProgress<Result> {
  const progress: JobProgress<Result> = { done: [], running: [], failed: [], unstarted: [], silent: [] };
  for (const name of names) {
    const report = reportOf(cluster, name);
    const job = report?.jobs.find((each) => each.id === idFor(id, name));
    // A daemon that is stopping aborts its jobs, which says nothing about the work.
    if (!report || report.disk.holds === 'unknown' || (report.busy && job?.state === 'failed'))
      progress.silent.push(name);
    else if (!job) progress.unstarted.push(name);
    else {
      const attempt = {
        ...job,
        name,
        result: undefined,
        endedForMs: Math.abs(report.wallMs - (job.endedMs ?? 0)),
      };
      const parsed = type.result.safeParse(job.result);
      if (job.state === 'running') progress.running.push({ ...attempt, result: parsed.data });
      else if (job.state === 'failed') progress.failed.push(attempt);
      else if (parsed.success) progress.done.push({ ...attempt, result: parsed.data });
      else progress.failed.push({ ...attempt, message: 'its result is not one that this release knows' });
    }
  }
  return progress;
}

/** The daemons that have not begun, and those whose failure is old enough to try again. */
export function dueOf({ unstarted, failed }: JobProgress<unknown>, restMs: number): string[] {
  return [...unstarted, ...namesOf(failed.filter(({ endedForMs }) => endedForMs >= restMs))];
}

/** A failed job's hint, as a verdict's advice. */
export function adviceOf({ hint }: Pick<Job, 'hint'>): string[] {
  return hint ? [hint] : [];
}
