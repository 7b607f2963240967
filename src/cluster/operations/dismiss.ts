import { conditionsOf } from '../condition.js';
import { listOf } from '../phrases.js';
import {
  quorumRemainsWithout,
  unhealthyVoters,
  type Cluster,
  type Roster,
  type RosterMember,
} from '../roster.js';
import { removeMember } from '../repair/members.js';
import { refusesToStart, suspectsOf } from './compare/finding.js';
import { wait, type Verdict } from '../verdict.js';
import { passLeadership, holdForOthers } from './turn.js';

/** Safety rule 5: a dead voter leaves if a healthy quorum remains, and a living one if all the rest are fit. */
export function holdDismissal(cluster: Cluster, roster: Roster, member: RosterMember): Verdict | undefined {
  const refusing = keptOutBy(cluster, roster, member);
  if (member.healthy && refusing.length === 0) return holdForOthers(cluster, roster, member);
  if (quorumRemainsWithout(roster, member)) return undefined;
  if (refusing.length > 0) {
    return wait(
      `${listOf(refusing)} refuses to start beside ${member.name}, whose data differs, and removing that one needs a healthy quorum`,
      `stop the daemon on ${member.name} until it has been removed; clients are not served until ${listOf(refusing)} has started`,
    );
  }
  const down = unhealthyVoters(roster);
  return wait(`removing ${member.name} needs a healthy quorum; ${conditionsOf(cluster.daemons, down)}`);
}

/** The voters that are down only because this suspect runs. Waiting for them before it leaves would never end. */
function keptOutBy({ record }: Cluster, roster: Roster, member: RosterMember): RosterMember[] {
  const down = roster.voters.filter(({ healthy }) => !healthy);
  const isSuspect = suspectsOf(record, roster).includes(member);
  return member.healthy && isSuspect && down.every(refusesToStart) ? down : [];
}

/** The next step towards removing the first of the leavers. Repair then frees its seat and sets its data aside. */
export function dismiss(
  cluster: Cluster,
  roster: Roster,
  leavers: [RosterMember, ...RosterMember[]],
  reason: string,
): Verdict {
  const [member] = leavers;
  return (
    holdDismissal(cluster, roster, member) ??
    (member.healthy ? passLeadership(roster, member, leavers) : undefined) ??
    removeMember(roster, member, reason)
  );
}
