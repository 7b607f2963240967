import { formatDuration } from '../../runtime/duration.js';
import { conditionsOf, isDiskFull, isOpening, restartAdvice, roomAdvice } from '../condition.js';
import { reportOf, reportsOf } from '../observation.js';
import { isDefragmenting } from '../operations/defrag/state.js';
import { formationIn } from '../operations/form/state.js';
import { listOf, namesOf } from '../phrases.js';
import { isMajority, quorumOf } from '../quorum.js';
import { voterNames } from '../record.js';
import { quorumRemainsWithout, unhealthyVoters, type Cluster, type Roster } from '../roster.js';
import { refusesToStart } from '../operations/compare/finding.js';
import { pass, wait, type Verdict } from '../verdict.js';
import { showsLife } from '../operations/restore/old-voters.js';
import type { Report } from '../report.js';
import { holdHealing, isDamaged } from './healing.js';
import { beforeDivergence, waysBack } from './ways-back.js';
import { possibleHolders } from './members.js';
import { isJoinHeld } from './spares.js';

/** Safety rule 6: without quorum the leader only explains. Data goes back when an operator says so. */
export function explainLostQuorum(cluster: Cluster): Verdict {
  if (cluster.roster) return pass;
  const voters = voterNames(cluster.record);
  const denied = voters.filter((name) => reportOf(cluster, name)?.probe.denied);
  if (denied.length > 0) {
    return wait(
      `etcd on ${listOf(denied)} does not take its daemon's certificate for its root user`,
      'leave ETCD_CLIENT_CERT_AUTH and the TLS files to the daemons, and restart each with its etcd, one at a time',
    );
  }
  const conditions = conditionsOf(cluster.daemons, voters, cluster.record.token);
  if (cluster.daemons.some(({ etcdServes }) => etcdServes))
    return wait(conditions, restartAdvice(cluster.daemons.filter(({ report }) => !report)));
  const mayHoldData = possibleHolders(cluster);
  if (isMajority(voters, mayHoldData)) {
    if (formationIn(cluster.record)) return wait(`etcd is starting; ${conditions}`);
    const paused = voters.find((name) => isDefragmenting(reportOf(cluster, name)));
    if (paused && voters.length <= 2)
      return wait(`${paused} is defragmenting; clients are served again after it`);
    if (voters.length === 1 && voters.every((name) => isOpening(reportOf(cluster, name)))) {
      return wait(
        `etcd runs on ${listOf(voters)}, but does not answer yet`,
        "wait, since a large database takes a while to open; etcd's log shows how far it is",
        'or, if that log has stopped, kill the etcd process; its daemon starts it again',
        ...waysBack(cluster),
      );
    }
    // Two members find each other as long as one of them is where it was.
    if (voters.length > 1 && mayHoldData.every((name) => reportOf(cluster, name)?.moved)) {
      return wait(
        'etcd has no quorum: every member has moved, and looks for the others at their old addresses',
        'give one of them its old address back; the daemons then update the other addresses',
        ...waysBack(cluster),
      );
    }
    return wait(`etcd has no quorum; ${conditions}`, ...waysToQuorum(cluster, mayHoldData));
  }
  const unseen = mayHoldData.filter((name) => !showsLife(cluster, name));
  const holdsNothing = reportsOf(cluster).every(
    ({ disk, host }) => disk.holds === 'nothing' && !host.setAside?.length,
  );
  return wait(
    `quorum is lost: too few voters still have their data; ${conditions}`,
    ...(unseen.length > 0 ? [`bring ${listOf(unseen)} back, which may have the freshest data`] : []),
    ...waysBack(cluster, { isFirst: unseen.length === 0 }),
    ...(holdsNothing && unseen.length === 0
      ? ['or, to start empty, give every daemon a new volume and a new --backup-store prefix']
      : []),
  );
}

/** Enough voters may have their data, so first comes what loses nothing. */
function waysToQuorum(cluster: Cluster, holders: string[]): string[] {
  const reports = holders.flatMap((name) => reportOf(cluster, name) ?? []);
  const refusing = namesOf(reports.filter((report) => refusesToStart({ healthy: false, report })));
  if (refusing.length > 0) {
    const running = namesOf(reports).filter((name) => !refusing.includes(name));
    const mayAgree = running.length > 0 && isMajority(voterNames(cluster.record), refusing);
    return [
      mayAgree
        ? `stop the daemon on ${listOf(running)}, beside whose data ${listOf(refusing)} refuse to start, and start it again once they serve`
        : 'if you know whose data is right, name that member to recover with --from',
      `or ${beforeDivergence(cluster)}`,
    ];
  }
  const failing = reports.filter(({ process, probe }) => process.lastError && !probe.status);
  const down = holders.filter(
    (name) => reportOf(cluster, name)?.process.phase !== 'running' && !namesOf(failing).includes(name),
  );
  const mends = [...failing.flatMap(mendAdvice), ...(down.length > 0 ? [`bring ${listOf(down)} back`] : [])];
  // A restore needs more room than etcd does.
  if (failing.some(isDiskFull)) return mends;
  return [
    ...(mends.length > 0 ? mends : ['check that the members can reach each other on the peer port']),
    ...waysBack(cluster),
  ];
}

function mendAdvice(report: Report): string[] {
  return isDiskFull(report) ? roomAdvice(report) : [`fix the cause of etcd's error on ${report.name}`];
}

export function explainMissingVoter(cluster: Cluster, roster: Roster): Verdict {
  const missing = unhealthyVoters(roster);
  if (missing.length === 0) return pass;
  const conditions = conditionsOf(cluster.daemons, missing, cluster.record.token);
  const damaged = roster.voters.find((voter) => isDamaged(voter) && quorumRemainsWithout(roster, voter));
  const held = damaged && holdHealing(cluster, roster, damaged);
  if (held?.kind === 'wait') return wait(`${conditions}; ${held.reason}`, ...held.advice);
  return wait(conditions, ...remediesFor(cluster, roster));
}

/** A blank disk is offered only where the other voters are a quorum by themselves. */
function remediesFor(cluster: Cluster, roster: Roster): string[] {
  const { voters } = roster;
  // One that serves and is busy with an order needs nothing from the operator.
  const out = voters.filter(({ healthy, report }) => !healthy && !(report?.busy && report.probe.serving));
  if (out.length === 0) return [];
  const unattended = cluster.daemons.filter(({ etcdServes }) => etcdServes);
  if (out.every(({ name }) => namesOf(unattended).includes(name))) return [restartAdvice(out)];
  if (voters.length - out.length < quorumOf(voters.length))
    return [`bring ${listOf(out)} back, and empty no disk: the quorum depends on their data`];
  if (isJoinHeld(cluster, roster)) {
    if (out.every(refusesToStart)) {
      return [
        `${listOf(out)} cannot start while the others differ; etcd's log there names those that it differs from`,
        `run \`etcd-manager-ctl member replace ${out[0]?.name}\`, and then the same for each that is wrong`,
        `or ${beforeDivergence(cluster)}`,
      ];
    }
    return [
      `bring ${listOf(out)} back, and empty no disk: the missing data can show which of the others is right`,
      `or, if it is gone, run \`etcd-manager-ctl member replace ${out[0]?.name}\`, and then the same for each that is wrong`,
    ];
  }
  const [first] = out;
  if (out.length === 1 && first?.report?.process.lastError) {
    // A new member would need yet more room.
    if (isDiskFull(first.report)) return roomAdvice(first.report);
    return [
      ...mendAdvice(first.report),
      `or, if that is about its data, run \`etcd-manager-ctl member replace ${first.name}\``,
    ];
  }
  return [
    `bring ${listOf(out)} back, with the same disk or a blank one`,
    `or start a spare daemon, which takes over after ${formatDuration(cluster.deadMemberGraceMs)}`,
  ];
}
