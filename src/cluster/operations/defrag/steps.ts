import prettyBytes from 'pretty-bytes';
import { archiveOf } from '../../archive.js';
import { conditionsOf } from '../../condition.js';
import type { Observation } from '../../observation.js';
import { outcomeOf, type Ending, type Outcome } from '../../operation-fields.js';
import { listOf, namesOf } from '../../phrases.js';
import type { RecordContent } from '../../record.js';
import type { Job } from '../../report.js';
import type { Maintenance } from '../../rolling/chore.js';
import { holdForOthers, outageOf, takeTurn } from '../turn.js';
import { lagOf, MAX_LAG, type Cluster, type Roster, type RosterMember } from '../../roster.js';
import { backUpAndNote } from '../safety-backup.js';
import { act, wait, type Verdict } from '../../verdict.js';
import { diskShortage, isNearQuota, usageOf, wasteOf, type SpaceUsage } from '../../space.js';
import { DEFRAG_JOB, spaceStateOf, type DefragRound } from '../../upkeep/state.js';

const REST_MS = 60 * 60_000;
const REST_NEAR_QUOTA_MS = 5 * 60_000;
/** Near the quota, winning this share of it is worth a pause. */
const SHARE_NEAR_QUOTA = 0.1;
/** After this, clients that cannot write matter more than a gap in the journal. */
const JOURNAL_PATIENCE_MS = 30_000;

/** Goes on with the round in the record, or begins one where enough can be won. */
export function defragment(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const { round } = spaceStateOf(cluster.record);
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
  const waste = Math.max(...due.flatMap(({ report }) => usageOf(report) ?? []).map(wasteOf));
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
    verdict:
      first.kind === 'wait'
        ? first
        : act({ record: keeping(cluster, round) }, `going to ${description}: ${why}`),
  };
}

export function newRound(
  { freshToken, nowMs }: Observation,
  due: RosterMember[],
  purpose: Pick<DefragRound, 'cause' | 'compactTo'>,
): DefragRound {
  return { id: freshToken, startedMs: nowMs, due: namesOf(due), wonBytes: 0, ...purpose };
}

export function keeping({ record }: Cluster, round: DefragRound): Partial<RecordContent> {
  return { space: { ...spaceStateOf(record), round } };
}

/** Takes the round out of the record. Only an operator's leaves an outcome, which would hide another's. */
export function ending(
  { record, nowMs }: Cluster,
  { id, cause, startedMs, compactTo }: DefragRound,
  outcome: Ending,
): Partial<RecordContent> {
  const error = outcome.result === 'failed' ? outcome.message : undefined;
  const isAwaited = cause === 'operator' || outcome.result === 'cancelled';
  return {
    space: { epoch: record.epoch, last: { cause, startedMs, endedMs: nowMs, compactedTo: compactTo, error } },
    ...(isAwaited && { lastOutcome: outcomeOf({ nowMs }, { id, kind: 'defrag' }, outcome) }),
  };
}

function nextStep(cluster: Cluster, roster: Roster, round: DefragRound, due: RosterMember[]): Verdict {
  const end = (result: Outcome['result'], message: string, ...advice: string[]): Verdict =>
    act({ record: ending(cluster, round, { result, message, advice }) }, message);
  if (due.length === 0) return end('done', `defragmenting won ${prettyBytes(round.wonBytes)} in all`);
  for (const member of due) {
    const job = jobOf(member, round);
    if (job?.state === 'running') return wait(`${member.name} is defragmenting`);
    if (job?.state === 'failed')
      return end(
        'failed',
        `${member.name} was not defragmented: ${job.message}`,
        ...(job.hint ? [job.hint] : []),
      );
    if (!job) continue;
    const won = Number(job.result.wonBytes);
    const rest = { due: round.due.filter((name) => name !== member.name), wonBytes: round.wonBytes + won };
    return act(
      { record: keeping(cluster, { ...round, ...rest }) },
      `${member.name} is defragmented, and ${prettyBytes(won)} smaller`,
    );
  }
  return backUpFirst(cluster, round) ?? holdForJournal(cluster, round) ?? turnOf(cluster, roster, round, due);
}

function jobOf({ report }: RosterMember, round: DefragRound): Job | undefined {
  return report?.jobs.find(({ id }) => id === round.id + DEFRAG_JOB);
}

/** Automatic rounds rely on the periodic backups, since one taken here is kept for a week. */
function backUpFirst(cluster: Cluster, round: DefragRound): Verdict | undefined {
  if (round.cause !== 'operator' || round.backup) return undefined;
  return backUpAndNote(cluster, { id: round.id, step: 'defragmentation' }, (backup) =>
    keeping(cluster, { ...round, backup }),
  );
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
  const [shortage] = round.compactTo === undefined ? shortagesOf(due) : [];
  if (shortage) return wait(shortage, 'enlarge its volume, or empty data-trashcan on it');
  return takeTurn(cluster, roster, {
    due,
    doing: (name) => `defragmenting ${name}`,
    order: (_member, others) => ({
      kind: 'defragment',
      jobId: round.id + DEFRAG_JOB,
      others,
      compactTo: round.compactTo,
    }),
  });
}

function shortagesOf(members: RosterMember[]): string[] {
  return members.flatMap(({ report }) => usageOf(report) ?? []).flatMap((usage) => diskShortage(usage) ?? []);
}
