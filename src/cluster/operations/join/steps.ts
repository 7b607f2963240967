import { formatDuration } from '../../../runtime/duration.js';
import { conditionOf, conditionsOf, fullDiskOf, isDiskFull } from '../../condition.js';
import { reportOf, reportsOf } from '../../observation.js';
import { byName, countOf, listOf } from '../../phrases.js';
import { interruptJoin } from '../../repair/members.js';
import { diskIdOf } from '../../report.js';
import { drop, keep, newEntry } from '../actions.js';
import { hashStateOf } from '../compare/state.js';
import { importIn } from '../import/state.js';
import type { OperationKind } from '../kind.js';
import { passLeadership } from '../turn.js';
import { joinsAsLearner } from '../../etcd-versions.js';
import {
  etcdLeaderOf,
  lagOf,
  MAX_LAG,
  quorumRemainsWithout,
  unfitBesides,
  type Cluster,
  type Roster,
  type RosterMember,
} from '../../roster.js';
import { minorOf } from '../../spec.js';
import { suspectsOf, withoutSuspect } from '../compare/finding.js';
import { act, pass, tell, wait, type Verdict } from '../../verdict.js';
import { isJoinHeld, runningVersion, sparesOf } from '../../repair/spares.js';
import { joinProgress, joinSchema, type JoinOperation } from './state.js';

const FAILED_STARTS = 4;
const JOIN_DEADLINE_MS = 2 * 60_000;
/** The deadline grows with the database, which must arrive at no less than this. */
const SLOWEST_BYTES_PER_MS = 2000;

export const JOIN: OperationKind<JoinOperation> = {
  kind: 'join',
  schema: joinSchema,
  scope: 'repair',
  steps: { beforeRepair: (cluster, state) => interruptJoin(cluster, state) ?? continueJoin(cluster, state) },
  progress: joinProgress,
};

export function beginJoin(cluster: Cluster, roster: Roster): Verdict {
  const [spare] = sparesOf(cluster, roster);
  if (!spare || roster.voters.length >= cluster.spec.memberCount || isJoinHeld(cluster, roster)) return pass;
  // etcd adds nobody while a voter is out of reach.
  if (unfitBesides(roster, spare.name).length > 0 || roster.members.some((member) => member.isLearner))
    return pass;
  const moving = deposeSuspect(cluster, roster);
  if (moving) return moving;
  const joiner = { name: spare.name, diskId: diskIdOf(spare.disk) ?? '', urls: spare.urls };
  const etcdVersion = runningVersion(cluster, roster);

  return act(
    keep<JoinOperation>({ ...newEntry(cluster, 'join'), exclusive: true, etcdVersion, joiner }),
    `${spare.name} will join: the cluster has ${roster.voters.length} of ${countOf(cluster.spec.memberCount, 'voter')}`,
  );
}

/** The etcd leader sends the joiner its data, so it must not be one that differs from the majority. */
function deposeSuspect({ record }: Cluster, roster: Roster): Verdict | undefined {
  const suspects = hashStateOf(record).last?.result === 'differ' ? suspectsOf(record, roster) : [];
  const leader = suspects.find((suspect) => suspect === etcdLeaderOf(roster));
  return leader && suspects.length < roster.voters.length
    ? passLeadership(roster, leader, suspects)
    : undefined;
}

/** Add, start, catch up, promote. Each step is read from etcd's list and the joiner's report, so any leader can go on. */
function continueJoin(cluster: Cluster, operation: JoinOperation): Verdict {
  const { roster } = cluster;
  const { joiner } = operation;
  const report = reportOf(cluster, joiner.name);
  const isBlank = report?.disk.holds === 'nothing' && report.disk.diskId === joiner.diskId;
  if (!roster) return isBlank ? enterWithoutQuorum(cluster, operation) : pass;

  const member = roster.members.find(({ name }) => name === joiner.name);
  if (member && !member.isLearner && member.healthy && report && diskIdOf(report.disk) === joiner.diskId)
    return finish(cluster, operation);
  const failure = joinFailure(cluster, roster, operation);
  if (failure) return abandon(cluster, roster, operation, failure);
  if (!member) return addMember(cluster, roster, operation);
  if (isBlank) return enter(cluster, operation, roster.members);
  const lag = lagOf(roster, member);
  if (lag === undefined || !member.isLearner)
    return wait(`${joiner.name} is joining: ${conditionOf({ report, silence: 'it went away' })}`);
  // A learner that votes before it has caught up can stall every write.
  if (lag > MAX_LAG) return wait(`${joiner.name} is ${lag} entries behind`);
  const unfit = unfitBesides(roster, joiner.name);
  if (unfit.length > 0) return wait(`${joiner.name} becomes a voter once ${listOf(unfit)} can vote again`);
  // A follower passes a promotion on without the caller's certificate, which etcd refuses when its auth is on.
  const { name: promoter } = etcdLeaderOf(roster) ?? roster.witness;
  return act(
    tell(promoter, { kind: 'promote-member', memberIds: roster.memberIds, id: member.id }),
    `promoting ${joiner.name}, which has caught up`,
  );
}

function addMember(cluster: Cluster, roster: Roster, { joiner, etcdVersion }: JoinOperation): Verdict {
  const unfit = unfitBesides(roster, joiner.name).map(({ name }) => name);
  const notReady = reportOf(cluster, joiner.name) ? unfit : [joiner.name];
  if (notReady.length > 0)
    return wait(`${joiner.name} cannot be added yet; ${conditionsOf(cluster.daemons, notReady)}`);
  const learner = joinsAsLearner(roster.witness.probe.status?.version ?? etcdVersion, roster.voters.length);
  const outage = roster.voters.length === 1 ? ', and writes stop until it has started' : '';
  return act(
    tell(roster.witness.name, {
      kind: 'add-member',
      memberIds: roster.memberIds,
      peerUrls: joiner.urls.peer,
      learner,
    }),
    learner
      ? `adding ${joiner.name} as a learner`
      : `adding ${joiner.name} as a voter: etcd ${etcdVersion} cannot take it as a learner${outage}`,
  );
}

function enter(
  cluster: Cluster,
  { joiner, etcdVersion }: JoinOperation,
  members: Pick<RosterMember, 'name' | 'peerUrls'>[],
): Verdict {
  const nodes = members.map(({ name, peerUrls }) => ({
    name,
    urls: { client: [], quarantine: [], ...reportOf(cluster, name)?.urls, peer: peerUrls },
  }));
  const membership = {
    token: cluster.record.token,
    etcdVersion,
    nodes,
    founding: false,
    quarantined: importIn(cluster.record) !== undefined,
  };
  return act(
    tell(joiner.name, { kind: 'enter', membership }),
    `starting etcd ${etcdVersion} on ${joiner.name}`,
  );
}

/** Up to 3.4.3 the second member votes from the moment it is added, so there is no quorum until it starts. */
function enterWithoutQuorum(cluster: Cluster, operation: JoinOperation): Verdict {
  const listed = reportsOf(cluster)
    .filter(({ disk }) => disk.holds === 'member' && disk.token === cluster.record.token)
    .map(({ probe }) => probe.members ?? [])
    .find((members) =>
      members.some(
        (entry) => !entry.name && !entry.isLearner && entry.peerUrls[0] === operation.joiner.urls.peer[0],
      ),
    );
  if (!listed) return pass;
  return enter(
    cluster,
    operation,
    listed.map((entry) => ({ ...entry, name: entry.name || operation.joiner.name })),
  );
}

function joinFailure(
  cluster: Cluster,
  roster: Roster,
  { joiner, startedMs }: JoinOperation,
): string | undefined {
  const report = reportOf(cluster, joiner.name);
  const diskId = report && diskIdOf(report.disk);
  if (diskId !== undefined && diskId !== joiner.diskId) return 'its disk was replaced';
  if (report?.process.removed) return 'it was removed from the cluster';
  if (report && report.process.failures >= FAILED_STARTS)
    return `${isDiskFull(report) ? `${fullDiskOf(report)}, and ` : ''}etcd fails: ${report.process.lastError ?? 'it keeps exiting'}`;
  if (report?.disk.holds === 'member' && report.disk.damage) return conditionOf({ report });
  const deadlineMs =
    JOIN_DEADLINE_MS + (roster.witness.probe.status?.dbSizeBytes ?? 0) / SLOWEST_BYTES_PER_MS;
  if (Math.abs(cluster.nowMs - startedMs) < deadlineMs) return undefined;
  return `it was not ready after ${formatDuration(deadlineMs)} (${conditionOf({ report, silence: 'it went away' })})`;
}

function abandon(cluster: Cluster, roster: Roster, operation: JoinOperation, reason: string): Verdict {
  const { name, diskId } = operation.joiner;
  const member = roster.members.find((entry) => entry.name === name);
  // Once promoted it is a voter like any other, for the rules on dead voters to judge.
  if (member && !member.isLearner && minorOf(operation.etcdVersion) >= 4) return finish(cluster, operation);
  if (member && !member.isLearner && !quorumRemainsWithout(roster, member)) {
    return wait(`${name} could not join, and removing it needs a healthy quorum: ${reason}`);
  }
  if (member) {
    const order = { kind: 'remove-member', memberIds: roster.memberIds, id: member.id } as const;
    return act(tell(roster.witness.name, order), `dropping ${name}, which could not join: ${reason}`);
  }
  const report = reportOf(cluster, name);
  const failedJoins = cluster.record.failedJoins.filter((failure) => failure.name !== name);
  if (
    report &&
    diskIdOf(report.disk) === diskId &&
    report.process.failures + Number(report.disk.holds === 'member') > 0
  ) {
    const times = (cluster.record.failedJoins.find((failure) => failure.name === name)?.times ?? 0) + 1;
    failedJoins.push({ name, incarnation: report.incarnation, atMs: cluster.nowMs, reason, times });
  }
  return act({ ...drop(operation), record: { failedJoins } }, `${name} did not join: ${reason}`);
}

function finish({ record }: Cluster, operation: JoinOperation): Verdict {
  const { name, diskId } = operation.joiner;
  const voters = [...record.voters.filter((voter) => voter.name !== name), { name, diskId }].sort(byName);
  const failedJoins = record.failedJoins.filter((failure) => failure.name !== name);
  const hashes = withoutSuspect(record, name);
  return act({ ...drop(operation), record: { voters, failedJoins, hashes } }, `${name} is a voter`);
}
