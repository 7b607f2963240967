import { ManagerError } from '../../../runtime/errors.js';
import { conditionsOf, hasBinary, installAdvice } from '../../condition.js';
import type { Observation } from '../../observation.js';
import { countOf, listOf } from '../../phrases.js';
import { quorumOf } from '../../quorum.js';
import { unhealthyVoters, type Cluster, type Roster, type RosterMember } from '../../roster.js';
import { holdForSameDisk, isDamaged, noteHealing } from '../../repair/healing.js';
import { beforeDivergence } from '../../repair/ways-back.js';
import { explainMissingVoter } from '../../repair/outage.js';
import { explainShortage, isJoinHeld, runningVersion, sparesOf } from '../../repair/spares.js';
import { announce, conclude, end, keep, newEntry } from '../actions.js';
import { CONFIRMATIONS, suspectsOf } from '../compare/finding.js';
import { act, both, wait, type Action, type Proposal, type Verdict } from '../../verdict.js';
import { hashStateOf } from '../compare/state.js';
import { dismiss, holdDismissal } from '../dismiss.js';
import type { Maintenance, OperationKind, OperationProgress } from '../kind.js';
import { requireReady, refusal, underWay } from '../refusals.js';
import { backUpFirst } from '../safety-backup.js';
import { replacementIn, replacementSchema, type Replacement } from './state.js';

/** How long the place of a removed member may stay empty with nobody to take it. */
const VACANCY_MS = 2 * 60_000;

export const REPLACE: OperationKind<Replacement, string> = {
  kind: 'replace',
  schema: replacementSchema,
  scope: 'members',
  excludes: ['cluster'],
  propose: proposeReplacement,
  maintenance: [replaceMember, replaceDivergedMember],
  progress,
  cancel: cancelReplacement,
};

function progress({ name, removedMs }: Replacement): OperationProgress {
  const isListed = removedMs === undefined;
  return {
    phase: isListed ? 'removing' : 'joining',
    description: `replacing ${name}`,
    cancellable: isListed,
  };
}

/**
 * Has the voter removed, its data set aside, and its place filled by its own host or a spare.
 * Not for a lone voter. It takes the place of any replacement in the record.
 */
function beginReplacement(
  cluster: Cluster,
  { name, id: memberId }: RosterMember,
  why: Pick<Replacement, 'reason' | 'suspect'>,
): Action {
  return keep({ ...newEntry(cluster, 'replace'), token: cluster.record.token, name, memberId, ...why });
}

/** Replaces a member whose data differs from that of a majority that agrees with itself. */
function replaceDivergedMember(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const { last } = hashStateOf(cluster.record);
  const suspects = suspectsOf(cluster.record, roster);
  const [member] = suspects;
  if (!last || !member || replacementIn(cluster.record)) return undefined;
  if (last.result === 'split') {
    const verdict = wait(
      `the data on ${listOf(suspects)} differs, and no majority shows which is right`,
      ...unhealthyVoters(roster).map((name) => `bring ${name} back: its data can show who is right`),
      'compare the members with etcdctl, and name each that is wrong to `member replace`',
      `or ${beforeDivergence(cluster)}`,
    );
    return { kind: 'divergence', description: 'make the members agree', verdict };
  }
  if (last.times < CONFIRMATIONS) return undefined;
  const reason = `its data differs from the majority's at revision ${last.revision}`;
  const action = both(
    beginReplacement(cluster, member, { reason, suspect: true }),
    noteHealing(cluster, roster, member),
  );
  return {
    kind: 'divergence',
    description: `replace ${member.name}`,
    verdict: holdForSameDisk(cluster, member) ?? act(action, `${member.name} will be replaced: ${reason}`),
  };
}

function replaceMember(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const replacement = replacementIn(cluster.record);
  return (
    replacement && {
      kind: 'replace',
      description: `replace ${replacement.name}`,
      verdict: nextStep(cluster, roster, replacement),
      operationId: replacement.id,
    }
  );
}

function nextStep(cluster: Cluster, roster: Roster, replacement: Replacement): Verdict {
  const { name, reason, removedMs } = replacement;
  const giveUp = (why: string): Verdict =>
    end(cluster, replacement, { result: 'cancelled', message: `${name} is not replaced: ${why}` });
  if (replacement.token !== cluster.record.token) return giveUp('the cluster has been restored since');
  const member = roster.voters.find(({ id }) => id === replacement.memberId);
  if (member) {
    if (roster.voters.length === 1) return giveUp('it is now the only voter');
    const needed = replacement.suspect ? undefined : whyNeeded(cluster, roster, member);
    if (needed) return giveUp(needed);
    const backup = replacement.suspect ? undefined : backUpFirst(cluster, replacement, 'replacement');
    return backup ?? dismiss(cluster, roster, [member], reason);
  }
  if (roster.voters.length >= cluster.spec.memberCount) {
    const message = `${name} has been replaced; the voters are ${listOf(roster.voters)}`;
    return end(cluster, replacement, { result: 'done', message });
  }
  if (removedMs === undefined)
    return act({ ...keep(replacement, { removedMs: cluster.nowMs }), quiet: true }, `${name} has left`);
  const missing = explainMissingVoter(cluster, roster);
  const isHeld = isJoinHeld(cluster, roster);
  if (missing.kind !== 'wait' && sparesOf(cluster, roster).length > 0 && !isHeld)
    return wait(`the place of ${name} is about to be filled`);
  const obstacle = missing.kind === 'wait' ? missing : explainShortage(cluster, roster);
  const hasFailed = cluster.record.failedJoins.some(({ atMs }) => atMs >= replacement.startedMs);
  // The operator must be free to ask for the next replacement, which can be what lets the joins go on.
  const isOver = isHeld || hasFailed || Math.abs(cluster.nowMs - removedMs) >= VACANCY_MS;
  if (obstacle.kind !== 'wait' || !isOver) return obstacle;
  const message = `${name} was removed, but ${obstacle.reason}`;
  return end(cluster, replacement, { result: 'failed', message, advice: obstacle.advice });
}

/** Its successor could copy the wrong data, which would then have the majority. */
function whyNeeded({ record }: Cluster, roster: Roster, member: RosterMember): string | undefined {
  const { last } = hashStateOf(record);
  const suspects = suspectsOf(record, roster);
  if (last?.result !== 'differ' || suspects.length === 0 || suspects.includes(member) || !member.healthy)
    return undefined;
  return `the data on ${listOf(suspects)} differs from the majority's, which needs ${member.name}`;
}

export function proposeReplacement(observation: Observation, name: string): Proposal {
  const { cluster, roster } = requireReady(observation);
  const member = roster.voters.find((voter) => voter.name === name);
  if (!member) {
    throw new ManagerError('not-found', `the cluster has no voter called ${name}`, {
      hint: `the voters are ${listOf(roster.voters)}`,
    });
  }
  const running = replacementIn(cluster.record);
  // A suspect's replacement waits for every dead voter, and begins again by itself afterwards.
  const waitsForIt = running?.suspect === true || (running?.removedMs === undefined && isDamaged(member));
  if (running && !(waitsForIt && running.memberId !== member.id && !member.healthy))
    throw underWay(progress(running));
  const left = roster.voters.length - 1;
  if (left === 0)
    throw refusal(`${name} has the only copy of the data`, 'run `etcd-manager-ctl resize 3` first');
  const needed = whyNeeded(cluster, roster, member);
  if (needed) throw refusal(needed, 'ask again once the members agree');
  const held = holdDismissal(cluster, roster, member);
  const isOtherDown = roster.voters.some(({ id, healthy }) => id !== member.id && !healthy);
  if (held?.kind === 'wait' && isOtherDown)
    throw refusal(held.reason, 'bring back or replace that one first');
  const successor = successorOf(cluster, roster, member);
  const spared = left - quorumOf(left);
  const begin = beginReplacement(cluster, member, {
    reason: 'an operator asked for its replacement',
    suspect: false,
  });
  const displaced = running && !running.suspect ? running : undefined;
  const message = `the replacement of ${displaced?.name} gave way to that of ${name}; ask for it again afterwards`;
  return {
    summary: `replace ${name}`,
    steps: [
      ...(displaced ? [`cancel the replacement of ${displaced.name}, which waits for ${name}`] : []),
      'take a backup',
      `remove ${name} from the cluster`,
      `set the data of ${name} aside on its volume${member.report ? '' : ', if its daemon returns'}`,
      `add ${successor} as a new member, which gets its data from the others`,
    ],
    warnings:
      spared === 0 ? [`meanwhile the cluster has ${countOf(left, 'voter')}, and survives no failure`] : [],
    action: displaced ? both(announce(cluster, displaced, { result: 'cancelled', message }), begin) : begin,
    operationId: cluster.freshToken,
  };
}

/** Its own host if that can take the place again, and otherwise a spare. */
function successorOf(cluster: Cluster, roster: Roster, { name, report }: RosterMember): string {
  const version = runningVersion(cluster, roster);
  const hasDisk = report && report.disk.holds !== 'unknown';
  if (hasDisk && hasBinary(report, version)) return name;
  const [spare] = sparesOf(cluster, roster);
  if (spare) return spare.name;
  if (hasDisk)
    throw refusal(`${name} lacks etcd ${version}, and could not join again`, installAdvice(version));
  throw refusal(
    `no daemon could take the place of ${conditionsOf(cluster.daemons, [name])}`,
    'start a daemon with a blank disk, under this name or another',
  );
}

function cancelReplacement(cluster: Cluster, replacement: Replacement): Proposal {
  const { name, id, memberId } = replacement;
  if (!cluster.roster?.voters.some((voter) => voter.id === memberId))
    throw refusal(`${name} may already have been removed`, 'the replacement can no longer be cancelled');
  const message = `the replacement of ${name} was cancelled`;
  return {
    summary: `cancel the replacement of ${name}`,
    steps: [`leave ${name} as it is`],
    warnings: [],
    action: conclude(cluster, replacement, { result: 'cancelled', message }),
    operationId: id,
  };
}
