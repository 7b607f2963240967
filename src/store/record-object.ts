import { parseRecord, type ClusterRecord } from '../cluster/record.js';
import { hasCode } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import type { ObjectStore } from './object-store.js';

export const RECORD_KEY = 'control/etcd-manager-record.json';

/** Most reads find the record unchanged, and checking its history again would be most of a leader's work. */
const lastRead = new WeakMap<ObjectStore, { body: Buffer; record: ClusterRecord }>();

/** Undefined only if the store says that there is no record. */
export async function readRecord(
  store: ObjectStore,
): Promise<{ record: ClusterRecord; version: string } | undefined> {
  const object = await store.get(RECORD_KEY);
  if (!object) return undefined;
  const last = lastRead.get(store);
  const record = last?.body.equals(object.body)
    ? last.record
    : parseRecord(object.body.toString(), RECORD_KEY);
  lastRead.set(store, { body: object.body, record });
  return { record, version: object.version };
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
