import * as z from 'zod';
import { invalid } from '../../../runtime/errors.js';
import { conditionsOf } from '../../condition.js';
import type { Observation } from '../../observation.js';
import { byName, countOf, listOf } from '../../phrases.js';
import type { Report } from '../../report.js';
import type { Cluster, Roster, RosterMember } from '../../roster.js';
import { explainMissingVoter } from '../../repair/outage.js';
import { explainShortage, isJoinHeld, runningVersion, sparesOf } from '../../repair/spares.js';
import { act, both, wait, type Proposal, type Verdict } from '../../verdict.js';
import { conclude, end, keep, setSpec, newEntry } from '../actions.js';
import { dismiss } from '../dismiss.js';
import { exclusiveIn, finderOf, operationSchema } from '../entry.js';
import type { Maintenance, OperationKind, OperationProgress } from '../kind.js';
import { requireReady, refusal, underWay } from '../refusals.js';
import { joinsAsLearner } from '../../etcd-versions.js';
import { backUpFirst } from '../safety-backup.js';
import { holdForAgreement } from '../turn.js';

const SIZES = [1, 3, 5, 7];
/** A voter that is only restarting must not be chosen to leave for that reason. */
const BLIP_MS = 5000;

const resizeSchema = operationSchema.extend({
  kind: z.literal('resize'),
  from: z.int(),
  to: z.int(),
  backup: z.string().optional(),
});
type Resize = z.infer<typeof resizeSchema>;

export const resizeIn = finderOf<Resize>('resize');

export const RESIZE: OperationKind<Resize, number> = {
  kind: 'resize',
  schema: resizeSchema,
  scope: 'members',
  excludes: ['cluster'],
  propose: proposeResize,
  maintenance: [resizeCluster],
  progress,
  cancel: cancelResize,
};

function progress({ from, to }: Resize): OperationProgress {
  const description = `going from ${from} to ${countOf(to, 'voter')}`;
  return { phase: to < from ? 'shrinking' : 'growing', description, cancellable: true };
}

/** Joins need no more than the spec. This removes voters, and sees an operator's request to its end. */
function resizeCluster(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const { memberCount } = cluster.spec;
  const running = resizeIn(cluster.record);
  if (!running && roster.voters.length <= memberCount) return undefined;
  const resize = running ?? newResize(cluster, roster, memberCount);
  const description = `go from ${resize.from} to ${countOf(resize.to, 'voter')}`;
  const verdict = running
    ? nextStep(cluster, roster, resize)
    : act(keep(resize), `the cluster will ${description}`);
  return { kind: 'resize', description, verdict, operationId: running?.id };
}

function newResize(cluster: Cluster, roster: Roster, to: number): Resize {
  return { ...newEntry(cluster, 'resize'), from: roster.voters.length, to };
}

function nextStep(cluster: Cluster, roster: Roster, resize: Resize): Verdict {
  const wanted = countOf(cluster.spec.memberCount, 'voter');
  if (cluster.spec.memberCount !== resize.to)
    return end(cluster, resize, {
      result: 'cancelled',
      message: `the resize ends: the spec now asks for ${wanted}`,
    });
  const [first, ...rest] = leaversOf(roster.voters, resize.to);
  if (first) {
    const isKnown = cluster.daemons.some(({ name }) => name === first.name);
    const mayReturn = !first.healthy && isKnown && first.missedForMs < BLIP_MS;
    return (
      holdForAgreement(cluster, roster, 'shrinking') ??
      backUpFirst(cluster, resize, 'resize') ??
      (mayReturn
        ? wait(conditionsOf(cluster.daemons, [first.name]))
        : dismiss(cluster, roster, [first, ...rest], `the spec asks for ${wanted}`))
    );
  }
  if (roster.voters.length === resize.to)
    return end(cluster, resize, {
      result: 'done',
      message: `the cluster has ${wanted}: ${listOf(roster.voters)}`,
    });
  const missing = explainMissingVoter(cluster, roster);
  if (missing.kind === 'wait') return missing;
  if (sparesOf(cluster, roster).length > 0 && !isJoinHeld(cluster, roster))
    return wait('the next member is about to join');
  const shortage = explainShortage(cluster, roster);
  const hasFailed = cluster.record.failedJoins.some(({ atMs }) => atMs >= resize.startedMs);
  if (shortage.kind !== 'wait' || !hasFailed) return shortage;
  return end(cluster, resize, { result: 'failed', message: shortage.reason, advice: shortage.advice });
}

const zoneOf = ({ report }: { report: Report | undefined }): string | undefined => report?.host.zone;

/** In the order in which they leave: the dead, and then the last by name in the fullest zone. */
function leaversOf(voters: RosterMember[], size: number): RosterMember[] {
  const crowding = (member: RosterMember): number =>
    voters.filter((other) => zoneOf(other) === zoneOf(member)).length;
  const [leaver, ...staying] = voters.toSorted(
    (a, b) => Number(a.healthy) - Number(b.healthy) || crowding(b) - crowding(a) || byName(b, a),
  );
  return leaver && voters.length > size ? [leaver, ...leaversOf(staying, size)] : [];
}

/** The spares in the order in which they would join, as if each one before had. */
function joinersOf(cluster: Cluster, roster: Roster, size: number): RosterMember[] {
  const [report] = sparesOf(cluster, roster);
  if (!report || roster.voters.length >= size) return [];
  const joiner = {
    name: report.name,
    id: 0n,
    peerUrls: [],
    isLearner: false,
    report,
    healthy: true,
    missedForMs: 0,
  };
  const grown = { ...roster, members: [...roster.members, joiner], voters: [...roster.voters, joiner] };
  return [joiner, ...joinersOf(cluster, grown, size)];
}

export function proposeResize(observation: Observation, size: number): Proposal {
  if (!SIZES.includes(size)) {
    throw invalid(
      `a cluster has 1, 3, 5 or 7 voters, not ${size}`,
      'an even number survives no more failures than the odd number below it',
    );
  }
  const { cluster, roster } = requireReady(observation);
  const { record, spec } = cluster;
  const running = resizeIn(record);
  if (running && running.to !== size) throw underWay(progress(running));
  const wanted = countOf(size, 'voter');
  if (size === roster.voters.length && size === spec.memberCount)
    return { summary: `the cluster already has ${wanted}`, steps: [], warnings: [] };

  // Asking again gives a host whose join failed another try at once.
  const forgiven = {
    ...cluster,
    spec: { ...spec, memberCount: size },
    record: { ...record, failedJoins: [] },
  };
  const joiners = joinersOf(forgiven, roster, size);
  const leavers = leaversOf(roster.voters, size);
  const voters = [...roster.voters, ...joiners].filter((voter) => !leavers.includes(voter));
  if (voters.length < size && !exclusiveIn(record)) {
    const shortage = explainShortage(forgiven, {
      ...roster,
      voters,
      members: [...roster.members, ...joiners],
    });
    const hints =
      shortage.kind === 'wait' ? [shortage.reason.replace(/^.*?, and /, ''), ...shortage.advice] : [];
    throw refusal(`only ${voters.length} of ${wanted} are available`, hints.join('; '));
  }
  const resize = running ?? newResize(cluster, roster, size);
  const version = roster.witness.probe.status?.version ?? runningVersion(cluster, roster);
  return {
    summary:
      roster.voters.length === size ? `stay at ${wanted}` : `go from ${roster.voters.length} to ${wanted}`,
    steps: [
      `set the spec to ${wanted}`,
      ...(leavers.length > 0 ? ['take a backup'] : []),
      ...leavers.map(({ name, healthy }) =>
        healthy ? `remove ${name}, and set its data aside on its volume` : `remove ${name}, which is down`,
      ),
      ...joiners.map(({ name }, index) =>
        joinsAsLearner(version, roster.voters.length + index)
          ? `add ${name} as a learner, and promote it once it has caught up`
          : `add ${name} as a voter`,
      ),
    ],
    warnings: [
      ...(size === 1 ? ['a lone voter survives no failure, and each of its restarts is an outage'] : []),
      ...(!joinsAsLearner(version, 1) && roster.voters.length === 1 && size > 1
        ? [`etcd ${version} cannot take the second member as a learner, so writes stop until it has started`]
        : []),
      ...zoneWarnings(voters),
    ],
    action: both(setSpec(forgiven.spec), keep(resize), { record: { failedJoins: [] } }),
    operationId: resize.id,
  };
}

function zoneWarnings(voters: RosterMember[]): string[] {
  const zones = voters.flatMap((voter) => zoneOf(voter) ?? []);
  const fullest = zones.find((zone) => zones.filter((each) => each === zone).length * 2 > voters.length);
  return fullest && voters.length > 1
    ? [`most voters will be in ${fullest}, so losing that zone loses quorum`]
    : [];
}

function cancelResize(cluster: Cluster, resize: Resize): Proposal {
  const before = countOf(resize.from, 'voter');
  const spec = { ...cluster.spec, memberCount: resize.from };
  const message = `the resize was cancelled, and the spec asks for ${before} again`;
  return {
    summary: `cancel the resize to ${countOf(resize.to, 'voter')}`,
    steps: [`set the spec back to ${before}, which undoes what has been done`],
    warnings: [],
    action: both(setSpec(spec), conclude(cluster, resize, { result: 'cancelled', message })),
    operationId: resize.id,
  };
}
