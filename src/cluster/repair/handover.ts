import { handoverMsOf, isHandedBack } from '../handed-back.js';
import { type Observation } from '../observation.js';
import { exclusiveIn } from '../operations/entry.js';
import { importIn } from '../operations/import/state.js';
import { proposeCancel } from '../operations/table.js';
import { listOf } from '../phrases.js';
import { diskIdOf } from '../report.js';
import { awaitCommands, commandIdOf, commandIds, queuedRestores } from '../operations/restore/command-ids.js';
import { describeRestore, isCommitted, restoreIn } from '../operations/restore/state.js';
import { proposeCancelRestore } from '../operations/restore/request.js';
import type { Cluster, Roster } from '../roster.js';
import { act, pass, wait, type Verdict } from '../verdict.js';

/** The other manager could not finish a change of ours, and may lead at any moment. */
export function awaitOutside({ outside }: Observation): Verdict {
  return outside ? wait(outside.reason, ...outside.advice) : pass;
}

/** The other manager may have had the cluster for months, and added or removed any number of members. */
export function resumeAfterHandover(cluster: Cluster): Verdict {
  const { record, roster } = cluster;
  if (!isHandedBack(cluster)) return pass;
  const handoverMs = handoverMsOf(cluster);
  const operation = restoreIn(record);
  if (operation && operation.startedMs < handoverMs && !isCommitted(operation)) {
    // Aborting an import a second time would leave the abort's own restore running.
    const isAborting = importIn(record)?.phase === 'aborting';
    const { action } = isAborting ? proposeCancelRestore(cluster, operation) : proposeCancel(cluster);
    const what = describeRestore(operation);
    if (action) return act(action, `cancelled ${what}: it was asked for before another manager took over`);
  }
  if (exclusiveIn(record)) return pass;
  const unlisted = awaitCommands(cluster);
  if (unlisted.kind !== 'pass') return unlisted;
  if (!roster) return ignoreEarlierCommands(cluster, handoverMs);
  const voters = roster.voters.map(({ name, report }) => ({
    name,
    diskId:
      (report && diskIdOf(report.disk)) ?? record.voters.find((seat) => seat.name === name)?.diskId ?? '',
  }));
  return act(
    { record: { voters, handoverMs, ignoredCommands: commandIds(cluster) } },
    `taking the cluster of ${listOf(voters)} back as it is`,
  );
}

/** Without a quorum the handover stays open, and a restore that is queued from now on must still run. */
function ignoreEarlierCommands(cluster: Cluster, handoverMs: number): Verdict {
  const { ignoredCommands = [] } = cluster.record;
  const earlier = queuedRestores(cluster)
    .filter(({ timestampNs }) => Number(timestampNs / 1_000_000n) < handoverMs)
    .map(commandIdOf)
    .filter((id) => !ignoredCommands.includes(id));
  if (earlier.length === 0) return pass;
  return act(
    { record: { ignoredCommands: [...ignoredCommands, ...earlier] } },
    'ignoring the restores that were queued under another manager',
  );
}

/** The other manager empties the members before it reads a backup, and removes the command only once it has. */
export function respectUnfinishedRestore(cluster: Cluster, roster: Roster): Verdict {
  const disks = roster.voters.flatMap(({ report }) => (report?.disk.holds === 'member' ? report.disk : []));
  const command = queuedRestores(cluster).find((each) =>
    cluster.record.ignoredCommands?.includes(commandIdOf(each)),
  );
  if (importIn(cluster.record) || disks.some(({ quarantined }) => !quarantined)) return pass;
  if (!command) return awaitCommands(cluster);
  return wait(
    `another manager did not finish restoring ${command.backup}, so the members may be empty and clients stay shut out`,
    `run \`etcd-manager-ctl restore ${command.backup}\`, or restore another backup`,
    `or run \`etcd-manager-ctl delete-command ${command.backup}\` to let clients use whatever data the members have`,
  );
}
