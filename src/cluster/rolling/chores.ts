import type { Observation } from '../observation.js';
import { clusterOf, type Cluster, type Roster } from '../roster.js';
import { recoverSpace } from '../operations/defrag/alarm.js';
import { defragment } from '../operations/defrag/steps.js';
import { replaceDivergedMember } from '../repair/divergence.js';
import { rotateAuthorities } from '../operations/rotate-ca/steps.js';
import { pass, type Verdict } from '../verdict.js';
import type { Maintenance, MaintenanceRule, PendingWork } from './chore.js';
import { replaceMember } from '../operations/replace/replace.js';
import { resizeCluster } from '../operations/resize/resize.js';
import { rollOutSettings } from '../repair/settings.js';
import { changeVersion } from '../operations/upgrade/steps.js';

/** Where several could take a step, the earliest does. */
const CHORE_RULES: MaintenanceRule[] = [
  replaceMember,
  replaceDivergedMember,
  defragment,
  recoverSpace,
  resizeCluster,
  changeVersion,
  rotateAuthorities,
  rollOutSettings,
];

function choresOf(cluster: Cluster, roster: Roster): Maintenance[] {
  return CHORE_RULES.flatMap((rule) => rule(cluster, roster) ?? []).filter(
    ({ verdict }) => verdict.kind !== 'pass',
  );
}

/** A chore that has begun also explains its own waits: a member that it restarts is not missing. */
export function doChore(cluster: Cluster, roster: Roster): Verdict {
  const chores = choresOf(cluster, roster);
  const next =
    chores.find(({ verdict }) => verdict.kind === 'act') ?? chores.find(({ operationId }) => operationId);
  return next?.verdict ?? pass;
}

export function explainChore(cluster: Cluster, roster: Roster): Verdict {
  return choresOf(cluster, roster)[0]?.verdict ?? pass;
}

/** Every chore but the one whose step is being taken. One that is ready waits for whatever the leader does instead. */
export function pendingChores(observation: Observation, current: Verdict): PendingWork[] {
  const cluster = observation.record && clusterOf(observation, observation.record);
  if (!cluster?.roster || current.kind === 'pass') return [];
  return choresOf(cluster, cluster.roster).flatMap(({ kind, description, verdict, operationId = '' }) => {
    if (verdict.kind === 'act' && verdict.reason === current.reason) return [];
    const reason = verdict.kind === 'wait' ? verdict.reason : current.reason;
    return [{ kind, description, reason, operationId }];
  });
}
