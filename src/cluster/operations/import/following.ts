import { formatDuration } from '../../../runtime/duration.js';
import { pollJob } from '../../jobs.js';
import { countOf } from '../../phrases.js';
import { isMajority } from '../../quorum.js';
import { voterNames } from '../../record.js';
import type { Cluster, Roster } from '../../roster.js';
import { possibleHolders } from '../../repair/members.js';
import { act, both, wait, type Verdict } from '../../verdict.js';
import { keep } from '../actions.js';
import { announceImport } from './ending.js';
import type { Import } from './state.js';
import { canReachSource, ensureJob, FOLLOW } from './jobs.js';

/** Longer than the ten seconds at which even an idle kube-apiserver writes. */
const UNATTENDED_QUIET_MS = 12_000;

/** It needs no quorum here: the source must not stay frozen because the copy is down. */
export function enforceDeadline(cluster: Cluster, state: Import): Verdict | undefined {
  if (state.phase !== 'following' || !isOverdue(cluster, state)) return undefined;
  const cause = state.cutover?.freeze ? 'the copy was not ready' : 'the source did not stop taking writes';
  return withdraw(cluster, state, `${cause} by the deadline`);
}

export function isOverdue({ nowMs }: Cluster, { cutover }: Import): boolean {
  return nowMs >= (cutover?.deadlineMs ?? Infinity);
}

/** No client has used the copy, so it can be thrown away. The source must not stay frozen while another is made. */
export function loadAgain(cluster: Cluster, state: Import, cause: string): Verdict {
  const cleared = {
    restoreFrom: undefined,
    follower: undefined,
    lastRevision: undefined,
    lastFailure: undefined,
  };
  const again = { ...state, ...cleared, phase: 'loading' as const };
  return state.cutover?.deadlineMs === undefined
    ? act(keep(again, { cutover: undefined }), `loading the source again: ${cause}`)
    : withdraw(cluster, again, cause);
}

/** Otherwise the operator would be told to recover or restore, which an import does not allow. */
export function replaceLostCopy(cluster: Cluster, state: Import): Verdict | undefined {
  const voters = voterNames(cluster.record);
  const mayHoldData = possibleHolders(cluster);
  if (cluster.roster || isMajority(voters, mayHoldData)) return undefined;
  return loadAgain(cluster, state, 'too few members still have the copy');
}

function withdraw(cluster: Cluster, state: Import, cause: string): Verdict {
  const message = `the cut-over is off: ${cause}`;
  const advice = [
    state.frozenBy ? 'the freeze is being undone' : 'the source is as it was, and its clients can go on',
    state.phase === 'loading'
      ? 'the source is loaded again; once the copy follows, run `etcd-manager-ctl import cutover` again'
      : `the copy goes on following; run \`etcd-manager-ctl import cutover\` again${state.frozenBy ? '' : ", with the source's clients stopped or with --freeze"}`,
  ];
  const failed = announceImport(cluster, state, { result: 'failed', message, advice });
  return act(both(keep(state, { cutover: undefined }), failed), message);
}

/** One member replays the source's writes into the copy. Its only state is the copy's revision, so any can go on. */
export function follow(cluster: Cluster, roster: Roster, state: Import): Verdict {
  const able = roster.voters.filter(({ report }) => report?.probe.serving && canReachSource(state, report));
  const { name } = able.find((voter) => voter.name === state.follower) ?? able[0] ?? {};
  if (name === undefined)
    return wait('no serving member has --import-from', 'give the flag to every daemon again');
  if (name !== state.follower) return act(keep(state, { follower: name }), `${name} will follow the source`);
  const starting = ensureJob(cluster, state, { job: FOLLOW, name, doing: 'following the source' });
  const { running, done } = pollJob(FOLLOW, cluster, FOLLOW.idOf(state), [name]);
  const job = running[0] ?? done[0];
  if (starting || !job?.result) return starting ?? wait('following the source');

  const { strayed, cutover: attempt, refused, lastRevision, verified, lag, error } = job.result;
  if (strayed) return loadAgain(cluster, state, strayed);
  const { cutover } = state;
  if (cutover && attempt === cutover.id && refused) return withdraw(cluster, state, refused);
  if (cutover && attempt === cutover.id && lastRevision) {
    const phase = state.prefix ? 'trimming' : state.raise ? 'raising' : 'opening';
    const { sourceAuth: source, copyAuth: copy } = job.result;
    const authMarks = source && copy ? { source, copy } : undefined;
    return act(
      keep(state, { phase, restoreFrom: undefined, lastRevision: BigInt(lastRevision), authMarks }),
      `the copy equals the source at its last revision, ${lastRevision}`,
    );
  }
  if (error)
    return wait(
      `the source cannot be followed: ${error}`,
      'fix that, or run `etcd-manager-ctl import abort`',
    );
  if (!verified)
    return wait(
      lag === '0'
        ? 'comparing the copy with the source'
        : `the copy is catching up, ${lag ?? 'some'} revisions behind`,
    );
  if (cutover?.freeze) return wait('freezing the source and copying its last writes');
  if (cutover) {
    return wait(
      `the copy opens once the source has had no write for ${formatDuration(cutover.quietMs)}`,
      "stop the source's clients",
      ...(cutover.deadlineMs === undefined ? ['or run `etcd-manager-ctl import cutover --freeze`'] : []),
    );
  }
  if (state.unattended) {
    const own = { id: cluster.freshToken, freeze: false, quietMs: UNATTENDED_QUIET_MS };
    return act(keep(state, { cutover: own }), 'the copy has caught up and matches the source');
  }
  return wait(
    `the copy is ready for the cut-over, ${countOf(Number(lag), 'revision')} behind the source`,
    "stop the source's clients and run `etcd-manager-ctl import cutover`, or add --freeze",
    'or run `etcd-manager-ctl import abort`',
  );
}

/** Whether the member that follows has compared its copy with the source. */
export function isCopyVerified(cluster: Pick<Cluster, 'daemons'>, state: Import): boolean {
  const { running } = pollJob(FOLLOW, cluster, FOLLOW.idOf(state), [state.follower ?? '']);
  return Boolean(running[0]?.result?.verified);
}
