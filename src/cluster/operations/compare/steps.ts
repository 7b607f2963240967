import { pollJob, startJob } from '../../jobs.js';
import { reportOf } from '../../observation.js';
import { namesOf } from '../../phrases.js';
import { corruptAlarms, explainCorruptAlarm, isMixed, needsComparison } from '../../repair/healing.js';
import { quorumOf } from '../../quorum.js';
import type { ClusterRecord } from '../../record.js';
import { unhealthyVoters, type Cluster, type Roster, type RosterMember } from '../../roster.js';
import { act, pass, type Verdict } from '../../verdict.js';
import { drop, keep, newEntry } from '../actions.js';
import type { OperationKind } from '../kind.js';
import { replacementIn } from '../replace/state.js';
import {
  CONFIRMATIONS,
  describeFinding,
  INCONCLUSIVE_TRIES,
  judge,
  refusesToStart,
  suspectsOf,
} from './finding.js';
import { comparisonIn, comparisonSchema, HASH, hashStateOf, type Comparison } from './state.js';

/** How often to look again while something is wrong. */
const RECHECK_MS = 60_000;
/** A member that has just restarted has better things to do. */
const SETTLE_MS = 5000;
/** etcd holds up writes while it hashes, for about a second for this much. */
const BYTES_PER_INTERVAL = 1e9;

/** The planner asks for its steps at two places of its own, since a suspicion goes before maintenance and routine after. */
export const COMPARE: OperationKind<Comparison> = {
  kind: 'compare',
  schema: comparisonSchema,
  scope: 'upkeep',
  maintenance: [explainCorruptAlarm],
  progress: () => ({
    phase: 'comparing',
    description: "comparing the members' data",
    cancellable: false,
    isHidden: true,
  }),
};

/** Has every serving voter hash its keys at one revision. It never waits, and says nothing while they agree. */
export function compareHashes(cluster: Cluster, roster: Roster): Verdict {
  const running = comparisonIn(cluster.record);
  if (running && running.token !== cluster.record.token)
    return act({ ...drop(running), quiet: true }, 'the data that was being compared is gone');
  const verdict = running ? continueComparison(cluster, roster, running) : beginComparison(cluster, roster);
  return verdict ?? pass;
}

/** Maintenance may be waiting for a suspicion to be settled, so that comparison cannot wait for maintenance. */
export function compareSuspects(cluster: Cluster, roster: Roster): Verdict {
  const { last } = hashStateOf(cluster.record);
  if (needsComparison(cluster, roster)) return compareHashes(cluster, roster);
  if (suspectsOf(cluster.record, roster).length === 0)
    return roster.voters.some(refusesToStart) ? compareHashes(cluster, roster) : pass;
  // One that has been confirmed leads to a replacement.
  const isOpen = last?.result === 'split' || (last?.times ?? 0) < CONFIRMATIONS;
  return isOpen ? compareHashes(cluster, roster) : pass;
}

function beginComparison(cluster: Cluster, roster: Roster): Verdict | undefined {
  const serving = roster.voters.filter(({ healthy }) => healthy);
  const statuses = serving.flatMap(({ report }) => report?.probe.status ?? []);
  // A majority has reached it, so a member with a wrong revision cannot choose it.
  const revision = statuses.map((status) => status.revision).sort((a, b) => Number(b - a))[
    quorumOf(roster.voters.length) - 1
  ];
  if (revision === undefined || serving.length < 2 || isMixed(roster) || !isDue(cluster, roster))
    return undefined;
  const { token } = cluster.record;
  return orderHashes(namesOf(serving), { ...newEntry(cluster, 'compare'), token, revision });
}

function isDue(cluster: Cluster, roster: Roster): boolean {
  if (needsComparison(cluster, roster)) return true;
  const { record, nowMs } = cluster;
  const leader = cluster.leader && reportOf(cluster, cluster.leader.name);
  const intervalMs = leader?.host.hashIntervalMs;
  if (!intervalMs || replacementIn(record)) return false;
  const { last } = hashStateOf(record);
  // Data is most often harmed while its member is down.
  const isNew = ({ healthy, report }: RosterMember): boolean => {
    const upMs = report?.host.restartedForMs ?? 0;
    return healthy && upMs >= SETTLE_MS && nowMs - upMs > (last?.atMs ?? -Infinity);
  };
  if (roster.voters.some(isNew)) return true;
  const sinceMs = last?.atMs ?? record.history[0]?.atMs ?? nowMs;
  const stretch = Math.max(1, (roster.witness.probe.status?.dbInUseBytes ?? 0) / BYTES_PER_INTERVAL);
  return Math.abs(nowMs - sinceMs) >= Math.min(intervalMs * stretch, pauseAfter(record, roster));
}

function pauseAfter(record: ClusterRecord, roster: Roster): number {
  const { last } = hashStateOf(record);
  const isRefusing = roster.voters.some(refusesToStart);
  switch (last?.result) {
    case undefined:
    case 'agree':
      return isRefusing ? 0 : Infinity;
    case 'inconclusive':
      return last.times < INCONCLUSIVE_TRIES ? 0 : isRefusing ? RECHECK_MS : Infinity;
    case 'differ':
      return last.reason ? RECHECK_MS : 0;
    case 'split':
      return !last.reason && suspectsOf(record, roster).length < last.members.length ? 0 : RECHECK_MS;
  }
}

function continueComparison(cluster: Cluster, roster: Roster, running: Comparison): Verdict | undefined {
  const answers = pollJob(HASH, cluster, jobIdOf(running), namesOf(roster.voters));
  const unasked = answers.unstarted.filter((name) => !unhealthyVoters(roster).includes(name));
  if (unasked.length > 0) return orderHashes(unasked, running);
  if (answers.running.length > 0) return undefined;

  const state = hashStateOf(cluster.record);
  const { last: before, agreedMs: earlierMs } = state;
  const agreedMs = before?.result === 'agree' ? before.atMs : earlierMs;
  const found = judge(roster, answers);
  const ended = { atMs: cluster.nowMs, underAlarm: corruptAlarms(roster).length > 0 || undefined };
  // Safety rule 2: a comparison that proves nothing clears nobody.
  if (before && found.result === 'inconclusive' && suspectsOf(cluster.record, roster).length > 0) {
    const last = { ...before, ...ended, reason: found.reason };
    return act(
      { ...drop(running), record: { hashes: { ...state, last, agreedMs } }, quiet: true },
      describeFinding({ ...last, ...found }),
    );
  }
  const shapeOf = (finding: typeof found): string =>
    [finding.result, ...finding.members.map(({ id }) => id)].join();
  const times = before && shapeOf(before) === shapeOf(found) ? before.times + 1 : 1;
  const last = { ...found, ...ended, revision: running.revision, times };
  const wasWrong = Boolean(before?.members.length);
  const quiet = times > 1 || (found.members.length === 0 && !wasWrong);
  return act(
    { ...drop(running), record: { hashes: { ...state, last, agreedMs } }, quiet },
    describeFinding(last),
  );
}

function orderHashes(names: string[], comparison: Comparison): Verdict {
  const start = startJob(HASH, jobIdOf(comparison), { revision: comparison.revision }, names);
  return act({ ...keep(comparison), ...start, quiet: true }, "comparing the members' data");
}

function jobIdOf({ id }: Comparison): string {
  return `${id}/hash`;
}
