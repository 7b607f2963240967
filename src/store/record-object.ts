import { createHmac } from 'node:crypto';
import { parseRecord } from '../cluster/record-format.js';
import { RECORD_FORMAT, type ClusterRecord } from '../cluster/record.js';
import { hasCode } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import type { ObjectStore, StoreCall } from './object-store.js';

export const RECORD_KEY = 'control/etcd-manager-record.json';

export interface StoredRecord {
  record: ClusterRecord;
  /** What a swap must name. Undefined where the mirror's record stands in, and the store has none. */
  version: string | undefined;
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
    : { body: object.body, ...decodeRecord(object.body.toString()) };
  lastRead.set(store, found);
  return { record: found.record, isSignedWith: found.isSignedWith, version: object.version };
}

export function decodeRecord(text: string): Omit<StoredRecord, 'version'> {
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

function encode({ signingKey, ...fields }: ClusterRecord): string {
  const signature = signingKey && signatureOf({ ...fields, signature: undefined }, signingKey);
  return toJson({ ...fields, signature }, 1);
}

/** For the mirror, which decides nothing between leaders, and so needs no condition. */
export async function copyRecord(mirror: ObjectStore, record: ClusterRecord): Promise<void> {
  await mirror.put(RECORD_KEY, encode(record));
}

/** Replaces the given version, or creates the record if there is none. Fails with `conflict` if another writer came first. */
export async function swapRecord(
  store: ObjectStore,
  record: ClusterRecord,
  replaces: string | undefined,
): Promise<void> {
  const condition = replaces === undefined ? ({ ifAbsent: true } as const) : { ifVersion: replaces };
  try {
    await store.put(RECORD_KEY, encode(record), { condition });
  } catch (error) {
    // A retry of a write whose reply was lost conflicts with itself.
    if (!hasCode(error, 'conflict') || (await readRecord(store))?.record.nonce !== record.nonce) throw error;
  }
}

/**
 * The version of a stored record that no daemon can have written, such as one that was cut short or edited badly.
 * Safety rule 13: undefined if what is left of it names a newer format, or a writer above this protocol level.
 */
export async function garbledVersion(store: ObjectStore, level: number): Promise<string | undefined> {
  const object = await store.get(RECORD_KEY);
  if (!object) return undefined;
  const text = object.body.toString();
  const stated = (field: string): number => Number(new RegExp(`"${field}"\\s*:\\s*(\\d+)`).exec(text)?.[1]);
  if (stated('format') > RECORD_FORMAT || stated('writerLevel') > level) return undefined;
  try {
    parseRecord(text, RECORD_KEY);
    return undefined;
  } catch {
    return object.version;
  }
}
