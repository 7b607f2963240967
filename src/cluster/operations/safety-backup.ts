import { reportsOf, type Observation } from '../observation.js';
import type { RecordContent } from '../record.js';
import { isResting } from '../report.js';
import { act, pass, tell, wait, type Verdict } from '../verdict.js';

const RETRY_AFTER_MS = 15_000;

export interface BackupProgress {
  /** Set once the backup is stored. Note it in the record, since a daemon that restarts forgets its jobs. */
  name?: string | undefined;
  /** Why the last try failed. */
  error?: string | undefined;
  /** The next step towards the backup; `pass` once it is stored. */
  verdict: Verdict;
}

/** Has a backup taken before a risky step, such as `upgrade`. The id names this one occasion. */
export function backupBefore(
  cluster: Observation,
  { id, step }: { id: string; step: string },
): BackupProgress {
  const jobId = `${id}/backup`;
  const tries = reportsOf(cluster).flatMap((report) =>
    report.jobs.filter((job) => job.id === jobId).map((job) => ({ report, job })),
  );
  const name = tries.find(({ job }) => job.state === 'done')?.job.result.name;
  if (name) return { name, verdict: pass };
  const running = tries.find(({ job }) => job.state === 'running');
  if (running) return { verdict: wait(`${running.report.name} is taking a backup before the ${step}`) };
  const failed = tries.find(({ report, job }) => isResting(report, job, RETRY_AFTER_MS));
  if (failed) {
    const error = failed.job.message;
    return {
      error,
      verdict: wait(
        `the ${step} needs a backup first, which failed: ${error}`,
        failed.job.hint ?? 'mend the store',
      ),
    };
  }
  const backupDaemon = reportsOf(cluster).find(({ host, probe }) => host.backups && probe.serving);
  if (!backupDaemon)
    return {
      verdict: wait(`the ${step} needs a backup first, and no serving member has the backup duty yet`),
    };
  return {
    verdict: act(
      tell(backupDaemon.name, { kind: 'back-up', jobId, step }),
      `taking a backup before the ${step}`,
    ),
  };
}

/** For work that cannot go on without the backup: the next step towards it, and in the end the one that notes it. */
export function backUpAndNote(
  cluster: Observation,
  occasion: { id: string; step: string },
  noting: (backup: string) => Partial<RecordContent>,
): Verdict {
  const { name, verdict } = backupBefore(cluster, occasion);
  return name ? act({ record: noting(name) }, `the backup before the ${occasion.step} is ${name}`) : verdict;
}
