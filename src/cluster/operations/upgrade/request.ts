import { invalid } from '../../../runtime/errors.js';
import { hasBinary } from '../../condition.js';
import type { Observation } from '../../observation.js';
import { listOf } from '../../phrases.js';
import { etcdLeaderOf, type Cluster, type Roster } from '../../roster.js';
import { sparesOf } from '../../repair/spares.js';
import { bareVersion, minorOf, specProblem } from '../../spec.js';
import { both, type Proposal } from '../../verdict.js';
import { keep, setSpec } from '../actions.js';
import type { OperationKind, OperationProgress } from '../kind.js';
import { needsReadyData } from './readiness.js';
import { requireReady, refusal, underWay } from '../refusals.js';
import { rollBackFailedMember } from './rollback.js';
import { routeTo, versionOf, type Route } from './route.js';
import { inTurnOrder, outageOf } from '../turn.js';
import { upgradeIn, upgradeSchema, type Upgrade } from './state.js';
import { moveToVersion, newUpgrade } from './steps.js';
import { compareVersions, directionOf, faultWarnings } from '../../etcd-versions.js';

export const UPGRADE: OperationKind<Upgrade, string> = {
  kind: 'upgrade',
  schema: upgradeSchema,
  scope: 'members',
  excludes: ['cluster'],
  propose: proposeUpgrade,
  steps: { beforeRepair: rollBackFailedMember },
  maintenance: [moveToVersion],
  progress,
  cancel: cancelUpgrade,
};

function progress({ from, to, cancelled, failure, backup, checked }: Upgrade): OperationProgress {
  return {
    phase: failure ? 'stopping' : backup ? 'rolling' : checked.length > 0 ? 'backing-up' : 'checking',
    description: cancelled
      ? `going back to etcd ${to}`
      : `the ${directionOf(from, to)} from etcd ${from} to ${to}`,
    cancellable: !cancelled && !failure,
    warnings: faultWarnings(to),
  };
}

export function proposeUpgrade(observation: Observation, etcdVersion: string): Proposal {
  const problem = specProblem({ memberCount: 1, etcdVersion });
  if (problem) throw invalid(problem, 'nothing was changed. Name a release such as 3.5.30');
  const { cluster, roster } = requireReady(observation);
  const { record, spec } = cluster;
  const to = bareVersion(etcdVersion);
  const running = upgradeIn(record);
  if (running && running.to !== to) throw underWay(progress(running));
  const route = routeTo(cluster, roster, to);
  if (!route && !running && bareVersion(spec.etcdVersion) === to)
    return { summary: `the cluster already runs etcd ${to}`, steps: [], warnings: [] };
  if (route?.obstacle) throw refusal(route.obstacle.reason, route.obstacle.advice.join('; '));
  const upgrade = running ?? newUpgrade(cluster, route?.from ?? to, to);
  return {
    summary: route ? `${directionOf(route.from, to)} from etcd ${route.from} to ${to}` : `stay on etcd ${to}`,
    steps: [`set the spec to etcd ${to}`, ...(route ? stepsOf(roster, route) : [])],
    warnings: route ? [...risksOf(cluster, roster, route, to), ...faultWarnings(to)] : [],
    action: both(setSpec({ ...spec, etcdVersion: to }), keep(upgrade), {
      record: { failedUpgrade: undefined },
    }),
    operationId: upgrade.id,
  };
}

function stepsOf(roster: Roster, { from, hops }: Route): string[] {
  const steps = [
    `check that etcd ${listOf(hops.map(({ version }) => version))} can run on every host`,
    'take a backup',
  ];
  hops.forEach(({ version, how, due }, index) => {
    const minor = minorOf(version);
    if (how === 'offline-copy') {
      steps.push(
        'check that no member has v2 keys, which a copy would drop',
        'shut clients out',
        `copy every key and lease to new members on etcd ${version}, at a higher revision, and keep the old data aside`,
        'compare the members, and let clients in',
      );
      return;
    }
    if (how === 'downgrade-api') steps.push(`have etcd prepare its data for 3.${minor}`);
    if (needsReadyData(hops[index - 1]?.version ?? from, version))
      steps.push(
        `check that each member's data suits 3.${minor}, and fix what can be fixed without losing data`,
      );
    // Who leads in a later hop depends on who takes over in this one.
    if (index > 0)
      steps.push(`restart ${listOf(due)} on etcd ${version}, one at a time and the etcd leader last`);
    for (const member of index === 0 ? inTurnOrder(roster, due) : []) {
      if (member === etcdLeaderOf(roster) && roster.voters.length > 1)
        steps.push(`move etcd's leadership away from ${member.name}`);
      steps.push(`restart ${member.name} on etcd ${version}, and wait until it has caught up`);
    }
    if (minor > minorOf(hops[index - 1]?.version ?? from))
      steps.push(`wait for etcd's cluster version to rise to 3.${minor}`);
  });
  const last = hops.at(-1);
  if (last?.how === 'downgrade-api') steps.push(`take a backup on etcd ${last.version}`);
  return steps;
}

function risksOf(cluster: Cluster, roster: Roster, { from, hops }: Route, to: string): string[] {
  const outage = hops.some(({ how }) => how !== 'offline-copy') && outageOf(roster);
  const unready = sparesOf(cluster, roster).filter((spare) => !hasBinary(spare, to));
  const isOffline = hops.some(({ how }) => how === 'offline-copy');
  return [
    ...(outage ? [`each restart is an outage: ${outage}`] : []),
    ...(isOffline
      ? [
          `etcd cannot roll back to 3.${minorOf(to)}, so clients are not served during the copy, and must then list again`,
        ]
      : []),
    ...(minorOf(to) > minorOf(from) && minorOf(from) < 5
      ? [`once the last member has left 3.${minorOf(from)}, going back takes an outage`]
      : []),
    ...(unready.length > 0
      ? [`etcd ${to} is not installed on ${listOf(unready)}, which could then not join`]
      : []),
  ];
}

/** Back to the version nearest to the start that some member still runs, so that the way back is a rolling one. */
function cancelUpgrade(cluster: Cluster, upgrade: Upgrade): Proposal {
  const { description, cancellable } = progress(upgrade);
  if (!cancellable) throw refusal(`${description} is already ending`, '`etcd-manager-ctl status` follows it');
  const { roster } = cluster;
  if (!roster) throw refusal('the cluster has no quorum', '`etcd-manager-ctl status` says why');
  const versions = roster.voters
    .map(
      (voter) =>
        versionOf(voter) ?? upgrade.moves.find(({ name }) => name === voter.name)?.to ?? upgrade.from,
    )
    .sort(compareVersions);
  const nearest =
    (directionOf(upgrade.from, upgrade.to) === 'upgrade' ? versions[0] : versions.at(-1)) ?? upgrade.from;
  const to = minorOf(nearest) === minorOf(upgrade.from) ? upgrade.from : nearest;
  if (to === upgrade.to) {
    throw refusal(
      `every member has left etcd ${upgrade.from}`,
      `when it has ended, \`etcd-manager-ctl upgrade ${upgrade.from} --dry-run\` shows the way back`,
    );
  }
  const moved = roster.voters.filter((voter) => (versionOf(voter) ?? to) !== to);
  return {
    summary: `cancel ${description}`,
    steps: [
      `set the spec to etcd ${to}`,
      ...inTurnOrder(roster, moved).map(({ name }) => `restart ${name} on etcd ${to}`),
    ],
    warnings:
      to === upgrade.from
        ? []
        : [`every member has left etcd ${upgrade.from}, so the cluster stays on ${to}`],
    action: both(setSpec({ ...cluster.spec, etcdVersion: to }), keep(upgrade, { to, cancelled: true })),
    operationId: upgrade.id,
  };
}
