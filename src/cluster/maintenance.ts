import type { PendingWork } from '../generated/etcdmanager/v1/status.js';
import { isDiskFull } from './condition.js';
import type { Observation } from './observation.js';
import type { Maintenance } from './operations/kind.js';
import { replacementIn } from './operations/replace/state.js';
import { KINDS } from './operations/table.js';
import { isDamaged } from './repair/healing.js';
import { explainMissingVoter } from './repair/outage.js';
import { rollOutSettings } from './repair/settings.js';
import { clusterOf, type Cluster, type Roster } from './roster.js';
import { pass, type Verdict } from './verdict.js';

const RULES = [...KINDS.flatMap((row) => row.maintenance ?? []), rollOutSettings];

function dueIn(cluster: Cluster, roster: Roster): Maintenance[] {
  return RULES.flatMap((rule) => rule(cluster, roster) ?? []).filter(
    ({ verdict }) => verdict.kind !== 'pass',
  );
}

/**
 * An operation that has begun also explains its own waits: a member that it restarts is not missing. But one with
 * damaged files or a full disk will not return by itself, and only its own replacement gets anywhere without it.
 */
export function doMaintenance(cluster: Cluster, roster: Roster): Verdict {
  const due = dueIn(cluster, roster);
  const next =
    due.find(({ verdict }) => verdict.kind === 'act') ?? due.find(({ operationId }) => operationId);
  const replacement = replacementIn(cluster.record);
  const isStuck =
    replacement?.removedMs === undefined &&
    roster.voters.some(
      (voter) =>
        !voter.healthy &&
        voter.id !== replacement?.memberId &&
        (isDamaged(voter) || (voter.report && isDiskFull(voter.report))),
    );
  if (next?.verdict.kind === 'wait' && isStuck) return explainMissingVoter(cluster, roster);
  return next?.verdict ?? pass;
}

export function explainMaintenance(cluster: Cluster, roster: Roster): Verdict {
  return dueIn(cluster, roster)[0]?.verdict ?? pass;
}

/** All but the piece whose step is being taken. One that is ready waits for whatever the leader does instead. */
export function pendingWork(observation: Observation, current: Verdict): PendingWork[] {
  const cluster = observation.record && clusterOf(observation, observation.record);
  if (!cluster?.roster || current.kind === 'pass') return [];
  return dueIn(cluster, cluster.roster).flatMap(({ kind, description, verdict, operationId = '' }) => {
    if (verdict.kind === 'act' && verdict.reason === current.reason) return [];
    const reason = verdict.kind === 'wait' ? verdict.reason : current.reason;
    return [{ kind, description, reason, operationId }];
  });
}
