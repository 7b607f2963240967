import { conditionsOf } from '../condition.js';
import { handoverMsOf, isDeclaredGone, isHandedBack } from '../handed-back.js';
import { valueOf } from '../known.js';
import { electorateOf, reportsOf, type Observation } from '../observation.js';
import { drop } from '../operations/actions.js';
import { exclusiveIn } from '../operations/entry.js';
import { listOf } from '../phrases.js';
import { firstRecord } from '../record.js';
import { diskIdOf, tokenOf } from '../report.js';
import { awaitCommands, commandIds } from '../operations/restore/command-ids.js';
import { rosterOf } from '../roster.js';
import { specProblem } from '../spec.js';
import { act, pass, wait, type Verdict } from '../verdict.js';

/**
 * Members hold data that no record describes, because another manager made or restored it. The
 * record is then written from etcd's member list, and nothing is set aside.
 */
export function adoptCluster(cluster: Observation): Verdict {
  const { record } = cluster;
  const holders = reportsOf(cluster).filter((report) => report.disk.holds === 'member');
  const tokens = [...new Set(holders.map((report) => tokenOf(report.disk) ?? ''))];
  const unrecorded = tokens.filter((token) => !record?.retiredTokens.includes(token));
  if (unrecorded.length === 0) return pass;

  const names = electorateOf(cluster);
  const serving = unrecorded.flatMap((token) => {
    const roster = rosterOf(cluster, token);
    return roster ? [{ token, roster }] : [];
  });
  const [found] = serving;
  // A member that slept through the other manager's restore still holds the record's token.
  const isSuperseded = found && isHandedBack(cluster) && record && !rosterOf(cluster, record.token);
  if (record && tokens.includes(record.token) && !isSuperseded) return pass;
  if (serving.length > 1) {
    return wait(
      `${listOf(holders)} serve ${serving.length} different clusters`,
      'stop the daemons that do not belong to this one',
    );
  }
  if (!found) {
    return wait(
      `the data on ${listOf(holders)} is not in the record, and its cluster has no quorum; ${conditionsOf(cluster.daemons, names)}`,
      'bring the other members back',
      'or run `etcd-manager-ctl recover` to rebuild the cluster from the freshest survivor',
    );
  }
  const { token, roster } = found;
  // With a record, a silent voter may still hold its token, and this data be a stranger's.
  const needed = [...new Set([...roster.voters.map((voter) => voter.name), ...(record ? names : [])])];
  const answered = reportsOf(cluster).filter((report) => diskIdOf(report.disk));
  const silent = needed.filter(
    (name) => !answered.some((report) => report.name === name) && !isDeclaredGone(cluster, name),
  );
  const outvoted =
    record !== undefined && silent.every((name) => !roster.voters.some((voter) => voter.name === name));
  const sharesSeats = roster.voters.some((voter) => names.includes(voter.name));
  if (!sharesSeats)
    return wait(
      `${listOf(roster.voters)} serve a cluster that none of ${listOf(names)} belongs to`,
      'correct the list of peers',
    );
  if (silent.length > 0 && !outvoted) {
    return wait(
      `taking over the running cluster needs every voter's daemon; ${conditionsOf(cluster.daemons, silent)}`,
    );
  }

  const unlisted = awaitCommands(cluster);
  if (unlisted.kind !== 'pass') return unlisted;

  const stored = valueOf(cluster.store.spec);
  const { disk } = roster.witness;
  const running = {
    memberCount: roster.voters.length,
    etcdVersion: disk.holds === 'member' ? disk.etcdVersion : '',
  };
  const content = firstRecord({
    clusterName: cluster.clusterName,
    clusterUid: record?.clusterUid ?? cluster.freshToken,
    epoch: (record?.epoch ?? 0) + 1,
    token,
    retiredTokens: record?.retiredTokens ?? [],
    highestRevision: record?.highestRevision ?? 0n,

    handoverMs: handoverMsOf(cluster) || undefined,
    // Go daemons leave commands unread for months.
    ignoredCommands: commandIds(cluster),
    voters: roster.voters.map(({ name, report }) => ({
      name,
      diskId: (report && diskIdOf(report.disk)) ?? '',
    })),
    spec: stored && !specProblem(stored) ? stored : running,
  });
  return act(
    { record: content, ...drop(exclusiveIn(record)) },
    `taking over the running cluster of ${listOf(roster.voters)} as it is`,
  );
}
