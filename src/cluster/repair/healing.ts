// Replacing a member whose data is bad, with nobody watching. By safety rule 6 that is repair, not going back.
import { formatDuration } from '../../runtime/duration.js';
import type { EtcdAlarm } from '../etcd-facts.js';
import { CONFIRMATIONS, INCONCLUSIVE_TRIES, suspectsOf } from '../operations/compare/finding.js';
import { hashStateOf, type Finding } from '../operations/compare/state.js';
import type { Maintenance } from '../operations/kind.js';
import { listOf, timeOf } from '../phrases.js';
import { quorumRemainsWithout, type Cluster, type Roster, type RosterMember } from '../roster.js';
import { act, pass, tell, wait, type Action, type Verdict } from '../verdict.js';

/** A disk that spoils a second copy so soon is itself at fault, and would spoil a third. */
const SAME_DISK_MS = 24 * 3_600_000;

export function isDamaged({ report }: RosterMember): boolean {
  return report?.disk.holds === 'member' && !report.disk.cloned && report.disk.damage !== undefined;
}

/** Why a damaged voter stays, if it does. Its data could show who is right, so the others must first agree. */
export function holdHealing(cluster: Cluster, roster: Roster, member: RosterMember): Verdict | undefined {
  const repeated = holdForSameDisk(cluster, member);
  if (repeated) return repeated;
  const unreplaced = (why: string): Verdict =>
    wait(
      `${member.name} is not replaced unasked, since ${why}`,
      `run \`etcd-manager-ctl member replace ${member.name}\``,
    );
  if (isMixed(roster)) return unreplaced('the others run different versions, and cannot be compared');
  const finding = findingSince(cluster, member);
  if (!finding || isWorthAnotherTry(finding))
    return wait(`${member.name} is replaced once the others' data is seen to agree`);
  if (finding.result === 'split') return unreplaced(`the data on ${listOf(finding.members)} differs too`);
  return finding.reason ? unreplaced(`the others could not be compared: ${finding.reason}`) : undefined;
}

export function holdForSameDisk(cluster: Cluster, { name, id }: RosterMember): Verdict | undefined {
  const earlier = hashStateOf(cluster.record).healed?.find(
    ({ diskId, memberId, atMs }) =>
      diskId === diskOf(cluster, name) && memberId !== id && Math.abs(cluster.nowMs - atMs) < SAME_DISK_MS,
  );
  return (
    earlier &&
    wait(
      `${name} was last replaced for bad data at ${timeOf(earlier.atMs)}, and that is done unasked only once in ${formatDuration(SAME_DISK_MS)} on one disk`,
      `give ${name} a new, blank disk, and check its host's memory`,
      `or, to use the same disk again, run \`etcd-manager-ctl member replace ${name}\``,
    )
  );
}

/** Goes with the step that begins the replacement. */
export function noteHealing(cluster: Cluster, roster: Roster, { name, id: memberId }: RosterMember): Action {
  // etcd blames nobody, as 0, or whoever differs from its leader. Any other id is an operator's, or an import's freeze.
  const alarms = corruptAlarms(roster).filter((alarm) => [0n, ...roster.memberIds].includes(alarm.memberId));
  const state = hashStateOf(cluster.record);
  const others = (state.healed ?? []).filter((each) => each.name !== name);
  const entry = { name, diskId: diskOf(cluster, name), memberId, atMs: cluster.nowMs, alarms };
  return { record: { hashes: { ...state, healed: [...others, entry] } } };
}

/** Whether repair waits for a comparison, whatever the schedule says. */
export function needsComparison(cluster: Cluster, roster: Roster): boolean {
  const isOpen = (finding: Finding | undefined): boolean => !finding || isWorthAnotherTry(finding);
  const { last } = hashStateOf(cluster.record);
  const isUnconfirmed = last?.result === 'differ' && !last.reason && last.times < CONFIRMATIONS;
  if (corruptAlarms(roster).length > 0 && (!last?.underAlarm || isOpen(last) || isUnconfirmed)) return true;
  return roster.voters.some(
    (voter) =>
      isDamaged(voter) &&
      quorumRemainsWithout(roster, voter) &&
      !holdForSameDisk(cluster, voter) &&
      isOpen(findingSince(cluster, voter)),
  );
}

export function corruptAlarms({ witness }: Roster): EtcdAlarm[] {
  return witness.probe.status?.alarms.filter(({ type }) => type === 'CORRUPT') ?? [];
}

/** Writes resume as soon as the member that an alarm was put down to has left, before its place is filled. */
export function clearCorruptAlarm({ record }: Cluster, roster: Roster): Verdict {
  const state = hashStateOf(record);
  const { healed = [], last } = state;
  const standing = corruptAlarms(roster);
  const gone = healed.find(
    ({ memberId, alarms }) => alarms.length > 0 && !roster.memberIds.includes(memberId),
  );
  const isOver = last?.underAlarm && standing.length === 0;
  if (!isOver && (!gone || suspectsOf(record, roster).length > 0)) return pass;
  const alarms = standing.filter((alarm) => gone?.alarms.some(({ memberId }) => memberId === alarm.memberId));
  if (gone && alarms.length > 0) {
    return act(
      tell(roster.witness.name, { kind: 'disarm', alarms }),
      `clearing the CORRUPT alarm: ${gone.name} has left with its data, and the rest agree`,
    );
  }
  // The next alarm gets a comparison of its own.
  const hashes = {
    ...state,
    last: last && { ...last, underAlarm: undefined },
    healed: healed.map((each) => (each === gone ? { ...each, alarms: [] } : each)),
  };
  return act({ record: { hashes }, quiet: true }, 'the CORRUPT alarm is cleared');
}

/** An alarm that no majority pins on a member may be an operator's own, or about what the hashes leave out. */
export function explainCorruptAlarm({ record }: Cluster, roster: Roster): Maintenance | undefined {
  if (corruptAlarms(roster).length === 0 || suspectsOf(record, roster).length > 0) return undefined;
  const { last } = hashStateOf(record);
  const why =
    last?.underAlarm && last.result === 'agree'
      ? "the members' data agrees"
      : 'no member is known to be wrong';
  const verdict = wait(
    `etcd's CORRUPT alarm stays, since ${why}`,
    "look in etcd's logs for why it was raised, and then run `etcdctl alarm disarm`",
  );
  return { kind: 'alarm', description: 'clear the CORRUPT alarm', verdict };
}

/** Releases differ in what a compaction keeps, so their hashes do not compare. */
export function isMixed({ voters }: Roster): boolean {
  return (
    new Set(voters.flatMap(({ healthy, report }) => (healthy && report?.probe.status?.version) || [])).size >
    1
  );
}

/** The last comparison, if it ended after the member stopped serving. */
function findingSince({ record, nowMs }: Cluster, { missedForMs }: RosterMember): Finding | undefined {
  const { last } = hashStateOf(record);
  return last && Math.abs(nowMs - last.atMs) <= missedForMs ? last : undefined;
}

function isWorthAnotherTry({ result, times }: Finding): boolean {
  return result === 'inconclusive' && times < INCONCLUSIVE_TRIES;
}

function diskOf({ record }: Cluster, name: string): string {
  return record.voters.find((voter) => voter.name === name)?.diskId ?? '';
}
