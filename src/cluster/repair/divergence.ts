import { reportOf } from '../observation.js';
import { listOf } from '../phrases.js';
import { quorumOf } from '../quorum.js';
import type { ClusterRecord } from '../record.js';
import type { Maintenance } from '../rolling/chore.js';
import { beginReplacement } from '../operations/replace/replace.js';
import type { Cluster, Roster, RosterMember } from '../roster.js';
import { act, pass, wait, type Action, type Verdict } from '../verdict.js';
import {
  CONFIRMATIONS,
  describeFinding,
  INCONCLUSIVE_TRIES,
  judge,
  refusesToStart,
  suspectsOf,
  type Answer,
} from './finding.js';
import { hashStateOf, type HashState } from '../upkeep/state.js';

/** How often to look again while something is wrong. */
const RECHECK_MS = 60_000;
/** A member that has just restarted has better things to do. */
const SETTLE_MS = 5000;

type Comparison = NonNullable<HashState['running']>;

/** Replaces a member whose data differs from that of a majority that agrees with itself. */
export function replaceDivergedMember(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const { last } = hashStateOf(cluster.record);
  const suspects = suspectsOf(cluster.record, roster);
  const [member] = suspects;
  if (!last || !member || cluster.record.replacement) return undefined;
  if (last.result === 'split') {
    const verdict = wait(
      `the data on ${listOf(suspects)} differs, and no majority shows which is right`,
      'bring back any voter that is down',
      'or compare the members with etcdctl, and run `etcd-manager-ctl member replace` for each that is wrong',
      'or go back to a good backup with `etcd-manager-ctl restore`',
    );
    return { kind: 'divergence', description: 'make the members agree', verdict };
  }
  if (last.times < CONFIRMATIONS) return undefined;
  const reason = `its data differs from the majority's at revision ${last.revision}`;
  const action = beginReplacement(cluster, member, { reason, suspect: true });
  return {
    kind: 'divergence',
    description: `replace ${member.name}`,
    verdict: act(action, `${member.name} will be replaced: ${reason}`),
  };
}

/** Has every serving voter hash its keys at one revision. It never waits, and says nothing while they agree. */
export function compareHashes(cluster: Cluster, roster: Roster): Verdict {
  const { running } = hashStateOf(cluster.record);
  const verdict = running ? continueComparison(cluster, roster, running) : beginComparison(cluster, roster);
  return verdict ?? pass;
}

/** A chore may be waiting for a suspicion to be settled, so that comparison cannot wait for the chore. */
export function compareSuspects(cluster: Cluster, roster: Roster): Verdict {
  const { last } = hashStateOf(cluster.record);
  if (suspectsOf(cluster.record, roster).length === 0)
    return roster.voters.some(refusesToStart) ? compareHashes(cluster, roster) : pass;
  // One that has been confirmed has a chore of its own.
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
  // Releases differ in what a compaction keeps.
  const isMixed = new Set(statuses.map(({ version }) => version)).size > 1;
  if (revision === undefined || serving.length < 2 || isMixed || !isDue(cluster, roster)) return undefined;
  const running = { id: cluster.freshToken, startedMs: cluster.nowMs, revision };
  return orderHashes(serving, running, { hashes: { ...hashStateOf(cluster.record), running } });
}

function isDue(cluster: Cluster, roster: Roster): boolean {
  const { record, nowMs } = cluster;
  const leader = cluster.leader && reportOf(cluster, cluster.leader.name);
  const intervalMs = leader?.host.hashIntervalMs;
  if (!intervalMs || record.replacement) return false;
  const { last } = hashStateOf(record);
  // Data is most often harmed while its member is down.
  const isNew = ({ healthy, report }: RosterMember): boolean => {
    const upMs = report?.host.restartedForMs ?? 0;
    return healthy && upMs >= SETTLE_MS && nowMs - upMs > (last?.atMs ?? -Infinity);
  };
  if (roster.voters.some(isNew)) return true;
  const sinceMs = last?.atMs ?? record.history[0]?.atMs ?? nowMs;
  return Math.abs(nowMs - sinceMs) >= Math.min(intervalMs, pauseAfter(record, roster));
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
  const answers = roster.voters.flatMap((member): Answer[] => {
    const job = member.report?.jobs.find(({ id }) => id === jobIdOf(running));
    return job ? [{ member, job }] : [];
  });
  const unasked = roster.voters.filter(
    (voter) => voter.healthy && !answers.some(({ member }) => member === voter),
  );
  if (unasked.length > 0) return orderHashes(unasked, running, {});
  if (answers.some(({ job }) => job.state === 'running')) return undefined;

  const { last: before, agreedMs: earlierMs } = hashStateOf(cluster.record);
  const agreedMs = before?.result === 'agree' ? before.atMs : earlierMs;
  const found = judge(roster, answers);
  const { epoch } = cluster.record;
  // Safety rule 2: a comparison that proves nothing clears nobody.
  if (before && found.result === 'inconclusive' && suspectsOf(cluster.record, roster).length > 0) {
    const last = { ...before, atMs: cluster.nowMs, reason: found.reason };
    return act(
      { record: { hashes: { epoch, last, agreedMs } }, quiet: true },
      describeFinding({ ...last, ...found }),
    );
  }
  const shapeOf = (finding: typeof found): string =>
    [finding.result, ...finding.members.map(({ id }) => id)].join();
  const times = before && shapeOf(before) === shapeOf(found) ? before.times + 1 : 1;
  const last = { ...found, atMs: cluster.nowMs, revision: running.revision, times };
  const wasWrong = Boolean(before?.members.length);
  const quiet = times > 1 || (found.members.length === 0 && !wasWrong);
  return act({ record: { hashes: { epoch, last, agreedMs } }, quiet }, describeFinding(last));
}

function orderHashes(
  members: RosterMember[],
  comparison: Comparison,
  record: Required<Action>['record'],
): Verdict {
  const order = { kind: 'hash', jobId: jobIdOf(comparison), revision: comparison.revision } as const;
  const orders = members.map(({ name }) => ({ to: name, order }));
  return act({ record, orders, together: true, quiet: true }, "comparing the members' data");
}

function jobIdOf({ id }: Comparison): string {
  return `${id}/hash`;
}
