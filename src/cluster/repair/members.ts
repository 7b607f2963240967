import { formatDuration } from '../../runtime/duration.js';
import { sameUrls } from '../membership.js';
import { reportOf, reportsOf } from '../observation.js';
import { drop } from '../operations/actions.js';
import type { JoinOperation } from '../operations/join/state.js';
import { byName } from '../phrases.js';
import { OUTAGE_MS } from '../quorum.js';
import { voterNames } from '../record.js';
import { tokenOf } from '../report.js';
import { quorumRemainsWithout, type Cluster, type Roster, type RosterMember } from '../roster.js';
import { act, pass, tell, type Action, type Verdict } from '../verdict.js';
import { holdHealing, isDamaged, noteHealing } from './healing.js';
import { isJoinHeld, sparesOf } from './spares.js';

export function removeMember(roster: Roster, member: RosterMember, reason: string, note?: Action): Verdict {
  const via = roster.voters.find((voter) => voter.healthy && voter.id !== member.id) ?? roster.witness;
  const order = { kind: 'remove-member', memberIds: roster.memberIds, id: member.id } as const;
  return act({ ...note, ...tell(via.name, order) }, `removing ${member.name}: ${reason}`);
}

export function followMovedMember({ record }: Cluster, roster: Roster): Verdict {
  // Before 3.5.31 this call would also promote a learner.
  for (const { name, id, peerUrls, report } of roster.voters) {
    if (report?.disk.holds !== 'member' || report.disk.token !== record.token || report.disk.cloned) continue;
    if (sameUrls(peerUrls, report.urls.peer) || sameUrls(peerUrls, report.nextPeerUrls ?? [])) continue;
    // Until its etcd has restarted, it is still where it was.
    if (report.process.phase !== 'running' || report.process.settingsStale) continue;
    const others = roster.voters.filter((voter) => voter.id !== id);
    // A slip in the flags would cut off one member after another, so the URLs are tried unless that could hold up a repair.
    const isTried = others.length > 0 && others.every(({ missedForMs }) => missedForMs < OUTAGE_MS);
    const trier = isTried ? others.find(({ healthy }) => healthy) : undefined;
    if (isTried && !trier) continue;
    return act(
      tell((trier ?? roster.witness).name, {
        kind: 'update-member',
        memberIds: roster.memberIds,
        id,
        peerUrls: report.urls.peer,
        ...(trier && { onlyIfReached: true }),
      }),
      `${name} has moved to ${report.urls.peer.join(', ')}`,
    );
  }
  return pass;
}

/** Proof, from the voter's own daemon, that its data is gone. Silence proves nothing. */
function proofOfLoss({ report }: Pick<RosterMember, 'report'>): string | undefined {
  if (report?.disk.holds === 'nothing') return 'it came back with a blank disk';
  if (report?.disk.holds === 'member' && report.disk.cloned)
    return 'its volume is a copy, which may have forgotten writes';
  if (report?.disk.holds === 'member' && report.disk.damage)
    return `its data is damaged: ${report.disk.damage}`;
  return undefined;
}

/** The record's voters that are not proven to have lost their data. */
export function possibleHolders(cluster: Cluster): string[] {
  return voterNames(cluster.record).filter((name) => !proofOfLoss({ report: reportOf(cluster, name) }));
}

/** A wiped member must not return under its old id, and etcd adds nobody while it is listed: so it goes first. */
export function removeDeadVoter(cluster: Cluster, roster: Roster): Verdict {
  // While no majority agrees, no spare may join, and the missing voter's data could show who is right.
  const hasSpare = sparesOf(cluster, roster).length > 0 && !isJoinHeld(cluster, roster);
  for (const voter of roster.voters.filter(
    (member) => !member.healthy && quorumRemainsWithout(roster, member),
  )) {
    const proof = proofOfLoss(voter);
    if (proof && !isDamaged(voter)) return removeMember(roster, voter, proof);
    if (proof && !holdHealing(cluster, roster, voter))
      return removeMember(roster, voter, proof, noteHealing(cluster, roster, voter));
    if (hasSpare && voter.missedForMs >= cluster.deadMemberGraceMs) {
      return removeMember(
        roster,
        voter,
        `it has been missing for over ${formatDuration(cluster.deadMemberGraceMs)} and a spare is ready`,
      );
    }
  }
  return pass;
}

/** No learner is promoted while a lost voter is listed, and no voter is removed during a join: so the join gives way. */
export function interruptJoin({ roster }: Cluster, operation: JoinOperation): Verdict | undefined {
  const { joiner } = operation;
  const lost = roster?.voters.find((voter) => proofOfLoss(voter));
  if (!roster || !lost || roster.voters.some(({ name }) => name === joiner.name)) return undefined;
  const reason = `${lost.name} has lost its data, and must be removed first`;
  const learner = roster.members.find(({ name }) => name === joiner.name);
  if (learner) return removeMember(roster, learner, reason);
  return act(drop(operation), `${joiner.name} will join later: ${reason}`);
}

/** A call to add a member can take effect after its join was given up, and would hold the only learner's place. */
export function removeStrayMember(cluster: Cluster, roster: Roster): Verdict {
  const hasStarted = (member: RosterMember): boolean =>
    Boolean(roster.witness.probe.members?.find(({ id }) => id === member.id)?.name);
  const isOurs = (member: RosterMember): boolean => cluster.daemons.some(({ name }) => name === member.name);
  const stray = roster.members.find((member) =>
    member.isLearner
      ? !hasStarted(member) || isOurs(member)
      : !hasStarted(member) && quorumRemainsWithout(roster, member),
  );
  return stray ? removeMember(roster, stray, 'it is left over from a join that did not finish') : pass;
}

/** etcd's own list is the only proof that a member's data is no longer needed. */
export function releaseRemovedMember(cluster: Cluster, roster: Roster): Verdict {
  const removed = reportsOf(cluster).find(
    ({ name, disk, probe }) =>
      tokenOf(disk) === cluster.record.token &&
      !roster.members.some((member) => member.name === name || member.id === probe.status?.memberId),
  );
  if (!removed) return pass;
  return act(
    tell(removed.name, { kind: 'leave' }),
    `${removed.name} is no longer a member; setting its data aside`,
  );
}

/** Keeps the electorate equal to etcd's voters, one seat at a time, so that any two majorities overlap. */
export function alignSeats(cluster: Cluster, roster: Roster): Verdict {
  const { record, spec } = cluster;
  for (const { name, healthy, report } of roster.voters) {
    if (!healthy || report?.disk.holds !== 'member') continue;
    const { diskId } = report.disk;
    if (record.voters.some((seat) => seat.name === name && seat.diskId === diskId)) continue;
    const voters = [...record.voters.filter((seat) => seat.name !== name), { name, diskId }].sort(byName);
    return act({ record: { voters } }, `${name} is a voter`);
  }
  const vacant = voterNames(record).filter((name) => !roster.voters.some((voter) => voter.name === name));
  const refilling = (name: string): boolean =>
    roster.voters.length < spec.memberCount && reportOf(cluster, name) !== undefined;
  const gone = vacant.find((name) => !refilling(name));
  if (gone === undefined) return pass;
  return act(
    { record: { voters: record.voters.filter((seat) => seat.name !== gone) } },
    `${gone} is no longer a voter`,
  );
}
