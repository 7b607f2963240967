import * as z from 'zod';
import { bigintText } from '../../runtime/json.js';
import { always, pollJob, startJob } from '../jobs.js';
import { reportsOf, type Observation } from '../observation.js';
import { act, pass, wait, type Verdict } from '../verdict.js';
import { keep } from './actions.js';
import type { Operation } from './entry.js';

const RETRY_AFTER_MS = 15_000;

export const storedBackupSchema = z.object({ name: z.string(), revision: bigintText });
export type SafetyBackup = z.infer<typeof storedBackupSchema>;

/** For the daemon with the backup duty. The step is what it comes before, such as `upgrade`. */
export const BACK_UP = {
  type: 'back-up',
  input: z.object({ step: z.string() }),
  result: storedBackupSchema,
  isWanted: always,
};

export interface BackupProgress {
  /** Set once the backup is stored. Note it in the record, since a daemon that restarts forgets its jobs. */
  backup?: SafetyBackup;
  /** Why the last try failed. */
  error?: string;
  /** The next step towards the backup; `pass` once it is stored. */
  verdict: Verdict;
}

/** Has a backup taken before a risky step. The id names this one occasion. */
export function backupBefore(
  cluster: Observation,
  { id, step }: { id: string; step: string },
): BackupProgress {
  const jobId = `${id}/backup`;
  const { done, running, failed } = pollJob(BACK_UP, cluster, jobId);
  if (done[0]) return { backup: done[0].result, verdict: pass };
  if (running[0]) return { verdict: wait(`${running[0].name} is taking a backup before the ${step}`) };
  const { message: error, hint = 'check the store and its credentials' } =
    failed.find(({ endedForMs }) => endedForMs < RETRY_AFTER_MS) ?? {};
  if (error !== undefined)
    return { error, verdict: wait(`the ${step} needs a backup first, which failed: ${error}`, hint) };
  const { name } = reportsOf(cluster).find(({ host, probe }) => host.backups && probe.serving) ?? {};
  if (!name)
    return {
      verdict: wait(`the ${step} needs a backup first, and no serving member has the backup duty yet`),
    };
  return { verdict: act(startJob(BACK_UP, jobId, { step }, [name]), `taking a backup before the ${step}`) };
}

/** For an operation that cannot go on without it: the next step towards its backup. Undefined once its state names one. */
export function backUpFirst(
  cluster: Observation,
  state: Operation & { backup?: string | undefined },
  step: string,
): Verdict | undefined {
  if (state.backup) return undefined;
  const { backup, verdict } = backupBefore(cluster, { id: state.id, step });
  return backup
    ? act(keep(state, { backup: backup.name }), `the backup before the ${step} is ${backup.name}`)
    : verdict;
}
