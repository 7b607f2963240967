import { createHmac } from 'node:crypto';
import { parseRecord } from '../cluster/record-format.js';
import { type ClusterRecord } from '../cluster/record.js';
import { hasCode } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import type { ObjectStore, StoreCall } from './object-store.js';

export const RECORD_KEY = 'control/etcd-manager-record.json';

export interface StoredRecord {
  record: ClusterRecord;
  version: string;
  /** Whether a daemon that held this key wrote these very fields. Anyone with the bucket's keys can write the object. */
  isSignedWith(signingKey: string): boolean;
}

/** Most reads find the record unchanged, and checking its history again would be most of a leader's work. */
const lastRead = new WeakMap<ObjectStore, { body: Buffer } & Omit<StoredRecord, 'version'>>();

/** Undefined only if the store says that there is no record. */
export async function readRecord(store: ObjectStore, call?: StoreCall): Promise<StoredRecord | undefined> {
  const object = await store.get(RECORD_KEY, call);
  if (!object) return undefined;
  const last = lastRead.get(store);
  const found = last?.body.equals(object.body)
    ? last
    : { body: object.body, ...decode(object.body.toString()) };
  lastRead.set(store, found);
  return { record: found.record, isSignedWith: found.isSignedWith, version: object.version };
}

function decode(text: string): Omit<StoredRecord, 'version'> {
  const record = { ...parseRecord(text, RECORD_KEY), signingKey: undefined, overtakenBy: undefined };
  const verdicts = new Map<string, boolean>();
  const isSignedWith = (signingKey: string): boolean => {
    if (!verdicts.has(signingKey)) {
      const { signature, ...fields } = JSON.parse(text) as { signature?: unknown };
      verdicts.set(signingKey, signature === signatureOf(fields, signingKey));
    }
    return verdicts.get(signingKey) === true;
  };
  return { record, isSignedWith };
}

function signatureOf(fields: object, signingKey: string): string {
  return createHmac('sha256', signingKey).update(toJson(fields)).digest('base64url');
}

/** Replaces the given version, or creates the record if there is none. Fails with `conflict` if another writer came first. */
export async function swapRecord(
  store: ObjectStore,
  record: ClusterRecord,
  replaces: string | undefined,
): Promise<void> {
  const condition = replaces === undefined ? ({ ifAbsent: true } as const) : { ifVersion: replaces };
  const { signingKey, ...fields } = record;
  const signature = signingKey && signatureOf({ ...fields, signature: undefined }, signingKey);
  try {
    await store.put(RECORD_KEY, toJson({ ...fields, signature }, 1), { condition });
  } catch (error) {
    // A retry of a write whose reply was lost conflicts with itself.
    if (!hasCode(error, 'conflict') || (await readRecord(store))?.record.nonce !== record.nonce) throw error;
  }
}
