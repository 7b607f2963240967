import type { JobType } from '../cluster/jobs.js';
import type { Job } from '../cluster/report.js';
import type { Clock } from '../runtime/clock.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { asJson } from '../runtime/json.js';

export interface JobControls {
  signal: AbortSignal;
  progress: (change: Partial<Pick<Job, 'doneBytes' | 'totalBytes' | 'message' | 'result'>>) => void;
}

export type Work<Result> = (controls: JobControls) => Promise<Result>;

const FINISHED_KEPT = 8;

/** Long work that orders start. It runs beside the daemon's loops, and reports show how far it is. */
export class Jobs {
  readonly #entries = new Map<
    string,
    { type: JobType; job: Job; abort: AbortController; ended: Promise<void> }
  >();

  constructor(
    private readonly clock: Clock,
    private readonly onEnd: () => void,
  ) {}

  list(): Job[] {
    return [...this.#entries.values()].map(({ job }) => ({ ...job }));
  }

  /** Does nothing if a job of this id runs or is done, so repeating the order is harmless. */
  start(type: JobType, id: string, work: Work<unknown>): void {
    if ((this.#entries.get(id)?.job.state ?? 'failed') !== 'failed') return;
    const job: Job = { id, state: 'running', doneBytes: 0, totalBytes: 0, message: '', result: {} };
    const abort = new AbortController();
    const run = async (): Promise<void> => {
      try {
        const result = await work({ signal: abort.signal, progress: (change) => Object.assign(job, change) });
        job.result = asJson(result ?? {});
        job.state = 'done';
      } catch (error) {
        Object.assign(job, {
          state: 'failed',
          message: messageOf(error),
          ...(error instanceof ManagerError && { hint: error.hint, code: error.code }),
        });
      }
      job.endedMs = this.clock.wallMs();
      const finished = this.list().filter(({ state }) => state !== 'running');
      for (const old of finished.slice(0, -FINISHED_KEPT)) this.#entries.delete(old.id);
      this.onEnd();
    };
    this.#entries.set(id, { type, job, abort, ended: run() });
  }

  /** Aborts the jobs that match, waits for their end and forgets them. */
  async discard(matches: (type: JobType, id: string) => boolean): Promise<void> {
    const entries = [...this.#entries.values()].filter(({ type, job }) => matches(type, job.id));
    for (const { abort } of entries) abort.abort();
    await Promise.all(entries.map(({ ended }) => ended));
    for (const { job } of entries) this.#entries.delete(job.id);
  }
}
