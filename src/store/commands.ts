import * as z from 'zod';
import type { QueuedCommands, QueuedRestore } from '../cluster/observation.js';
import { timeOf } from '../cluster/phrases.js';
import type { ClusterSpec } from '../cluster/spec.js';
import { hasCode, ManagerError, messageOf } from '../runtime/errors.js';
import { CONTROL_PREFIX } from './control-files.js';
import { isKey, isSegment, locationOf } from './keys.js';
import {
  kopsInteger,
  kopsMessage,
  kopsSpec,
  nanosecondsOf,
  parseKopsJson,
  specFields,
  toKopsJson,
} from './kops-json.js';
import type { ObjectStore, StoreCall } from './object-store.js';

const COMMAND_FILE = '/_command.json';
const MOST_PER_SECOND = 100;

const commandSchema = kopsMessage({
  timestamp: kopsInteger.default(0n),
  restoreBackup: kopsMessage({
    clusterSpec: kopsSpec,
    backup: z.string().trim().refine(isSegment, 'expected the name of a backup'),
  }),
});

/** One unreadable command does not hide the others. A store that does not answer still throws. */
export async function listCommands(store: ObjectStore, options?: StoreCall): Promise<QueuedCommands> {
  const { commands, unreadable }: QueuedCommands = { commands: [], unreadable: [] };
  for await (const { key } of store.list(CONTROL_PREFIX, options)) {
    if (!key.endsWith(COMMAND_FILE)) continue;
    try {
      const object = await store.get(key, options);
      if (!object) continue;
      const { timestamp, restoreBackup } = parseKopsJson(commandSchema, object.body, locationOf(store, key));
      commands.push({
        key,
        timestampNs: timestamp,
        backup: restoreBackup.backup,
        spec: restoreBackup.clusterSpec,
      });
    } catch (error) {
      if (!hasCode(error, 'damaged')) throw error;
      unreadable.push({ key, reason: messageOf(error) });
    }
  }
  commands.sort((a, b) => Number(a.timestampNs - b.timestampNs));
  return { commands, unreadable };
}

/** Whether the backup exists is for the caller to check. */
export async function queueRestore(
  store: ObjectStore,
  { backup, spec, wallMs }: { backup: string; spec: ClusterSpec; wallMs: number },
  options?: StoreCall,
): Promise<QueuedRestore> {
  if (!isSegment(backup) || !isKey(backup)) {
    throw new ManagerError('usage', `${JSON.stringify(backup)} is not the name of a backup`, {
      hint: 'etcd-manager-ctl list-backups shows the names',
    });
  }
  const timestampNs = nanosecondsOf(wallMs);
  const body = toKopsJson({
    timestamp: String(timestampNs),
    restoreBackup: { clusterSpec: specFields(spec), backup },
  });
  const time = timeOf(wallMs);
  for (let sequence = 0; ; sequence++) {
    const key = `${CONTROL_PREFIX}${time}-${String(sequence).padStart(6, '0')}${COMMAND_FILE}`;
    try {
      await store.put(key, body, { ...options, condition: { ifAbsent: true } });
    } catch (error) {
      if (!hasCode(error, 'conflict') || sequence >= MOST_PER_SECOND) throw error;
      // The conflict may be with this call's own retry, and a second copy would restore twice.
      if ((await store.get(key, options))?.body.toString() !== body) continue;
    }
    return { key, timestampNs, backup, spec };
  }
}

/** Takes a key from `listCommands`. A command that is gone already is no failure. */
export async function deleteCommand(store: ObjectStore, key: string, options?: StoreCall): Promise<void> {
  if (!key.startsWith(CONTROL_PREFIX) || !key.endsWith(COMMAND_FILE)) {
    throw new ManagerError('usage', `${JSON.stringify(key)} is not a queued command`);
  }
  const [failure] = await store.delete([key], { ...options, hideIfKept: true });
  // A locked bucket keeps the old version, but the command no longer counts once it is hidden.
  if (failure && (await store.get(key, options))) {
    throw new ManagerError('denied', `cannot delete ${locationOf(store, key)}: ${failure.reason}`);
  }
}
