// A verdict goes with its backup, and the next one replaces it. An auditor needs every drill, so each is also logged.
import * as z from 'zod';
import { hasCode } from '../runtime/errors.js';
import { bigintText, parseVersioned } from '../runtime/json.js';
import type { StoreCall } from '../store/object-store.js';
import type { Archive } from './archive.js';
import { encodeSigned } from './descriptions.js';
import { signerOfJson } from './encryption/signature.js';
import { signingKeyOf } from './encryption/trust.js';
import { backupTimeMs, DRILL_LOG_FOLDER, newBackupName } from './names.js';
import type { Random } from '../runtime/random.js';

const FORMAT = 1;
const PREFIX = `${DRILL_LOG_FOLDER}/`;

const loggedDrillSchema = z.object({
  startedMs: z.number(),
  durationMs: z.number(),
  host: z.string(),
  /** The URL of the store whose copy was restored. */
  store: z.string(),
  backup: z.string(),
  /** Of the stored object. kOps' backups record none. */
  sha256: z.string().optional(),
  /** `failed` says nothing of the backup: the disk may have been full. */
  result: z.enum(['passed', 'damaged', 'failed']),
  error: z.string().optional(),
  revision: bigintText.optional(),
  keyCount: z.int().optional(),
  replayedTo: bigintText.optional(),
});
export type LoggedDrill = z.infer<typeof loggedDrillSchema>;

export async function logDrill(
  store: Archive,
  drill: LoggedDrill,
  random: Random,
  call: StoreCall,
): Promise<void> {
  const key = `${PREFIX}${newBackupName(drill.startedMs, random)}.json`;
  // An error may quote one of etcd's keys, and the log is not encrypted.
  const error = drill.error?.replace(/".*"/s, '"…"');
  await store.put(key, encodeSigned({ ...drill, error }, key, signingKeyOf(store)), call);
}

/** The keys of the log's objects, oldest first. */
export async function listDrills(store: Archive, call: StoreCall): Promise<string[]> {
  const keys: string[] = [];
  for await (const { key } of store.list(PREFIX, call)) if (drillTimeMs(key) !== undefined) keys.push(key);
  return keys;
}

export function drillTimeMs(key: string): number | undefined {
  return backupTimeMs(key.slice(PREFIX.length));
}

export async function expiredDrills(store: Archive, beforeMs: number, call: StoreCall): Promise<string[]> {
  return (await listDrills(store, call)).filter((key) => (drillTimeMs(key) ?? Infinity) < beforeMs);
}

/** Undefined if it is gone or cannot be parsed. `keyId` is set if a signature holds. */
export async function readDrill(
  store: Archive,
  key: string,
  call: StoreCall,
): Promise<{ drill: LoggedDrill; keyId: string | undefined; text: string } | undefined> {
  try {
    const text = (await store.get(key, call))?.body.toString();
    if (text === undefined) return undefined;
    return {
      drill: parseVersioned(loggedDrillSchema, FORMAT, text, key),
      keyId: signerOfJson(text, key),
      text,
    };
  } catch (error) {
    if (hasCode(error, 'damaged')) return undefined;
    throw error;
  }
}
