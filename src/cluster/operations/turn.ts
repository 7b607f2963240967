import { conditionsOf } from '../condition.js';
import { countOf, listOf } from '../phrases.js';
import { quorumOf } from '../quorum.js';
import { etcdLeaderOf, unfitBesides, type Cluster, type Roster, type RosterMember } from '../roster.js';
import { explainShortage, sparesOf } from '../repair/spares.js';
import { suspectsOf } from './compare/finding.js';
import { act, pass, tell, wait, type Action, type Verdict } from '../verdict.js';

/** Work that takes each of some voters out of service for a moment. */
export interface Round {
  /** The voters that have not had their turn. */
  due: RosterMember[];
  /** Such as `restarting etcd-b`. */
  doing(name: string): string;
  /** `others` are the voters that must go on serving, for the receiver to check again. */
  step(member: RosterMember, others: string[]): Action;
}

/** Safety rule 5: one voter at a time, while all the rest are fit, and the etcd leader last, once another leads. */
export function takeTurn(cluster: Cluster, roster: Roster, round: Round): Verdict {
  const [member] = inTurnOrder(roster, round.due);
  if (!member) return pass;
  const held = holdForOutage(cluster, roster) ?? holdForOthers(cluster, roster, member);
  if (held) return held;
  if (!member.report || member.report.busy) return wait(conditionsOf(cluster.daemons, [member.name]));
  const others = roster.voters.filter(({ id }) => id !== member.id).map(({ name }) => name);
  const step = round.step(member, others);
  const restarts = step.orders?.some(({ order }) => order.kind === 'restart');
  const outage = outageOf(roster);
  return (
    (restarts && member.healthy ? holdForDivergence(cluster, roster) : undefined) ??
    passLeadership(roster, member, round.due) ??
    act(step, `${round.doing(member.name)}${outage ? `; ${outage}` : ''}`)
  );
}

/** One that is down already costs nothing, so it goes first. */
export function inTurnOrder(roster: Roster, due: RosterMember[]): RosterMember[] {
  const rank = (member: RosterMember): number =>
    member.id === etcdLeaderOf(roster)?.id ? 2 : Number(member.healthy);
  return due.toSorted((a, b) => rank(a) - rank(b));
}

/** What a plan must say where no voter can be spared. */
export function outageOf({ voters: { length } }: Roster): string | undefined {
  if (length - 1 >= quorumOf(length)) return undefined;
  return `with ${countOf(length, 'voter')}, clients are not served until it is back`;
}

/** A wait, unless every other voter is fit and likely to stay so. */
export function holdForOthers(cluster: Cluster, roster: Roster, member: RosterMember): Verdict | undefined {
  const unfit = unfitBesides(roster, member.name);
  const down = unfit.filter(({ healthy }) => !healthy).map(({ name }) => name);
  if (down.length > 0) return wait(`no other voter may stop; ${conditionsOf(cluster.daemons, down)}`);
  if (unfit.length > 0) return wait(`${listOf(unfit)} must catch up before ${member.name} stops`);
  const shaky = roster.voters.filter(({ id, report }) => id !== member.id && report?.process.failures);
  if (shaky.length > 0) return wait(`etcd on ${listOf(shaky)} exited a moment ago, and must first stay up`);
  const working = roster.voters.filter(({ report }) => report?.jobs.some(({ state }) => state === 'running'));
  return working.length > 0 ? wait(`${listOf(working)} must first finish what it is doing`) : undefined;
}

/** From 3.5 even a sound member refuses to start beside one whose data differs. */
function holdForDivergence({ record }: Cluster, roster: Roster): Verdict | undefined {
  const suspects = suspectsOf(record, roster);
  // Among mixed versions no comparison is made, so only finishing the roll can settle it.
  const versions = new Set(roster.voters.map(({ report }) => report?.probe.status?.version));
  if (suspects.length === 0 || versions.size > 1) return undefined;
  return wait(`no member is restarted while the data on ${listOf(suspects)} differs`);
}

/** For a step that leaves fewer copies of the data, which could then all be wrong ones. */
export function holdForAgreement({ record }: Cluster, roster: Roster, step: string): Verdict | undefined {
  const suspects = suspectsOf(record, roster);
  if (suspects.length === 0) return undefined;
  return wait(
    `${step} could keep the wrong data, since that on ${listOf(suspects)} differs`,
    'run `etcd-manager-ctl member replace` for each member that is wrong',
  );
}

/** An outage is no longer unavoidable once the missing voters have joined. */
function holdForOutage(cluster: Cluster, roster: Roster): Verdict | undefined {
  const { spec } = cluster;
  const { length } = roster.voters;
  if (!outageOf(roster) || spec.memberCount <= Math.max(length, 2)) return undefined;
  const shortage = sparesOf(cluster, roster).length > 0 ? pass : explainShortage(cluster, roster);
  return shortage.kind === 'wait'
    ? wait(`stopping a voter would be an outage: ${shortage.reason}`, ...shortage.advice)
    : wait(`with ${length} of ${countOf(spec.memberCount, 'voter')}, stopping one would be an outage`);
}

/** Stopping the etcd leader would cost an election. The heir is, if possible, one that will not be next. */
export function passLeadership(
  roster: Roster,
  member: RosterMember,
  due: RosterMember[],
): Verdict | undefined {
  if (etcdLeaderOf(roster)?.id !== member.id) return undefined;
  const heirs = roster.voters.filter(({ id, healthy }) => healthy && id !== member.id);
  const heir = heirs.find((each) => !due.includes(each)) ?? heirs[0];
  return (
    heir &&
    act(
      tell(member.name, { kind: 'move-leader', to: heir.id }),
      `moving etcd's leadership from ${member.name} to ${heir.name}`,
    )
  );
}
