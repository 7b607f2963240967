// Of all that a store holds, what may a plan be made of? Safety rule 15.
import type { Archive } from '../archive/archive.js';
import { isLatestCandidate, type Backup } from '../archive/catalog.js';
import {
  holdsKey,
  isBeforeKey,
  isKnownKey,
  missingKey,
  ownerOf,
  refusalOf,
  standingOf,
  wantsSignatures,
} from '../archive/encryption/trust.js';
import { PLAIN, type MomentPlan } from '../cluster/moment-plan.js';
import { countOf, listOf } from '../cluster/phrases.js';
import { refused } from '../runtime/errors.js';
import { folderOfEntry, isSegment, journalFolder, type JournalEntry } from './entries.js';

export interface Contents {
  /** Newest first. */
  backups: Backup[];
  entries: JournalEntry[];
}

/**
 * - `present`: as `signed`, but without retired keys once a later one has signed a backup. They may have leaked.
 * - `signed`: where the cluster has a key, only what its keys have signed.
 * - `any`: also what is plain, and dated before the first key.
 *
 * What this host cannot decrypt is kept, so that a plan fails for want of the key and does not pick older data.
 */
export type Scope = 'present' | 'signed' | 'any';

export function believed(store: Archive, all: Backup[], entries: JournalEntry[], scope: Scope): Contents {
  const { keys, isMember } = ownerOf(store);
  const isPlainCluster = isMember && !keys;
  let backups = ofThisCluster(store, all).filter((backup) => {
    const standing = standingOf(store, backup.signed);
    if (standing === 'plain') return !refusalOf(store, backup);
    return standing === 'readable' || (standing === 'locked' && !isPlainCluster);
  });
  // Even a reader with no key and no record can see that the cluster signs.
  const isSigning = wantsSignatures(store) || (!isPlainCluster && backups.some(({ signed }) => signed));
  const takesPlain = scope === 'any' || !isSigning;
  const isRetired = (keyId: string | undefined): boolean => keys?.earlier.includes(keyId ?? '') === true;
  // A key that writes for a second time has backups from before the other's, and those replace nothing.
  const replacesRetired = (backup: Backup): boolean =>
    backup.signed !== undefined &&
    !isRetired(backup.signed.keyId) &&
    backup.takenMs >= (keys?.changedMs ?? 0) &&
    isLatestCandidate(backup);
  const dropsRetired = scope === 'present' && backups.some(replacesRetired);
  const isWanted = (keyId: string | undefined): boolean =>
    keyId ? !(dropsRetired && isRetired(keyId)) : takesPlain;
  backups = backups.filter(({ signed }) => isWanted(signed?.keyId));
  const signers = new Set(backups.map(({ signed }) => signed?.keyId));
  return {
    backups,
    entries: entries.filter(
      ({ keyId, timeMs }) =>
        isWanted(keyId) &&
        (keyId ? signers.has(keyId) || isKnownKey(store, keyId) : isBeforeKey(store, timeMs)),
    ),
  };
}

/** Clusters may share a key, so a genuine backup can still be one that was copied here from another's store. */
function ofThisCluster(store: Archive, backups: Backup[]): Backup[] {
  const { clusterName, lineage, isMember } = ownerOf(store);
  const uidOf = ({ signed, sidecar }: Backup): string | undefined => signed && sidecar?.lineage?.clusterUid;
  const named = backups.filter(
    ({ signed, sidecar }) => !signed || !clusterName || (sidecar?.clusterName ?? clusterName) === clusterName,
  );
  const uid = lineage?.clusterUid;
  if (!isMember || !uid || !named.some((backup) => uidOf(backup) === uid)) return named;
  return named.filter((backup) => (uidOf(backup) ?? uid) === uid);
}

/** Notes whose objects the plan is made of, and warns of those that prove little. It fails if a key is missing. */
export function vouchFor(store: Archive, plan: MomentPlan, { backups, entries }: Contents): MomentPlan {
  const named = (name: string): Backup | undefined => backups.find((backup) => backup.name === name);
  const base = named(plan.base);
  const refusal = base && refusalOf(store, base);
  if (refusal) throw refusal;
  const fallbacks = plan.fallbacks
    .flatMap((name) => named(name) ?? [])
    .filter((each) => !refusalOf(store, each));
  const from = [base, ...fallbacks].at(-1)?.sidecar?.revision ?? 0n;
  const replayed = replayedBy(plan, entries, from);
  const isLocked = (keyId: string): boolean =>
    !holdsKey(store, keyId) &&
    backups.some(({ signed }) => signed?.keyId === keyId && standingOf(store, signed) === 'locked');
  const locked = replayedBy(plan, entries, base?.sidecar?.revision ?? 0n).find(
    ({ keyId }) => keyId && isLocked(keyId),
  );
  if (locked?.keyId) throw missingKey(store, `journal segment ${locked.key}`, locked.keyId);

  const parts = [...[base, ...fallbacks].map((backup) => backup?.signed), ...replayed];
  const signers = [...new Set(parts.map((part) => part?.keyId ?? PLAIN))];
  const isPlain = signers.every((id) => id === PLAIN);
  const notes = [...plan.notes];
  if (signers.includes(PLAIN) && (!isPlain || wantsSignatures(store)))
    notes.push(
      'data from before the backup key is not signed, so whoever can write to the store could have changed it',
    );
  const strangers = signers.filter((id) => id !== PLAIN && !isProvenKey(store, id));
  if (strangers.length > 0) {
    notes.push(
      `the data is signed by key ${listOf(strangers)}, which only the store says was the cluster's. Compare that id with the one that you noted with the key`,
    );
  }
  return { ...plan, fallbacks: fallbacks.map(({ name }) => name), notes, ...(!isPlain && { signers }) };
}

function replayedBy(
  { lineage, revision }: MomentPlan,
  entries: JournalEntry[],
  after: bigint,
): JournalEntry[] {
  const folder = lineage && journalFolder(lineage);
  return entries.filter(
    (entry) =>
      isSegment(entry) && entry.last > after && entry.first <= revision && folderOfEntry(entry) === folder,
  );
}

/** Whether more than the store vouches for the key. */
function isProvenKey(store: Archive, keyId: string): boolean {
  return holdsKey(store, keyId) || (ownerOf(store).isMember && isKnownKey(store, keyId));
}

/** Whoever has learnt a recipient can sign for that reader. Such a key gives itself away by not being the only one. */
export function refuseRivalSigner(store: Archive, plan: MomentPlan, { backups }: Contents): void {
  const keyId = backups.find(({ name }) => name === plan.base)?.signed?.keyId;
  const rival = backups.find(
    (other) => other.signed && other.signed.keyId !== keyId && isLatestCandidate(other),
  );
  if (!keyId || !rival || isProvenKey(store, keyId)) return;
  throw refused(
    `backup ${plan.base} is signed by key ${keyId} and backup ${rival.name} by key ${rival.signed?.keyId}, and this host cannot tell whether the first is the cluster's`,
    `if ${keyId} is the id of your newest key, restore epoch-${plan.lineage?.epoch ?? 'N'}. If not, delete that backup and find out who wrote it`,
  );
}

/** A note on what lies beyond the plan and was not believed. */
export function notesOnDoubted(plan: MomentPlan, all: Contents, used: Contents): string[] {
  const folder = plan.lineage && journalFolder(plan.lineage);
  const [backups, entries] = [new Set(used.backups), new Set(used.entries)];
  const doubted = [
    ...all.backups
      .filter((each) => !backups.has(each) && each.name > plan.base)
      .map(({ name }) => `backup ${name}`),
    ...all.entries
      .filter((each) => !entries.has(each) && each.last > plan.revision && folderOfEntry(each) === folder)
      .map(({ key }) => key),
  ];
  if (doubted.length === 0) return [];
  const others = doubted.length > 1 ? ` and ${countOf(doubted.length - 1, 'more object')}` : '';
  return [`${doubted[0]}${others} came later, and went unused: this cluster's present key did not sign that`];
}
