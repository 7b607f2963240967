// Which key writes, and whose objects are believed. Anyone who can write to the store can put anything there, so
// these rules go by the keys that this host holds and by the cluster's record.
import { PLAIN } from '../../cluster/moment-plan.js';
import { timeOf } from '../../cluster/phrases.js';
import { ManagerError, refused } from '../../runtime/errors.js';
import type { Archive, Owner } from '../archive.js';
import { backupTimeMs } from '../names.js';
import { NO_KEYS, type BackupKey, type Keyring } from './keys.js';
import { voucherFor } from './signature.js';

type Holder = Pick<Archive, 'keyring' | 'owner'>;

/** What a description says of its signature, once that has been checked. */
export interface Signed {
  keyId: string;
  /** A voucher for each recipient that the data is encrypted to. */
  readers: string[];
}

export type Standing =
  /** Neither encrypted nor signed. */
  | 'plain'
  /** Signed by a key that is believed, and encrypted to one that this host holds. */
  | 'readable'
  /** Perhaps the cluster's, but encrypted to keys that this host lacks. */
  | 'locked'
  /** Signed by a key that the cluster never had. */
  | 'foreign';

/** Hosts' clocks differ, and a daemon hears of the first key a moment after the leader has recorded it. */
const KEY_NEWS_MS = 60_000;

export const keyringOf = (store: Holder): Keyring => store.keyring ?? NO_KEYS;
export const ownerOf = (store: Holder): Owner => store.owner?.() ?? { isMember: false };

export function holdsKey(store: Holder, keyId: string): boolean {
  return keyringOf(store).keys.some(({ id }) => id === keyId);
}

/** Whether this host holds that key, or the record names it. */
export function isKnownKey(store: Holder, keyId: string): boolean {
  const { keys } = ownerOf(store);
  return holdsKey(store, keyId) || keys?.current === keyId || keys?.earlier.includes(keyId) === true;
}

/** Whether that key may pass a verdict on what `signerId` signed. One that was retired before it may have leaked. */
export function mayJudge(store: Holder, keyId: string, signerId: string): boolean {
  const earlier = ownerOf(store).keys?.earlier ?? [];
  const rank = (id: string): number => (earlier.includes(id) ? earlier.indexOf(id) : Infinity);
  return keyId === signerId || (isKnownKey(store, keyId) && rank(keyId) >= rank(signerId));
}

/** The id of the key that writes. A host with a key writes plain only for its own cluster, while that has none. */
export function writingKeyId(store: Holder): string | undefined {
  const { keys, isMember } = ownerOf(store);
  if (isMember || (keys && holdsKey(store, keys.current))) return keys?.current;
  return keyringOf(store).keys[0]?.id ?? keys?.current;
}

/** Whether plain objects are passed over unless an operator asks for them. */
export function wantsSignatures(store: Holder): boolean {
  return writingKeyId(store) !== undefined;
}

/** Whose objects a plan is made of. */
export function signersOf(plan: { base: string; signers?: string[] | undefined }): string[] {
  return plan.signers ?? [PLAIN];
}

/** Whose objects count as the cluster's present ones. A key that no longer writes may have leaked. */
export function presentSigners(store: Holder): string[] {
  const { keys } = ownerOf(store);
  const held = keyringOf(store).keys.map(({ id }) => id);
  return [
    ...(wantsSignatures(store) ? [] : [PLAIN]),
    ...(keys ? [keys.current] : []),
    ...held.filter((id) => !keys?.earlier.includes(id)),
  ];
}

export interface Writer {
  key: BackupKey;
  recipients: string[];
}

/** Undefined where objects are written plain. It fails, and never gives that answer, if the cluster's key is missing. */
export function writerOf(store: Holder): Writer | undefined {
  const keyId = writingKeyId(store);
  const { keys, recipients, problem } = keyringOf(store);
  if (keyId === undefined) {
    if (problem) throw new ManagerError('denied', `nothing was written: ${problem}`);
    return undefined;
  }
  const key = keys.find(({ id }) => id === keyId);
  if (key) return { key, recipients: [...new Set([key.recipient, ...recipients])] };
  throw new ManagerError(
    'denied',
    `nothing was written: the cluster encrypts with backup key ${keyId}, and ${describeKeys(store)}`,
    { hint: 'give that key with --backup-key' },
  );
}

/** For verdicts, which hold no data, and so are worth writing even by a host that lacks the cluster's key. */
export function signingKeyOf(store: Holder): BackupKey | undefined {
  const { keys } = keyringOf(store);
  return keys.find(({ id }) => id === writingKeyId(store)) ?? keys[0];
}

export function signedBy({ key, recipients }: Writer): Signed {
  return { keyId: key.id, readers: recipients.map((each) => voucherFor(each, key.id)).sort() };
}

export function standingOf(store: Holder, signed: Signed | undefined): Standing {
  if (!signed) return 'plain';
  if (ownerOf(store).keys && !isKnownKey(store, signed.keyId)) return 'foreign';
  const isReader = (key: BackupKey): boolean => signed.readers.includes(voucherOf(key, signed.keyId));
  return keyringOf(store).keys.some(isReader) ? 'readable' : 'locked';
}

/** A plan asks this for thousands of backups in a row that one key has signed. */
const lastVouchers = new WeakMap<BackupKey, { signerId: string; voucher: string }>();

function voucherOf(reader: BackupKey, signerId: string): string {
  let last = lastVouchers.get(reader);
  if (last?.signerId !== signerId)
    lastVouchers.set(reader, (last = { signerId, voucher: voucherFor(reader.recipient, signerId) }));
  return last.voucher;
}

/** Whether the cluster could have written a plain object at that time. */
export function isBeforeKey(store: Holder, timeMs: number): boolean {
  return timeMs <= (ownerOf(store).keys?.sinceMs ?? Infinity) + KEY_NEWS_MS;
}

/** Why this host will not open the backup, even by its name. None of these says that it is damaged. */
export function refusalOf(
  store: Holder,
  { name, takenMs, signed }: { name: string; takenMs: number; signed?: Signed | undefined },
): ManagerError | undefined {
  const standing = standingOf(store, signed);
  if (signed && standing === 'locked') return missingKey(store, `backup ${name}`, signed.keyId);
  if (signed && standing === 'foreign') return foreignKey(`backup ${name}`, signed.keyId);
  // Whoever writes a plain backup over a signed one can put any time in its description, but not in its name.
  if (signed || isBeforeKey(store, Math.max(takenMs, backupTimeMs(name) ?? 0))) return undefined;
  const since = timeOf(ownerOf(store).keys?.sinceMs ?? 0);
  return refused(
    `backup ${name} is not signed, though the cluster has signed every backup since ${since}`,
    'find out who wrote it. If you trust it, give its etcd.backup.gz to `backup upload`',
  );
}

/** It says nothing against the object, so nothing is marked, passed over or deleted for it. */
export class MissingKey extends ManagerError {}

export function missingKey(store: Holder, what: string, keyId: string): ManagerError {
  return new MissingKey(
    'denied',
    `${what} is encrypted with backup key ${keyId}, and ${describeKeys(store)}`,
    {
      hint: 'give that key, or the key of one of its --backup-recipient readers, with --backup-key (--from-key for a clone)',
    },
  );
}

function foreignKey(what: string, keyId: string): ManagerError {
  return refused(
    `${what} is signed by key ${keyId}, which this cluster never had`,
    'find out who wrote it. If that key is yours, add it to --backup-key',
  );
}

function describeKeys(store: Holder): string {
  const { keys, problem } = keyringOf(store);
  if (problem) return `this host's keys could not be read: ${problem}`;
  const ids = keys.map(({ id }) => id);
  return ids.length > 0 ? `this host has only ${ids.join(', ')}` : 'this host has no backup key';
}
