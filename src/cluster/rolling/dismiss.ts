import { conditionsOf } from '../condition.js';
import { quorumRemainsWithout, type Cluster, type Roster, type RosterMember } from '../roster.js';
import { removeMember } from '../rules/repair.js';
import { wait, type Verdict } from '../verdict.js';
import { handOver, holdForOthers } from './turn.js';

/** Safety rule 5: a dead voter leaves if a healthy quorum remains, and a living one if all the rest are fit. */
export function holdDismissal(cluster: Cluster, roster: Roster, member: RosterMember): Verdict | undefined {
  if (member.healthy) return holdForOthers(cluster, roster, member);
  if (quorumRemainsWithout(roster, member)) return undefined;
  const down = roster.voters.filter(({ healthy }) => !healthy).map(({ name }) => name);
  return wait(`removing ${member.name} needs a healthy quorum; ${conditionsOf(cluster.daemons, down)}`);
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
    (member.healthy ? handOver(roster, member, leavers) : undefined) ??
    removeMember(roster, member, reason)
  );
}
