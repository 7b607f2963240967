import { knownKeys } from '../../backup-keys.js';
import { conditionsOf } from '../../condition.js';
import { importIn, isGivenUp } from '../import/state.js';
import { valueOf } from '../../known.js';
import {
  electorateOf,
  reportOf,
  reportsOf,
  type Observation,
  type QueuedRestore,
} from '../../observation.js';
import { awaitMirror } from '../../mirror-rules.js';
import { awaitOtherHosts } from '../../ownership.js';
import { act, both, pass, wait, waitIfRefused, type Verdict } from '../../verdict.js';
import { beginRestore } from './beginning.js';
import {
  awaitCommands,
  commandIdOf,
  commandIds,
  queuedRestores,
  spentCommandEffects,
} from './command-ids.js';

const SPENT_KEPT = 100;

/** The oldest command that is neither spent nor ignored. */
function dueCommand(cluster: Observation): QueuedRestore | undefined {
  const { ignoredCommands = [], spentCommands = [], unsignedCommands = [] } = cluster.record ?? {};
  const handled = [...ignoredCommands, ...spentCommands, ...unsignedCommands];
  return queuedRestores(cluster).find(
    (command) => !handled.includes(commandIdOf(command)) && !isForOtherData(cluster, command),
  );
}

/** A signature names the epoch that the restore ends, so a copy of the command can never end another. */
function isForOtherData({ record }: Observation, { signed }: QueuedRestore): boolean {
  return (
    signed !== undefined &&
    (signed.clusterUid !== (record?.clusterUid ?? '') || signed.epoch !== (record?.epoch ?? 0))
  );
}

/** The swap that starts the restore also marks its command as spent, so it takes effect once. */
export function runQueuedRestore(cluster: Observation): Verdict {
  const { record } = cluster;
  const command = dueCommand(cluster);
  if (!command) return record ? pass : awaitCommands(cluster);
  const importing = importIn(record);
  if (importing && !isGivenUp(importing)) return pass;
  const { backup, spec, signed } = command;
  const isTrusted = signed !== undefined || cluster.trustsStore;
  if (record && !isTrusted && reportsOf(cluster).some(({ disk }) => disk.holds === 'member')) {
    const kept = commandIds(cluster).filter((id) => record.unsignedCommands?.includes(id));
    return act(
      { record: { unsignedCommands: [...kept, commandIdOf(command)] } },
      `the queued restore of ${backup} is not run, since no admin has signed it`,
    );
  }
  // Go daemons leave commands unread for months, so without a record one may be far older than the members' data.
  const unproven =
    record && isTrusted
      ? []
      : electorateOf(cluster).filter((name) => reportOf(cluster, name)?.disk.holds !== 'nothing');
  if (unproven.length > 0) {
    return wait(
      `the queued restore of ${backup} runs once every daemon answers that its disk is blank; ${conditionsOf(cluster.daemons, unproven)}`,
      `or run \`etcd-manager-ctl restore ${backup}\``,
    );
  }
  const unread = awaitMirror(cluster);
  if (unread.kind !== 'pass') return unread;
  const elsewhere = awaitOtherHosts(cluster);
  if (elsewhere.kind !== 'pass') return elsewhere;
  const plan = {
    base: backup,
    sha256: signed?.sha256,
    // Whoever can queue a command unsigned can also write a plain backup.
    signers: signed ? undefined : knownKeys(cluster),
    fallbacks: [],
    revision: 0n,
    timeMs: 0,
    exact: false,
    notes: [],
  };
  const wish = { source: { kind: 'stored', plan }, label: `backup ${backup}`, fallbackSpec: spec } as const;
  return waitIfRefused(`the queued restore of ${backup}`, () => {
    const { action } = beginRestore(cluster, { purpose: 'restore', lost: [], ...wish });
    // One that failed or was cancelled is still signed for this epoch, so it is remembered after its deletion.
    const spent = (record?.spentCommands ?? []).slice(-SPENT_KEPT);
    const commands = {
      ignoredCommands: record?.ignoredCommands ?? [],
      spentCommands: [...spent, commandIdOf(command)],
    };
    return act(
      both(action, { record: commands, by: signed?.by }),
      `restoring backup ${backup}, as ${command.key} asks${signed ? `, signed by ${signed.by}` : ''}`,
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
  const { ignoredCommands = [], unsignedCommands = [], spentCommands = [] } = cluster.record ?? {};
  const among = (ids: string[]) => (command: QueuedRestore) => ids.includes(commandIdOf(command));
  const unspent = queuedRestores(cluster).filter((command) => !among(spentCommands)(command));
  const ignored = unspent.filter(
    (command) => among(ignoredCommands)(command) || isForOtherData(cluster, command),
  );
  const unsigned = unspent.filter(
    (command) => among(unsignedCommands)(command) && !ignored.includes(command),
  );
  return [
    ...unsigned.map(
      ({ backup }) =>
        `a restore of ${backup} was queued with no admin's signature, and does not run; \`etcd-manager-ctl restore ${backup}\` confirms it, and \`etcd-manager-ctl delete-command ${backup}\` removes it`,
    ),
    ...ignored.map(
      ({ backup }) =>
        `a restore of ${backup} was queued before the cluster's present data was taken over or restored, and will never run; \`etcd-manager-ctl delete-command ${backup}\` removes it`,
    ),
    ...(valueOf(commands)?.unreadable ?? []).map(({ reason }) => `a queued command is not run: ${reason}`),
  ];
}
