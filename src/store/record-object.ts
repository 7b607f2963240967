import { parseRecord, type ClusterRecord } from '../cluster/record.js';
import { hasCode } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import type { ObjectStore } from './object-store.js';

export const RECORD_KEY = 'control/etcd-manager-record.json';

/** Undefined only if the store says that there is no record. */
export async function readRecord(
  store: ObjectStore,
): Promise<{ record: ClusterRecord; version: string } | undefined> {
  const object = await store.get(RECORD_KEY);
  return object && { record: parseRecord(object.body.toString(), RECORD_KEY), version: object.version };
}

/** Replaces the given version, or creates the record if there is none. Fails with `conflict` if another writer came first. */
export async function swapRecord(
  store: ObjectStore,
  record: ClusterRecord,
  replaces: string | undefined,
): Promise<void> {
  const condition = replaces === undefined ? ({ ifAbsent: true } as const) : { ifVersion: replaces };
  try {
    await store.put(RECORD_KEY, toJson(record, 1), { condition });
  } catch (error) {
    // A retry of a write whose reply was lost conflicts with itself.
    if (!hasCode(error, 'conflict') || (await readRecord(store))?.record.nonce !== record.nonce) throw error;
  }
}
