import { formatDuration } from '../../runtime/duration.js';
import { conditionsOf, fullDiskOf, hasBinary, installAdvice, isDiskFull, roomAdvice } from '../condition.js';
import { reportsOf } from '../observation.js';
import { hashStateOf } from '../operations/compare/state.js';
import { countOf, listOf } from '../phrases.js';
import { voterNames } from '../record.js';
import { isUpToDate } from '../releases.js';
import type { Report } from '../report.js';
import { FIRST_WITH_DOWNGRADE_API } from '../etcd-versions.js';
import { etcdLeaderOf, type Cluster, type Roster } from '../roster.js';
import { minorOf } from '../spec.js';
import { suspectsOf } from '../operations/compare/finding.js';
import { pass, wait, type Verdict } from '../verdict.js';

/** A joiner's rest doubles with each failure. It stays short, since nothing tells when most causes are gone. */
const REST = { firstMs: 5000, mostMs: 60_000 };

/**
 * The version for a joiner: the oldest among the voters, which is never older than the cluster allows. But a joiner
 * replays the etcd leader's log, and an older etcd dies of the entry that raised the cluster version before a downgrade.
 */
export function runningVersion({ spec }: Cluster, roster: Roster): string {
  const disk = etcdLeaderOf(roster)?.report?.disk;
  if (disk?.holds === 'member' && minorOf(disk.etcdVersion) >= FIRST_WITH_DOWNGRADE_API)
    return disk.etcdVersion;
  const versions = roster.voters.flatMap(({ report }) =>
    report?.disk.holds === 'member' ? report.disk.etcdVersion : [],
  );
  return versions.sort((a, b) => minorOf(a) - minorOf(b))[0] ?? spec.etcdVersion;
}

function blankOutsiders(cluster: Cluster, roster: Roster): Report[] {
  return reportsOf(cluster).filter(
    (report) =>
      report.disk.holds === 'nothing' && !roster.members.some((member) => member.name === report.name),
  );
}

/** A daemon whose last join failed rests a while, unless it has been restarted since. */
function lastFailure({ record, nowMs }: Cluster, report: Report): string | undefined {
  const failure = record.failedJoins.find(
    ({ name, incarnation }) => name === report.name && incarnation === report.incarnation,
  );
  const restMs = Math.min(REST.mostMs, REST.firstMs * 2 ** ((failure?.times ?? 1) - 1));
  return failure && Math.abs(nowMs - failure.atMs) < restMs ? failure.reason : undefined;
}

/** Daemons that could join now, best first: one that has a seat, then one in the emptiest zone. */
export function sparesOf(cluster: Cluster, roster: Roster): Report[] {
  const version = runningVersion(cluster, roster);
  const seatless = (report: Report): number => Number(!voterNames(cluster.record).includes(report.name));
  const crowding = ({ host }: Report): number =>
    roster.voters.filter((voter) => voter.report?.host.zone === host.zone).length;
  return blankOutsiders(cluster, roster)
    .filter(
      (report) =>
        hasBinary(report, version) &&
        isUpToDate(cluster, report) &&
        !isDiskFull(report) &&
        !lastFailure(cluster, report),
    )
    .sort((a, b) => seatless(a) - seatless(b) || crowding(a) - crowding(b));
}

/** A joiner copies the etcd leader's data, which would then have the majority whether or not it is right. */
export function isJoinHeld({ record }: Cluster, roster: Roster): boolean {
  return hashStateOf(record).last?.result === 'split' && suspectsOf(record, roster).length > 1;
}

/** Says why the cluster stays smaller than the spec. */
export function explainShortage(cluster: Cluster, roster: Roster): Verdict {
  if (roster.voters.length >= cluster.spec.memberCount) return pass;
  const short = `the cluster has ${roster.voters.length} of ${countOf(cluster.spec.memberCount, 'voter')}`;
  if (isJoinHeld(cluster, roster)) {
    return wait(
      `${short}, and a new member could copy the wrong data, since that on ${listOf(suspectsOf(cluster.record, roster))} differs`,
      'run `etcd-manager-ctl member replace` for each member that is wrong; the places are filled once the rest agree',
    );
  }
  const learner = roster.members.find((member) => member.isLearner);
  if (learner)
    return wait(
      `${short}, and ${learner.name}, added by hand, holds the learner's place`,
      'promote or remove it with etcdctl',
    );
  const version = runningVersion(cluster, roster);
  for (const report of blankOutsiders(cluster, roster)) {
    if (!hasBinary(report, version))
      return wait(`${short}, and ${report.name} lacks etcd ${version}`, installAdvice(version));
    if (!isUpToDate(cluster, report))
      return wait(
        `${short}, and ${report.name} runs etcd-manager ${report.host.daemonVersion}, which is too old`,
        'update it',
      );
    if (isDiskFull(report))
      return wait(`${short}, and ${report.name} cannot join: ${fullDiskOf(report)}`, ...roomAdvice(report));
    const failure = lastFailure(cluster, report);
    if (failure) {
      return wait(
        `${short}, and ${report.name} could not join: ${failure}`,
        `fix that; the leader then tries again within ${formatDuration(REST.mostMs)}`,
      );
    }
  }
  const others = cluster.daemons
    .map(({ name }) => name)
    .filter((name) => !roster.members.some((member) => member.name === name));
  const why = others.length > 0 ? `; ${conditionsOf(cluster.daemons, others, cluster.record.token)}` : '';
  return wait(
    `${short}, and no daemon with a blank disk answers${why}`,
    'start a daemon on another host, or lower the member count',
  );
}
