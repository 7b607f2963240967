import { ManagerError } from '../runtime/errors.js';

export interface StoredObject {
  body: Buffer;
  /** Opaque. Pass it to `put` to replace exactly this content. */
  version: string;
}

export interface Download {
  sizeBytes: number;
  body: AsyncIterable<Buffer>;
}

export interface ListedObject {
  key: string;
  sizeBytes: number;
  modifiedMs: number;
}

export type PutCondition = { ifAbsent: true } | { ifVersion: string };

export interface StoreCall {
  signal?: AbortSignal | undefined;
}

export interface PutCall extends StoreCall {
  condition?: PutCondition | undefined;
}

export interface DeleteCall extends StoreCall {
  /** Where a locked bucket keeps the versions, still make the key read as absent. It is reported all the same. */
  hideIfKept?: boolean;
}

/**
 * The backup store. Keys are relative to its root, with `/` between segments.
 *
 * Every call has a deadline of its own (for streams, on progress) and fails with a `ManagerError`:
 * `denied`, `unavailable`, or `conflict` for a failed condition. No failure ever reads as "absent".
 */
export interface ObjectStore {
  readonly url: string;
  /** Reads a small object. Undefined only if the store says that there is no such key. */
  get(key: string, options?: StoreCall): Promise<StoredObject | undefined>;
  /** Writes a small object atomically and returns its version. A `conflict` may be with this call's own retry. */
  put(key: string, body: Buffer | string, options?: PutCall): Promise<string>;
  /** Streams an object of any size. Fails with `not-found` if there is none. */
  download(key: string, options?: StoreCall): Promise<Download>;
  /** Streams in with bounded memory. If the body throws, nothing appears under the key. */
  upload(key: string, body: AsyncIterable<Buffer>, options?: StoreCall): Promise<void>;
  /** Every key that starts with the prefix, at any depth, in ascending order. */
  list(prefix: string, options?: StoreCall & { after?: string }): AsyncIterable<ListedObject>;
  /** The names of the folders directly under the prefix, which is empty or ends in `/`, in ascending order. */
  listFolders(prefix: string, options?: StoreCall): Promise<string[]>;
  /** Deletes objects with all their versions, and returns those that could not be. A missing key is no failure. */
  delete(keys: string[], options?: DeleteCall): Promise<{ key: string; reason: string }[]>;
  /** Removes what uploads that began before the given time left unfinished, and returns how many. */
  sweepUnfinished(beforeMs: number, options?: StoreCall): Promise<number>;
  /** Fails with `refused` if the store ignores the conditions of `put`. */
  checkConditionalWrites(options?: StoreCall): Promise<void>;
  close(): void;
}

/** For trial writes. It is left in place, so that several may probe at the same time, and in a locked bucket. */
export const PROBE = { key: 'control/etcd-manager-probe', body: Buffer.from('{"format":1}') };

/** The failure of a condition of `put`. */
export function changedByAnother(location: string, cause?: unknown): ManagerError {
  return new ManagerError('conflict', `${location} was changed by another writer`, { cause });
}

/** The small objects under `control/`: the record, the spec, commands and the heartbeat. They change by compare-and-swap. */
export type ControlStore = Pick<ObjectStore, 'url' | 'get' | 'put' | 'list' | 'delete'>;
