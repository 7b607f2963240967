import type { Cluster, Roster } from '../../roster.js';
import { act, tell, wait, type Verdict } from '../../verdict.js';
import type { Maintenance } from '../kind.js';
import { isDefragmenting, roundIn, spaceStateOf, type DefragRound, type LastRound } from './state.js';
import { beginRound, defragment, endRound } from './steps.js';
import { fullnessOf, hasRoom, usageOf, usagesOf } from '../../space.js';

const SHORTEST_REST_MS = 5000;
/** Clients cannot write meanwhile, and a round seems to have taken hours if the clock was set during it. */
const LONGEST_REST_MS = 5 * 60_000;
/** Expiring leases keep moving the revision, and must not keep the members defragmenting. */
const REST_PER_WORK = 3;
/** How long a round that was begun for another reason may keep the alarm's own waiting. */
const OTHER_ROUND_MS = 30_000;

/** Under a NOSPACE alarm: compact, defragment, and clear the alarm only if that has made room. */
export function recoverSpace(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const { alarms = [], revision } = roster.witness.probe.status ?? {};
  const noSpace = alarms.filter(({ type }) => type === 'NOSPACE');
  if (noSpace.length === 0 || !usageOf(roster.witness)) return undefined;
  const maintain = (verdict: Verdict): Maintenance => ({
    kind: 'alarm',
    description: 'clear the NOSPACE alarm',
    verdict,
  });
  // Disarming either alarm lifts the restrictions of both.
  if (noSpace.length < alarms.length)
    return maintain(
      wait('a CORRUPT alarm is raised too', 'find its cause, and then run `etcdctl alarm disarm`'),
    );

  const round = roundIn(cluster.record);
  const { last } = spaceStateOf(cluster.record);
  const full = usagesOf(roster).find((usage) => !hasRoom(usage));
  if (!full) {
    // A raised quota counts once etcd runs with it.
    if (roster.voters.some(({ report }) => report?.process.settingsStale || isDefragmenting(report)))
      return undefined;
    const action = tell(roster.witness.name, { kind: 'disarm', alarms: noSpace });
    const space = { epoch: cluster.record.epoch };
    return maintain(act({ ...action, record: { space } }, 'clearing the NOSPACE alarm: there is room again'));
  }
  const purpose = { cause: 'alarm', compactTo: revision } as const;
  const own = beginRound(cluster, roster, roster.voters, purpose, 'the NOSPACE alarm is raised');
  if (round) {
    const ended = own.verdict.kind === 'act' ? endStuckRound(cluster, roster, round) : undefined;
    return ended && maintain(ended);
  }
  // A member that joined during the last round has had no turn.
  const hasNewcomer = roster.voters.some(({ id }) => !last?.memberIds?.includes(id));
  const mayWinMore = last?.error !== undefined || revision !== last?.compactedTo || hasNewcomer;
  if (last?.cause !== 'alarm' || (mayWinMore && hasRested(last, cluster.nowMs))) return own;
  if (last.error)
    return maintain(wait(`no space could be freed: ${last.error}`, 'fix that; the leader then tries again'));
  return maintain(
    wait(
      `the NOSPACE alarm stays: even compacted and defragmented, ${fullnessOf(full)}`,
      'delete keys, which etcd still allows; their space is then reclaimed by itself',
      'or restart each daemon with a larger --quota-backend-bytes',
    ),
  );
}

/** The alarm's round needs no backup, and less disk once it has compacted. */
function endStuckRound(cluster: Cluster, roster: Roster, round: DefragRound): Verdict | undefined {
  if (round.cause === 'alarm' || Math.abs(cluster.nowMs - round.startedMs) <= OTHER_ROUND_MS)
    return undefined;
  const stuck = defragment(cluster, roster)?.verdict;
  if (stuck?.kind !== 'wait') return undefined;
  const message = `the defragmentation is cancelled, so that the NOSPACE alarm can be cleared: ${stuck.reason}`;
  const result = round.cause === 'operator' ? 'cancelled' : 'done';
  return act(endRound(cluster, round, { result, message, advice: stuck.advice }), message);
}

function hasRested(last: LastRound, nowMs: number): boolean {
  const workMs = last.endedMs - last.startedMs;
  const restMs = Math.min(LONGEST_REST_MS, Math.max(SHORTEST_REST_MS, workMs * REST_PER_WORK));
  return Math.abs(nowMs - last.endedMs) >= restMs;
}
