import { formatDuration } from '../../../runtime/duration.js';
import { conditionsOf } from '../../condition.js';
import { reportOf } from '../../observation.js';
import type { ClusterRecord } from '../../record.js';
import type { Report } from '../../report.js';
import type { Cluster } from '../../roster.js';
import { minorOf } from '../../spec.js';
import { act, pass, tell, wait, type Verdict } from '../../verdict.js';
import { conclude, keep } from '../actions.js';
import { clusterMinors } from './cluster-version.js';
import { lastRunIn } from './last-run.js';
import { versionOf } from './route.js';
import { directionOf } from '../../etcd-versions.js';
import type { Move, Upgrade } from './state.js';

const FAILED_STARTS = 3;
const RETURN_DEADLINE_MS = 2 * 60_000;
/** The deadline grows with the database, which etcd reads through as it starts. */
const SLOWEST_BYTES_PER_MS = 10_000;

/**
 * A member that fails on its new version stops the roll, and goes back while that is possible.
 * It needs no quorum, since that member may be the only one.
 */
export function rollBackFailedMember(cluster: Cluster, upgrade: Upgrade): Verdict {
  const { token, voters } = cluster.record;
  const moves = upgrade.moves.filter((move) => move.token === token);
  if (upgrade.failure) return retreat(cluster, upgrade, upgrade.failure, moves);
  for (const move of moves) {
    const report = reportOf(cluster, move.name);
    if (!report || report.busy || report.probe.serving || versionOf({ report }) !== move.to) continue;
    if (move.trying && move.trying.incarnation !== report.incarnation) {
      const trying = { incarnation: report.incarnation, sinceMs: cluster.nowMs };
      const next = keep(upgrade, {
        moves: moves.map((each) => (each === move ? { ...move, trying } : each)),
      });
      return act({ ...next, quiet: true }, `${move.name} is starting etcd ${move.to} again`);
    }
    const error = errorOf(cluster, move, report);
    if (error === undefined) continue;
    return act(
      keep(upgrade, { failure: { name: move.name, error, stranded: false } }),
      `${move.name} fails on etcd ${move.to}, so no other member is restarted: ${error}`,
    );
  }
  // With one voter or two, a restart is no loss of quorum that `recover` should mend.
  const last = moves.find(({ trying }) => trying);
  const isOutage =
    !cluster.roster &&
    voters.length <= 2 &&
    voters.every(({ name }) => versionOf({ report: reportOf(cluster, name) }));
  return last && isOutage ? restarting(cluster, last) : pass;
}

export function restarting(cluster: Cluster, { name, to }: Move): Verdict {
  const report = reportOf(cluster, name);
  const trouble = !report || report.process.failures > 0 ? `; ${conditionsOf(cluster.daemons, [name])}` : '';
  return wait(`${name} is restarting on etcd ${to}${trouble}`);
}

function errorOf({ roster, nowMs }: Cluster, { trying }: Move, { process }: Report): string | undefined {
  if (process.failures >= FAILED_STARTS) return process.lastError ?? 'it keeps exiting';
  // Where the others have no quorum, that may be all that ails it.
  if (!trying || !roster) return undefined;
  const deadlineMs =
    RETURN_DEADLINE_MS + (roster.witness.probe.status?.dbSizeBytes ?? 0) / SLOWEST_BYTES_PER_MS;
  const isLate = Math.abs(nowMs - trying.sinceMs) >= deadlineMs;
  return isLate ? `it did not serve within ${formatDuration(deadlineMs)}` : undefined;
}

function retreat(
  cluster: Cluster,
  upgrade: Upgrade,
  failure: NonNullable<Upgrade['failure']>,
  moves: Move[],
): Verdict {
  const { name, error } = failure;
  const move = moves.find((each) => each.name === name);
  const report = reportOf(cluster, name);
  const current = versionOf({ report });
  const stop = (sequel: string, ...advice: string[]): Verdict =>
    failUpgrade(
      cluster,
      upgrade,
      `${name} failed on etcd ${move?.to ?? upgrade.to} (${error})${sequel}`,
      advice,
    );
  if (!move || !report || !current) return stop('');
  if (report.busy) return wait(conditionsOf(cluster.daemons, [name]));
  const restartOn = (etcdVersion: string, reason: string, stranded = failure.stranded): Verdict =>
    act(
      {
        ...tell(name, { kind: 'restart', others: [], etcdVersion, onlyIfDown: true }),
        ...keep(upgrade, { failure: { ...failure, stranded } }),
      },
      reason,
    );

  if (current === move.to) {
    if (failure.stranded || !mayGoBack(cluster, move)) {
      const command = cluster.roster ? `member replace ${name}` : 'restore latest';
      const mend = `fix etcd ${move.to} on ${name}, or run \`etcd-manager-ctl ${command}\``;
      const restore = upgrade.backup ? [`the backup from before the change is ${upgrade.backup}`] : [];
      return stop(`, and its data no longer suits ${move.from}`, mend, ...restore);
    }
    if (!report.probe.serving) return restartOn(move.from, `taking ${name} back to etcd ${move.from}`);
    // One that crashes a moment after each start is caught while it is down.
    return report.process.failures > 0 ? pass : stop(', and has recovered since');
  }
  if (report.probe.serving) return stop(`, and is back on ${current}`);
  // The cluster version rose at the last moment. Left like this, the member would never start again.
  if (failure.stranded || /downgrade/i.test(report.process.lastError ?? ''))
    return restartOn(
      move.to,
      `etcd ${current} refuses the data of ${name}, which returns to ${move.to}`,
      true,
    );
  if (report.process.failures >= FAILED_STARTS) return stop(`, and fails on ${current} too`);
  return pass;
}

/** Without a quorum nobody can say, and etcd's own refusal is the answer. */
function mayGoBack({ roster }: Cluster, { from, to }: Move): boolean {
  const minors = roster && clusterMinors(roster);
  return minorOf(from) >= minorOf(to) || !minors || minors.every((minor) => minor <= minorOf(from));
}

export function failUpgrade(cluster: Cluster, upgrade: Upgrade, cause: string, mend: string[]): Verdict {
  const failedUpgrade = failedUpgradeOf(cluster, upgrade, cause, mend);
  const { reason: message, advice } = failedUpgrade;
  return act(
    { ...conclude(cluster, upgrade, { result: 'failed', message, advice }), record: { failedUpgrade } },
    message,
  );
}

/** It stands until the operator asks again or the spec changes. */
export function failedUpgradeOf(
  cluster: Cluster,
  upgrade: Upgrade,
  cause: string,
  mend: string[],
): NonNullable<ClusterRecord['failedUpgrade']> {
  const { from, to } = upgrade;
  const lastRun = lastRunIn(cluster, upgrade);
  const advice = [
    ...mend,
    `\`etcd-manager-ctl upgrade ${to}\` tries again`,
    ...([from, to].includes(lastRun)
      ? []
      : [`\`etcd-manager-ctl upgrade ${lastRun}\` stays on the version that now runs`]),
    ...(from === to ? [] : [`\`etcd-manager-ctl upgrade ${from}\` goes back`]),
  ];
  return { to, lastRun, reason: `the ${directionOf(from, to)} to etcd ${to} stopped: ${cause}`, advice };
}
