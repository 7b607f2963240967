// Equal revision numbers prove nothing: disks that were put back from a copy count through the same numbers again.
// So a history is continued only by data whose own changes at those revisions are the stored ones.
import { createHash } from 'node:crypto';
import type { Archive } from '../archive/archive.js';
import { holdsKey, presentSigners } from '../archive/encryption/trust.js';
import { PLAIN } from '../cluster/moment-plan.js';
import { sameLineage, type Lineage } from '../cluster/lineage.js';
import { maxRevision } from '../cluster/revision.js';
import { bareVersion } from '../cluster/spec.js';
import type { EtcdClient } from '../etcd/client.js';
import { hashIfPossible, COMPACTED } from '../etcd/hash.js';
import type { Clock } from '../runtime/clock.js';
import { hasCode, ignoring, messageOf } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import { backupsNewestFirst } from '../archive/catalog.js';
import { inUseBytesOf, type Sidecar } from '../archive/descriptions.js';
import { countKeys } from '../snapshot/keys.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import { entriesBy, furthest, isSegment, listEntries, segmentHolding, type JournalEntry } from './entries.js';
import { MOST_UNREAD_BYTES, unreadBytes } from './lag.js';
import { readBack } from './read-back.js';
import { readJournal } from './read.js';
import { fetchEntry } from './segment.js';
import { watchChanges } from './watch.js';

/** How far back the two are compared. Disks that went back would have had to repeat all of it, byte for byte. */
const COMPARED_REVISIONS = 1000n;
/** A backup's `lastChanges` covers this many revisions, so the number is part of its format. */
const DIGESTED_REVISIONS = 100n;

/** A database, live or in a file. */
export interface Database {
  revision: bigint;
  /** What it did up to here is no longer known. */
  compactRevision: bigint;
  /** Fails with `conflict` if it has compacted some of them. */
  digests: (first: bigint, last: bigint) => Promise<Digests>;
}

/** A fingerprint of what each revision did. */
export type Digests = Map<bigint, string>;

interface Stored extends StoreCall {
  store: Archive;
  lineage: Lineage;
}

interface Live extends Stored {
  clock: Clock;
  /** As etcd last reported it. It is asked if that is not known. */
  dbInUseBytes?: number | undefined;
  mostUnreadBytes?: number;
}

/** What another key wrote says nothing here: it may be forged, or this host may be unable to read it. */
async function ownEntries({ store, lineage, signal }: Stored): Promise<JournalEntry[]> {
  const signers = presentSigners(store).filter((id) => id === PLAIN || holdsKey(store, id));
  return entriesBy(signers, await listEntries(store, lineage, { signal }));
}

/** The first revision at which the database did something else than the journal says, among the last that both have. */
export async function compareWithJournal(
  data: Database,
  { store, lineage, signal }: Stored,
): Promise<bigint | undefined> {
  const segments = (await ownEntries({ store, lineage, signal })).filter(isSegment);
  const end = furthest(segments.filter(({ first }) => first <= data.revision))?.last ?? 0n;
  const last = end < data.revision ? end : data.revision;
  const floor = maxRevision(last - COMPARED_REVISIONS + 1n, data.compactRevision + 1n);
  let first = last + 1n;
  for (let held; first > floor && (held = segmentHolding(segments, first - 1n));)
    first = maxRevision(held.first, floor);
  if (first > last) return undefined;

  const own = await data.digests(first, last);
  const stored = await digestsOf(readJournal(store, lineage, { first, last, signal }), last);
  signal?.throwIfAborted();
  return [...stored.keys()].find((revision) => own.get(revision) !== stored.get(revision));
}

/** Why the cluster does not continue what the store holds of its lineage, if it does not. */
export async function forkOf(client: EtcdClient, stored: Live): Promise<string | undefined> {
  const { signal } = stored;
  const end = furthest(await ownEntries(stored));
  const journalled = end?.last ?? 0n;
  const backup = await backupBeyond(journalled, stored);
  // Read last, this holds whatever any daemon had stored by the listings.
  const revision = await client.linearizableRevision({ signal });
  const wentBack = (how: string): string => `the disks went back: ${how}`;

  const highest = backup?.sidecar.revision ?? journalled;
  try {
    // A name alone must not tell an operator that writes were lost.
    if (end?.keyId && revision < journalled)
      await fetchEntry(stored.store, end, { signal }).catch(ignoring('not-found'));
    if (revision < highest)
      return wentBack(`etcd was at revision ${revision}, and the store holds revision ${highest}`);
    if (backup && (await contradicts(client, backup.sidecar, stored)))
      return wentBack(`etcd's data at revision ${highest} was not that of backup ${backup.name}`);
    const difference = await compareLive(client, revision, stored);
    return difference ? wentBack(`etcd's revision ${difference} was not the journal's`) : undefined;
  } catch (error) {
    if (!hasCode(error, 'damaged')) throw error;
    return `the journal's end could not be compared with etcd: ${messageOf(error)}`;
  }
}

/** etcd does not say how far it has compacted, so each refusal halves the span. */
async function compareLive(client: EtcdClient, revision: bigint, stored: Live): Promise<bigint | undefined> {
  const { store, lineage, clock, signal = new AbortController().signal } = stored;
  const { mostUnreadBytes = MOST_UNREAD_BYTES } = stored;
  let compactRevision = 0n;
  const digests = async (first: bigint, last: bigint): Promise<Digests> => {
    compactRevision = (first + last) / 2n;
    // No backlog is larger than the database that holds it.
    const inUseBytes = stored.dbInUseBytes ?? (await client.status({ signal })).dbInUseBytes;
    const changes =
      inUseBytes > mostUnreadBytes
        ? readBack(client, readJournal(store, lineage, { first, last, signal }), signal)
        : watchChanges(client, { after: first - 1n, clock, signal });
    return digestsOf(changes, last);
  };
  for (;;) {
    try {
      return await compareWithJournal({ revision, compactRevision, digests }, stored);
    } catch (error) {
      if (!hasCode(error, 'conflict')) throw error;
    }
  }
}

/** The newest backup, if it is of this lineage and holds revisions that the journal does not. */
async function backupBeyond(
  journalled: bigint,
  { store, lineage, signal }: Stored,
): Promise<{ name: string; sidecar: Sidecar } | undefined> {
  for await (const { name, sidecar } of backupsNewestFirst(store, { signal, onUnreadable() {} })) {
    if (!sidecar?.lineage) continue;
    return sameLineage(sidecar.lineage, lineage) && sidecar.revision > journalled
      ? { name, sidecar }
      : undefined;
  }
  return undefined;
}

async function contradicts(
  client: EtcdClient,
  sidecar: Sidecar,
  { clock, signal, mostUnreadBytes = MOST_UNREAD_BYTES }: Live,
): Promise<boolean> {
  const { hash, lastChanges, revision, etcdVersion } = sidecar;
  const base = { revision, sizeBytes: inUseBytesOf(sidecar) };
  // Changes that etcd cannot send unharmed are as much out of reach as compacted ones.
  const isInReach =
    lastChanges && unreadBytes(revision, await client.status({ signal }), [base]) <= mostUnreadBytes;
  const ownChanges = isInReach && (await lastChangesOf(client, revision, { clock, signal }));
  if (ownChanges && ownChanges !== lastChanges) return true;
  const own = hash && (await hashIfPossible(client, revision, signal));
  // Releases differ in what a compaction keeps.
  const { version } = await client.status({ signal });
  if (own && own.compactRevision === hash.compactRevision && version === bareVersion(etcdVersion))
    return own.hash !== hash.value;
  const then = await countKeys({ client, revision: sidecar.revision }).catch(ignoring(COMPACTED));
  return then !== undefined && sidecar.keyCount !== undefined && then.keyCount !== sidecar.keyCount;
}

/** One digest of what the last revisions up to this one did. Undefined if etcd has compacted any of them. */
export async function lastChangesOf(
  client: EtcdClient,
  revision: bigint,
  { clock, signal = new AbortController().signal }: StoreCall & { clock: Clock },
): Promise<string | undefined> {
  const after = maxRevision(revision - DIGESTED_REVISIONS, 1n);
  if (after >= revision) return undefined;
  const changes = watchChanges(client, { after, clock, signal });
  const digests = await digestsOf(changes, revision).catch(ignoring('conflict'));
  signal.throwIfAborted();
  return (
    digests &&
    createHash('sha256')
      .update([...digests.values()].join())
      .digest('base64')
  );
}

export async function digestsOf(batches: AsyncIterable<RevisionChange[]>, last: bigint): Promise<Digests> {
  const digests = new Map<bigint, string>();
  for await (const changes of batches) {
    for (const { revision, events } of changes) {
      const hash = createHash('sha256');
      for (const { key, value, lease } of events) {
        hash.update(`${key.length} ${value?.length} ${value ? lease : 0n} `).update(key);
        if (value) hash.update(value);
      }
      digests.set(revision, hash.digest('base64'));
      if (revision >= last) return digests;
    }
  }
  return digests;
}
