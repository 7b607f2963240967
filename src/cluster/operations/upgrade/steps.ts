import { conditionsOf } from '../../condition.js';
import { adviceOf, pollJob, startJob } from '../../jobs.js';
import { listOf, namesOf } from '../../phrases.js';
import { unhealthyVoters, type Cluster, type Roster, type RosterMember } from '../../roster.js';
import { announce, end, keep, newEntry } from '../actions.js';
import type { Maintenance } from '../kind.js';
import { restoreIn } from '../restore/state.js';
import { backupBefore, backUpFirst } from '../safety-backup.js';
import { bareVersion, minorOf } from '../../spec.js';
import { act, both, pass, tell, wait, type Verdict } from '../../verdict.js';
import { alignClusterVersion, endExpectedDowngrade, raiseClusterVersion } from './cluster-version.js';
import { copyOffline } from './offline-downgrade.js';
import { readyData } from './readiness.js';
import { routeTo, versionOf, type Route, type Leg } from './route.js';
import { failUpgrade, restarting } from './rollback.js';
import { takeTurn } from '../turn.js';
import { directionOf, faultWarnings, lowersStorageVersion } from '../../etcd-versions.js';
import { CHECK_BINARY, upgradeIn, type Move, type Upgrade } from './state.js';

/** Takes the voters to the spec's version. Where they stand is read from their volumes, so any leader can go on. */
export function moveToVersion(cluster: Cluster, roster: Roster): Maintenance | undefined {
  if (restoreIn(cluster.record)) return undefined;
  const upgrade = upgradeIn(cluster.record);
  const to = bareVersion(cluster.spec.etcdVersion);
  const route = routeTo(cluster, roster, to);
  const verdict =
    endExpectedDowngrade(cluster, roster) ??
    (upgrade ? nextStep(cluster, roster, upgrade, route) : begin(cluster, roster, to, route));
  const description = `${directionOf(route?.from ?? upgrade?.from ?? to, to)} to etcd ${to}`;
  return verdict && { kind: 'upgrade', description, verdict, operationId: upgrade?.id };
}

export function newUpgrade(cluster: Cluster, from: string, to: string): Upgrade {
  const moves = upgradeIn(cluster.record)?.moves ?? [];
  return { ...newEntry(cluster, 'upgrade'), from, to, checked: [], moves };
}

function begin(cluster: Cluster, roster: Roster, to: string, route: Route | undefined): Verdict | undefined {
  const { failedUpgrade: failed } = cluster.record;
  if (failed?.to === to) {
    if (route) return wait(failed.reason, ...failed.advice);
    if (!roster.voters.every(({ healthy }) => healthy)) return undefined;
    return act({ record: { failedUpgrade: undefined }, quiet: true }, `every member runs etcd ${to}`);
  }
  if (route?.obstacle) return wait(route.obstacle.reason, ...route.obstacle.advice);
  // With nothing to restart, it still ends a downgrade that etcd was told to expect.
  if (!route && !failed) return undefined;
  const from = route?.from ?? to;
  return act(
    { ...keep(newUpgrade(cluster, from, to)), record: { failedUpgrade: undefined } },
    route ? `starting the ${directionOf(from, to)} from etcd ${from} to ${to}` : `staying on etcd ${to}`,
  );
}

function nextStep(cluster: Cluster, roster: Roster, upgrade: Upgrade, route: Route | undefined): Verdict {
  const to = bareVersion(cluster.spec.etcdVersion);
  if (to !== upgrade.to) {
    const message = `the change to etcd ${upgrade.to} ends: the spec now asks for ${to}`;
    const next = keep(newUpgrade(cluster, route?.from ?? upgrade.from, to));
    return act(both(announce(cluster, upgrade, { result: 'cancelled', message }), next), message);
  }
  if (upgrade.failure)
    return wait(`no more members are restarted; ${conditionsOf(cluster.daemons, [upgrade.failure.name])}`);
  const awaited = awaitReturn(cluster, roster, upgrade);
  if (awaited) return awaited;
  const [hop] = route?.hops ?? [];
  if (!route || !hop) return finish(cluster, roster, upgrade);
  if (route.obstacle) return wait(route.obstacle.reason, ...route.obstacle.advice);
  // Going back needs no more than is there already, and must work while the store takes no backups.
  const prepared = upgrade.cancelled
    ? undefined
    : (checkBinaries(cluster, upgrade, route) ??
      backUpFirst(cluster, upgrade, directionOf(upgrade.from, to)));
  if (prepared) return prepared;
  if (hop.how === 'offline-copy') return copyOffline(cluster, roster, upgrade, hop);
  return (
    alignClusterVersion(cluster, roster, upgrade, hop) ??
    readyData(cluster, roster, upgrade, hop) ??
    roll(cluster, roster, upgrade, hop)
  );
}

/** Until the member that was restarted last has served, `rollback.ts` watches over it. */
function awaitReturn(cluster: Cluster, roster: Roster, upgrade: Upgrade): Verdict | undefined {
  const move = upgrade.moves.find(({ trying }) => trying);
  const member = roster.voters.find(({ name }) => name === move?.name);
  if (!move || !member) return undefined;
  const hasMoved = versionOf(member) === move.to;
  if (!member.healthy && (hasMoved || member.report?.busy)) return restarting(cluster, move);
  if (!hasMoved) return undefined;
  return act(
    keep(upgrade, { moves: settled(upgrade), movedMs: cluster.nowMs }),
    `${move.name} serves on etcd ${move.to}`,
  );
}

function settled({ moves }: Upgrade): Move[] {
  return moves.map((move) => ({ ...move, trying: undefined }));
}

/** A file that is there may still be for another machine, or of another version. */
function checkBinaries(cluster: Cluster, upgrade: Upgrade, route: Route): Verdict | undefined {
  const hop = route.hops.find(({ version }) => !upgrade.checked.includes(version));
  if (!hop) return undefined;
  const { version } = hop;
  const jobId = `${upgrade.id}/etcd-${version}`;
  const { failed, unstarted, running, silent } = pollJob(CHECK_BINARY, cluster, jobId, namesOf(hop.due));
  if (failed[0])
    return failUpgrade(cluster, upgrade, `on ${failed[0].name}, ${failed[0].message}`, adviceOf(failed[0]));
  if (unstarted.length > 0)
    return act(
      startJob(CHECK_BINARY, jobId, { version }, unstarted),
      `checking that etcd ${version} runs on ${listOf(unstarted)}`,
    );
  if (running.length + silent.length > 0) return wait(`etcd ${version} is being checked`);
  return act(
    { ...keep(upgrade, { checked: [...upgrade.checked, version] }), quiet: true },
    `etcd ${version} runs on every host`,
  );
}

function roll(cluster: Cluster, roster: Roster, upgrade: Upgrade, { version, due }: Leg): Verdict {
  const moveOf = (member: RosterMember): Move => ({
    name: member.name,
    token: cluster.record.token,
    from: versionOf(member) ?? version,
    to: version,
    trying: { incarnation: member.report?.incarnation ?? '', sinceMs: cluster.nowMs },
  });
  // kOps compares a member's version with the spec's as text.
  const etcdVersion = version === upgrade.to ? cluster.spec.etcdVersion : version;
  return takeTurn(cluster, roster, {
    due,
    doing: (name) => `restarting ${name} on etcd ${version}`,
    step: (member, others) => ({
      ...tell(member.name, { kind: 'restart', others, etcdVersion }),
      ...keep(upgrade, {
        moves: [...settled(upgrade).filter(({ name }) => name !== member.name), moveOf(member)],
      }),
    }),
  });
}

function finish(cluster: Cluster, roster: Roster, upgrade: Upgrade): Verdict {
  const { to } = upgrade;
  const unsure = unhealthyVoters(roster);
  if (unsure.length > 0) return wait(conditionsOf(cluster.daemons, unsure));
  const rising = raiseClusterVersion(cluster, roster, upgrade, minorOf(to));
  if (rising) return rising;
  // The daemons restore a newer version's backup too, but etcd's own tools and kOps' do not.
  const { error, verdict = pass } = lowersStorageVersion(upgrade.from, to)
    ? backupBefore(cluster, { id: `${upgrade.id}/end`, step: 'end of the downgrade' })
    : {};
  if (!error && verdict.kind !== 'pass') return verdict;
  const message = `every member runs etcd ${to}`;
  const unsaved = error
    ? [`no backup of etcd ${to} exists yet (${error}): run \`etcd-manager-ctl backup create\``]
    : [];
  return end(
    cluster,
    upgrade,
    upgrade.cancelled
      ? {
          result: 'cancelled',
          message: `the change of version was cancelled, and ${message}`,
          advice: unsaved,
        }
      : { result: 'done', message, advice: [...unsaved, ...faultWarnings(to)] },
  );
}
