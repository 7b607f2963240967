import { valueOf } from '../../known.js';
import type { Observation, QueuedRestore } from '../../observation.js';
import { pass, wait, type StoreEffect, type Verdict } from '../../verdict.js';

/** A key alone could be used again within its second. A signature covers both parts. */
export function commandIdOf({ key, timestampNs }: QueuedRestore): string {
  return `${key}@${timestampNs}`;
}

export function queuedRestores({ store }: Observation): QueuedRestore[] {
  return valueOf(store.commands)?.commands ?? [];
}

/** Of every restore that is queued in the store. */
export function commandIds(cluster: Observation): string[] {
  return queuedRestores(cluster).map(commandIdOf);
}

/** The record says which commands have run, so one that cannot be deleted does no harm. */
export function spentCommandEffects(cluster: Observation): StoreEffect[] {
  return queuedRestores(cluster)
    .filter((command) => cluster.record?.spentCommands?.includes(commandIdOf(command)))
    .map(({ key }) => ({ kind: 'delete-command', key }));
}

/** Until the commands are known, neither an empty cluster is formed nor data taken over. */
export function awaitCommands({ store: { commands, url } }: Observation): Verdict {
  return commands.is === 'unknown'
    ? wait(`the commands in ${url} cannot be listed: ${commands.reason}`)
    : pass;
}
