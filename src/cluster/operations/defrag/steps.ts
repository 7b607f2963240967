import prettyBytes from 'pretty-bytes';
import { archiveOf } from '../../archive.js';
import { conditionsOf } from '../../condition.js';
import { adviceOf, pollJob, startJob } from '../../jobs.js';
import { listOf, namesOf } from '../../phrases.js';
import { conclude, drop, keep, type Ending, newEntry } from '../actions.js';
import type { Outcome } from '../entry.js';
import type { Maintenance } from '../kind.js';
import { backUpFirst } from '../safety-backup.js';
import { holdForOthers, outageOf, takeTurn } from '../turn.js';
import { lagOf, MAX_LAG, type Cluster, type Roster, type RosterMember } from '../../roster.js';
import { act, wait, type Action, type Verdict } from '../../verdict.js';
import { diskShortage, isNearQuota, usageOf, usagesOf, wasteOf, type SpaceUsage } from '../../space.js';
import { defragJobId, DEFRAGMENT, roundIn, spaceStateOf, type DefragRound } from './state.js';

const REST_MS = 60 * 60_000;
const REST_NEAR_QUOTA_MS = 5 * 60_000;
/** Near the quota, winning this share of it is worth a pause. */
const SHARE_NEAR_QUOTA = 0.1;
/** After this, clients that cannot write matter more than a gap in the journal. */
const JOURNAL_PATIENCE_MS = 30_000;

/** Goes on with the round in the record, or begins one where enough can be won. */
export function defragment(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const round = roundIn(cluster.record);
  if (!round) return beginRoutineRound(cluster, roster);
  const due = roster.voters.filter(({ name }) => round.due.includes(name));
  return {
    kind: 'defrag',
    description: `defragment ${listOf(due)}`,
    verdict: nextStep(cluster, roster, round, due),
    operationId: round.id,
  };
}

/** etcd reuses free pages, so waste alone never justifies an outage. */
function beginRoutineRound(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const { last } = spaceStateOf(cluster.record);
  const restedMs = last ? Math.abs(cluster.nowMs - last.endedMs) : Infinity;
  const due = roster.voters.filter(({ report }) => isWorthIt(usageOf(report), restedMs));
  if (due.length === 0 || outageOf(roster)) return undefined;
  const waste = Math.max(...usagesOf({ voters: due }).map(wasteOf));
  return beginRound(cluster, roster, due, { cause: 'waste' }, `up to ${prettyBytes(waste)} is unused`);
}

function isWorthIt(usage: SpaceUsage | undefined, restedMs: number): boolean {
  if (!usage?.thresholdBytes) return false;
  const waste = wasteOf(usage);
  if (isNearQuota(usage) && waste >= usage.quotaBytes * SHARE_NEAR_QUOTA)
    return restedMs >= REST_NEAR_QUOTA_MS;
  return restedMs >= REST_MS && waste >= Math.max(usage.thresholdBytes, usage.sizeBytes / 2);
}

/** A round enters the record only once its first member could take its turn. */
export function beginRound(
  cluster: Cluster,
  roster: Roster,
  due: RosterMember[],
  purpose: Pick<DefragRound, 'cause' | 'compactTo'>,
  why: string,
): Maintenance {
  const round = newRound(cluster, due, purpose);
  const first = turnOf(cluster, roster, round, due);
  const description = `${purpose.compactTo === undefined ? '' : 'compact and '}defragment ${listOf(due)}`;
  return {
    kind: 'defrag',
    description,
    verdict: first.kind === 'wait' ? first : act(keep(round), `going to ${description}: ${why}`),
  };
}

export function newRound(
  cluster: Cluster,
  due: RosterMember[],
  purpose: Pick<DefragRound, 'cause' | 'compactTo'>,
): DefragRound {
  const { token } = cluster.record;
  const memberIds = due.map(({ id }) => id);
  return { ...newEntry(cluster, 'defrag'), token, due: namesOf(due), memberIds, wonBytes: 0, ...purpose };
}

/** Takes the round out of the record. Only one that an operator asked for or cancelled leaves an outcome. */
export function endRound(cluster: Cluster, round: DefragRound, ending: Ending): Action {
  const { cause, startedMs, compactTo: compactedTo, memberIds } = round;
  const error = ending.result === 'failed' ? ending.message : undefined;
  const last = { cause, startedMs, endedMs: cluster.nowMs, compactedTo, memberIds, error };
  const isAwaited = cause === 'operator' || ending.result === 'cancelled';
  return {
    ...(isAwaited ? conclude(cluster, round, ending) : drop(round)),
    record: { space: { epoch: cluster.record.epoch, last } },
  };
}

function nextStep(cluster: Cluster, roster: Roster, round: DefragRound, due: RosterMember[]): Verdict {
  const finish = (result: Outcome['result'], message: string, ...advice: string[]): Verdict =>
    act(endRound(cluster, round, { result, message, advice }), message);
  if (round.token !== cluster.record.token)
    return act(drop(round), 'the defragmentation ends: the cluster has been restored since');
  if (due.length === 0) return finish('done', `defragmenting freed ${prettyBytes(round.wonBytes)} in all`);
  const jobs = pollJob(DEFRAGMENT, cluster, defragJobId(round), namesOf(due));
  const [[running], [failed], [done]] = [jobs.running, jobs.failed, jobs.done];
  if (running) return wait(`${running.name} is defragmenting`);
  if (failed)
    return finish('failed', `${failed.name} was not defragmented: ${failed.message}`, ...adviceOf(failed));
  if (done) {
    const { wonBytes } = done.result;
    const rest = { due: round.due.filter((name) => name !== done.name), wonBytes: round.wonBytes + wonBytes };
    return act(keep(round, rest), `${done.name} is defragmented, and ${prettyBytes(wonBytes)} smaller`);
  }
  // Automatic rounds rely on the periodic backups, since one taken here is kept for a week.
  const backup = round.cause === 'operator' ? backUpFirst(cluster, round, 'defragmentation') : undefined;
  return backup ?? holdForJournal(cluster, round) ?? turnOf(cluster, roster, round, due);
}

/** Revisions that are compacted before the journal has them can never be restored. */
function holdForJournal(cluster: Cluster, { compactTo, startedMs }: DefragRound): Verdict | undefined {
  const journal = archiveOf(cluster)?.journal;
  if (compactTo === undefined || !journal || Math.abs(cluster.nowMs - startedMs) > JOURNAL_PATIENCE_MS)
    return undefined;
  const isStored = journal.restorable
    ? journal.restorable.to.revision >= compactTo
    : journal.lagRevisions === 0n;
  return isStored ? undefined : wait(`the journal must store revision ${compactTo} before it is compacted`);
}

export function turnOf(cluster: Cluster, roster: Roster, round: DefragRound, due: RosterMember[]): Verdict {
  // Before 3.5.23, defragmenting a member that is being sent a snapshot can corrupt it.
  const unfit = due.find((member) => !member.healthy || (lagOf(roster, member) ?? 0n) > MAX_LAG);
  if (unfit?.healthy) return wait(`${unfit.name} must catch up first`);
  if (unfit) {
    const other = roster.voters.find(({ healthy }) => healthy) ?? unfit;
    return holdForOthers(cluster, roster, other) ?? wait(conditionsOf(cluster.daemons, [unfit.name]));
  }
  // What a compaction will free is not known beforehand, so the member looks at its disk once it has compacted.
  const usages = round.compactTo === undefined ? usagesOf({ voters: due }) : [];
  const [shortage] = usages.flatMap((usage) => diskShortage(usage) ?? []);
  if (shortage)
    return wait(shortage, 'enlarge its volume, or move what is in data-trashcan/ to another disk');
  return takeTurn(cluster, roster, {
    due,
    doing: (name) => `defragmenting ${name}`,
    step: ({ name }, others) =>
      startJob(DEFRAGMENT, defragJobId(round), { others, compactTo: round.compactTo }, [name]),
  });
}
