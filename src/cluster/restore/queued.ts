import { conditionsOf } from '../condition.js';
import { isGivenUp } from '../import/state.js';
import { valueOf } from '../known.js';
import { reportOf, type Observation, type QueuedRestore } from '../observation.js';
import { act, pass, wait, waitIfRefused, type Verdict } from '../verdict.js';
import { beginRestore } from './beginning.js';
import {
  awaitCommands,
  commandIdOf,
  commandIds,
  queuedRestores,
  spentCommandEffects,
} from './command-ids.js';

/** The oldest command that is neither spent nor ignored. */
function dueCommand(cluster: Observation): QueuedRestore | undefined {
  const { ignoredCommands = [], spentCommands = [] } = cluster.record ?? {};
  const handled = [...ignoredCommands, ...spentCommands];
  return queuedRestores(cluster).find((command) => !handled.includes(commandIdOf(command)));
}

/** The swap that starts the restore also marks its command as spent, so it takes effect once. */
export function runQueuedRestore(cluster: Observation): Verdict {
  const { record, expectedNames } = cluster;
  const command = dueCommand(cluster);
  if (!command) return record ? pass : awaitCommands(cluster);
  if (record?.import && !isGivenUp(record.import)) return pass;
  const { backup, spec } = command;
  // Go daemons leave commands unread for months, so without a record one may be far older than the members' data.
  const unproven = record
    ? []
    : expectedNames.filter((name) => reportOf(cluster, name)?.disk.holds !== 'nothing');
  if (unproven.length > 0) {
    return wait(
      `the queued restore of ${backup} runs once every daemon answers that its disk is blank; ${conditionsOf(cluster.daemons, unproven)}`,
      `or run \`etcd-manager-ctl restore ${backup}\``,
    );
  }
  const plan = { base: backup, fallbacks: [], revision: 0n, timeMs: 0, exact: false, notes: [] };
  const wish = { source: { kind: 'stored', plan }, label: `backup ${backup}`, fallbackSpec: spec } as const;
  return waitIfRefused(`the queued restore of ${backup}`, () => {
    const { action } = beginRestore(cluster, { purpose: 'restore', lost: [], ...wish });
    const spent = commandIds(cluster).filter((id) => record?.spentCommands?.includes(id));
    const commands = {
      ignoredCommands: record?.ignoredCommands ?? [],
      spentCommands: [...spent, commandIdOf(command)],
    };
    return act(
      { ...action, record: { ...action.record, ...commands } },
      `restoring backup ${backup}, as ${command.key} asks`,
    );
  });
}

export function deleteSpentCommands(cluster: Observation): Verdict {
  const store = spentCommandEffects(cluster);
  return store.length > 0 ? act({ store }, 'deleting a restore command that has run') : pass;
}

/** For the status: commands that will never run. */
export function commandNotices(cluster: Observation): string[] {
  const { commands } = cluster.store;
  const ignored = queuedRestores(cluster).filter((command) =>
    cluster.record?.ignoredCommands?.includes(commandIdOf(command)),
  );
  return [
    ...ignored.map(
      ({ backup }) =>
        `a restore of ${backup} was queued before the cluster's present data was taken over or restored, and will never run; \`etcd-manager-ctl delete-command ${backup}\` removes it`,
    ),
    ...(valueOf(commands)?.unreadable ?? []).map(({ reason }) => `a queued command is not run: ${reason}`),
  ];
}
