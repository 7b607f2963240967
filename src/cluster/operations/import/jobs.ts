import * as z from 'zod';
import { adviceOf, nothing, pollJob, startJob, type JobType } from '../../jobs.js';
import { reportsOf, type Observation } from '../../observation.js';
import { namesOf } from '../../phrases.js';
import type { ClusterRecord } from '../../record.js';
import type { Report } from '../../report.js';
import { act, wait, type Verdict } from '../../verdict.js';
import { keep } from '../actions.js';
import { importIn, type Import } from './state.js';

const RETRY_AFTER_MS = 5000;

export interface ImportJob<Result = unknown> extends JobType<object, Result> {
  idOf(state: Import): string;
}

/** An import's jobs take what they need from the daemon's copy of the record. Each copy, and each freeze, has its own. */
function importJob<Result>(
  type: string,
  result: z.ZodType<Result>,
  isDue: (state: Import, name: string) => boolean,
): ImportJob<Result> {
  const idOf = ({ id, frozenBy, copyToken = '' }: Import): string =>
    `${id}/import/${type}/${type === 'thaw' ? frozenBy : copyToken}`;
  const isWanted = (record: ClusterRecord | undefined, id: string, name: string): boolean => {
    const state = importIn(record);
    return state !== undefined && isDue(state, name) && id === idOf(state);
  };
  return { type, input: nothing, result, idOf, isWanted };
}

const text = z.string();
const followingSchema = z
  .object({
    /** How many revisions the copy is behind, and the last at which it was compared with the source. */
    lag: text,
    verified: text,
    error: text,
    /** The cut-over that it has carried out, which was `refused` or ended at `lastRevision`. */
    cutover: text,
    refused: text,
    lastRevision: text,
    sourceAuth: text,
    copyAuth: text,
    /** Why the copy must be made again. The job ends only with this. */
    strayed: text,
  })
  .partial();

/** Replays the source into the copy, and carries out each cut-over that appears in the record. */
export const FOLLOW = importJob(
  'follow',
  followingSchema,
  (state, name) => state.phase === 'following' && state.follower === name,
);
/** Says whether a client has written to the copy of the record's former source. */
export const CHECK_COPY = importJob(
  'check',
  z.object({ copy: z.enum(['used', 'unused']), revision: text }),
  ({ phase }) => phase === 'closing',
);
/** Drops the keys outside the prefix. */
export const TRIM = importJob('trim', nothing, ({ phase }) => phase === 'trimming');
export const THAW = importJob('thaw', nothing, needsThaw);

function needsThaw({ frozenBy, cutover }: Import): boolean {
  return frozenBy !== undefined && frozenBy !== cutover?.id;
}

/** With `--import-from`, only a daemon that has the flags can reach the source. */
export function canReachSource({ unattended }: Import, { host }: Report): boolean {
  return !unattended || host.importOffer !== undefined;
}

/** Starts the job on one daemon, and again a while after it failed. Undefined while it runs, and once it is done. */
export function ensureJob(
  cluster: Observation,
  state: Import,
  { job, name, doing }: { job: ImportJob; name: string; doing: string },
): Verdict | undefined {
  const { done, running, failed } = pollJob(job, cluster, job.idOf(state), [name]);
  if (done.length + running.length > 0) return undefined;
  if (failed[0] && failed[0].endedForMs < RETRY_AFTER_MS)
    return wait(`${doing} failed on ${name}: ${failed[0].message}`, ...adviceOf(failed[0]));
  return act(startJob(job, job.idOf(state), {}, [name]), `${doing} on ${name}`);
}

/** A freeze never ends by itself, so one whose cut-over is off is undone before anything else. */
export function thaw(cluster: Observation, state: Import): Verdict | undefined {
  if (!needsThaw(state)) return undefined;
  const doing = "undoing the source's freeze";
  const able = namesOf(reportsOf(cluster).filter((report) => canReachSource(state, report)));
  const { done, failed } = pollJob(THAW, cluster, THAW.idOf(state), able);
  if (done.length > 0)
    return act(keep(state, { frozenBy: undefined, thawFailed: undefined }), 'the source takes writes again');
  // The follower first, as its freeze may still be on the way. Each failure passes the turn to another host.
  const failedMs = (name: string): number => failed.find((each) => each.name === name)?.endedMs ?? 0;
  const [name] = able.sort(
    (a, b) => failedMs(a) - failedMs(b) || Number(b === state.follower) - Number(a === state.follower),
  );
  if (!state.thawFailed && (!name || failed.length > 0))
    return act(keep(state, { thawFailed: true }), `${doing} has failed; trying again`);
  const verdict = name
    ? ensureJob(cluster, state, { job: THAW, name, doing })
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
