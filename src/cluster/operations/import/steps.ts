import { reportOf, reportsOf, type Observation } from '../../observation.js';
import { outcomeOf, type Ending, type Outcome } from '../../operation-fields.js';
import { isResting, type Job, type Report } from '../../report.js';
import { act, tell, wait, type Action, type StoreEffect, type Verdict } from '../../verdict.js';
import { importJobId, shownIdOf, type Import, type ImportStep } from './state.js';

const RETRY_AFTER_MS = 5000;

export function keep(state: Import, change: Partial<Import>): Action {
  return { record: { import: { ...state, ...change } } };
}

export function importOutcome(cluster: Observation, state: Import, outcome: Ending): Outcome {
  return outcomeOf(cluster, { id: shownIdOf(state), kind: 'import' }, outcome);
}

export function forgetCredentials({
  legacy: { credentialsKey: key },
}: Pick<Import, 'legacy'>): StoreEffect[] {
  return key ? [{ kind: 'delete-credentials', key }] : [];
}

export function end(cluster: Observation, state: Import, outcome: Ending): Verdict {
  const record = { import: undefined, lastOutcome: importOutcome(cluster, state, outcome) };
  return act({ record, store: forgetCredentials(state) }, outcome.message);
}

/** With `--import-from`, only a daemon that has the flags can reach the source. */
export function canReachSource({ unattended }: Import, { host }: Report): boolean {
  return !unattended || host.importOffer !== undefined;
}

export function jobOf(cluster: Observation, state: Import, step: ImportStep, name: string): Job | undefined {
  return reportOf(cluster, name)?.jobs.find(({ id }) => id === importJobId(state, step, name));
}

/** Starts the step on one daemon, and again a while after it failed. Undefined while it runs, and once it is done. */
export function ensureJob(
  cluster: Observation,
  state: Import,
  { step, name, doing }: { step: ImportStep; name: string; doing: string },
): Verdict | undefined {
  const job = jobOf(cluster, state, step, name);
  if (job && job.state !== 'failed') return undefined;
  const report = reportOf(cluster, name);
  if (report && job && isResting(report, job, RETRY_AFTER_MS))
    return wait(`${doing} failed on ${name}: ${job.message}`, ...(job.hint ? [job.hint] : []));
  return act(tell(name, { kind: 'import-step', step }), `${doing} on ${name}`);
}

/** A freeze never ends by itself, so one whose cut-over is off is undone before anything else. */
export function thaw(cluster: Observation, state: Import): Verdict | undefined {
  if (!importJobId(state, 'thaw', '')) return undefined;
  const doing = "undoing the source's freeze";
  const tries = reportsOf(cluster)
    .filter((report) => canReachSource(state, report))
    .map(({ name }) => ({ name, job: jobOf(cluster, state, 'thaw', name) }));
  if (tries.some(({ job }) => job?.state === 'done'))
    return act(keep(state, { frozenBy: undefined, thawFailed: undefined }), 'the source takes writes again');
  // The follower first, as its freeze may still be on the way. Each failure passes the turn to another host.
  const [next] = tries.sort(
    (a, b) =>
      (a.job?.endedMs ?? 0) - (b.job?.endedMs ?? 0) ||
      Number(b.name === state.follower) - Number(a.name === state.follower),
  );
  if (!state.thawFailed && (!next || tries.some(({ job }) => job?.state === 'failed')))
    return act(keep(state, { thawFailed: true }), `${doing} has failed; trying again`);
  const verdict = next
    ? ensureJob(cluster, state, { step: 'thaw', name: next.name, doing })
    : wait('the source is frozen, and no daemon that answers has --import-from');
  if (verdict?.kind === 'act') return verdict;
  const times = state.phase === 'aborting' ? 'again' : 'twice';
  return wait(
    verdict?.kind === 'wait' ? verdict.reason : doing,
    ...(state.thawFailed
      ? [`if the source is gone for good, run \`etcd-manager-ctl import abort\` ${times}`]
      : []),
  );
}
