import type { EtcdMember } from './etcd-facts.js';
import { valueOf } from './known.js';
import { sameUrls } from './membership.js';
import { reportsOf, type DaemonView, type Observation } from './observation.js';
import { joinIn } from './operations/join/state.js';
import { byName, namesOf } from './phrases.js';
import { quorumOf } from './quorum.js';
import type { ClusterRecord } from './record.js';
import { tokenOf, type Report } from './report.js';
import { specProblem, type ClusterSpec } from './spec.js';

/** An entry of etcd's member list, beside what its daemon says. */
export interface RosterMember extends EtcdMember {
  report: Report | undefined;
  /** It has just served a linearizable read as this very member, and no order is about to change it. */
  healthy: boolean;
  missedForMs: number;
}

/** etcd's membership as a quorum has just confirmed it. */
export interface Roster {
  members: RosterMember[];
  voters: RosterMember[];
  /** The member whose list this is: the one to send membership changes to. */
  witness: Report;
  memberIds: bigint[];
}

/** An observation of a cluster that has a record, which is what most rules need. */
export interface Cluster extends Observation {
  record: ClusterRecord;
  spec: ClusterSpec;
  /** Absent while no member of this epoch serves. */
  roster: Roster | undefined;
}

export function clusterOf(observation: Observation, record: ClusterRecord): Cluster {
  const stored = valueOf(observation.store.spec);
  const spec = stored && !specProblem(stored) ? stored : record.spec;
  return { ...observation, record, spec, roster: rosterOf(observation, record.token) };
}

export function rosterOf(observation: Observation, token: string): Roster | undefined {
  const applied = (report: Report): bigint => report.probe.status?.appliedIndex ?? 0n;
  const [witness] = reportsOf(observation)
    .filter((report) => tokenOf(report.disk) === token && report.probe.serving && report.probe.members)
    .sort((a, b) => Number(applied(b) - applied(a)));
  if (!witness) return undefined;
  const members = (witness.probe.members ?? [])
    .map((entry) => {
      const daemon = daemonOf(observation, entry);
      const report = daemon?.report;
      const isThisMember = report?.probe.status?.memberId === entry.id && tokenOf(report.disk) === token;
      return {
        ...entry,
        name: daemon?.name ?? (entry.name || entry.id.toString(16)),
        report,
        healthy: isThisMember && report.probe.serving && !report.busy,
        missedForMs: daemon?.missedForMs ?? 0,
      };
    })
    .sort(byName);
  const voters = members.filter((member) => !member.isLearner);
  return { members, voters, witness, memberIds: members.map((member) => member.id) };
}

/** A member that has never started has no name yet, and is known by its peer URLs. */
function daemonOf({ daemons, record }: Observation, entry: EtcdMember): DaemonView | undefined {
  const joiner = joinIn(record)?.joiner;
  const name = entry.name || (joiner && sameUrls(joiner.urls.peer, entry.peerUrls) ? joiner.name : undefined);
  return daemons.find((daemon) => daemon.name === name);
}

/** A member may trail by this many entries and still count as caught up: a moment's traffic. */
export const MAX_LAG = 1000n;

/** How many entries the member has yet to apply. Undefined if it does not say. */
export function lagOf(roster: Roster, member: RosterMember): bigint | undefined {
  const own = member.report?.probe.status;
  const newest = roster.witness.probe.status;
  if (!own || !newest || own.memberId !== member.id) return undefined;
  return newest.appliedIndex > own.appliedIndex ? newest.appliedIndex - own.appliedIndex : 0n;
}

export function unhealthyVoters(roster: Roster): string[] {
  return namesOf(roster.voters.filter(({ healthy }) => !healthy));
}

/** The voters, other than the one named, that are not both healthy and caught up. */
export function unfitBesides(roster: Roster, name: string): RosterMember[] {
  const isFit = (voter: RosterMember): boolean => voter.healthy && (lagOf(roster, voter) ?? 0n) <= MAX_LAG;
  return roster.voters.filter((voter) => voter.name !== name && !isFit(voter));
}

/** The removal must commit among today's voters without the leaver, so their quorum is the one that counts. */
export function quorumRemainsWithout(roster: Roster, leaver: RosterMember): boolean {
  const staying = roster.voters.filter((voter) => voter.healthy && voter.id !== leaver.id);
  return staying.length >= quorumOf(roster.voters.length);
}

export function etcdLeaderOf(roster: Roster): RosterMember | undefined {
  return roster.members.find((member) => member.id === roster.witness.probe.status?.leaderId);
}
