import { formatDuration } from '../../runtime/duration.js';
import { conditionsOf } from '../condition.js';
import { reportOf } from '../observation.js';
import { isDefragmenting } from '../operations/defrag/state.js';
import { formationIn } from '../operations/form/state.js';
import { listOf } from '../phrases.js';
import { isMajority, quorumOf } from '../quorum.js';
import { voterNames } from '../record.js';
import { unhealthyVoters, type Cluster, type Roster } from '../roster.js';
import { refusesToStart } from '../operations/compare/finding.js';
import { pass, wait, type Verdict } from '../verdict.js';
import { possibleHolders } from './members.js';
import { isJoinHeld } from './spares.js';

const RECOVER = '`etcd-manager-ctl recover` to rebuild the cluster from the freshest survivor';
const RESTORE = '`etcd-manager-ctl restore latest` to go back to what the store holds';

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
  const mayHoldData = possibleHolders(cluster);
  if (isMajority(voters, mayHoldData)) {
    if (formationIn(cluster.record)) return wait(`etcd is starting; ${conditions}`);
    const paused = voters.find((name) => isDefragmenting(reportOf(cluster, name)));
    if (paused && voters.length <= 2)
      return wait(`${paused} is defragmenting; clients are served again after it`);
    // Two members find each other as long as one of them is where it was.
    if (voters.length > 1 && mayHoldData.every((name) => reportOf(cluster, name)?.moved)) {
      return wait(
        'etcd has no quorum: every member has moved, and looks for the others at their old addresses',
        'give one of them its old address back, and the others are followed',
        `or run ${RECOVER}`,
      );
    }
    // `recover` would have to start etcd on the same files.
    if (voters.length === 1 && voters.every((name) => reportOf(cluster, name)?.process.lastError)) {
      return wait(
        `etcd has no quorum; ${conditions}`,
        `mend what etcd's error names on ${listOf(voters)}`,
        `or, if its data is damaged, run ${RESTORE}`,
      );
    }
    const down = mayHoldData.filter((name) => reportOf(cluster, name)?.process.phase !== 'running');
    return wait(
      `etcd has no quorum; ${conditions}`,
      down.length > 0
        ? `bring ${listOf(down)} back`
        : 'check that the members can reach each other on the peer port',
      `or, if most of them are gone for good, run ${RECOVER}, naming them with --lost`,
    );
  }
  const hasSurvivor = voters.some((name) => {
    const disk = reportOf(cluster, name)?.disk;
    return disk?.holds !== 'nothing' && !(disk?.holds === 'member' && disk.damage);
  });
  return wait(
    `quorum is lost: too few voters still have their data; ${conditions}`,
    ...(hasSurvivor
      ? [`run ${RECOVER}`, `or run ${RESTORE}`]
      : [
          `run ${RESTORE}`,
          'or, to start empty, stop every daemon, empty its data directory and use a new --backup-store prefix',
        ]),
  );
}

export function explainMissingVoter(cluster: Cluster, roster: Roster): Verdict {
  const missing = unhealthyVoters(roster);
  if (missing.length === 0) return pass;
  return wait(conditionsOf(cluster.daemons, missing, cluster.record.token), ...remediesFor(cluster, roster));
}

/** A blank disk is offered only where the other voters are a quorum by themselves. */
function remediesFor(cluster: Cluster, roster: Roster): string[] {
  const { voters } = roster;
  // One that serves and is busy with an order needs nothing from the operator.
  const out = voters.filter(({ healthy, report }) => !healthy && !(report?.busy && report.probe.serving));
  if (out.length === 0) return [];
  if (voters.length - out.length < quorumOf(voters.length))
    return [`bring ${listOf(out)} back, and empty no disk: the quorum depends on their data`];
  if (isJoinHeld(cluster, roster)) {
    if (out.every(refusesToStart)) {
      return [
        `${listOf(out)} cannot start while the others differ; etcd's log there names those that it differs from`,
        `run \`etcd-manager-ctl member replace\` for ${listOf(out)}, and then for each that is wrong`,
        'or run `etcd-manager-ctl restore --to-time`, with a time from before they differed',
      ];
    }
    return [
      `bring ${listOf(out)} back, and empty no disk: the missing data can show which of the others is right`,
      'or run `etcd-manager-ctl member replace` for each that is gone, and then for each that is wrong',
    ];
  }
  const [first] = out;
  if (out.length === 1 && first?.report?.process.phase === 'failing') {
    return [
      `mend what etcd's error names on ${first.name}`,
      `or, if its data is damaged, run \`etcd-manager-ctl member replace ${first.name}\``,
    ];
  }
  return [
    `bring ${listOf(out)} back, with the same disk or a blank one`,
    `or start a spare daemon, which takes over after ${formatDuration(cluster.deadMemberGraceMs)}`,
  ];
}
