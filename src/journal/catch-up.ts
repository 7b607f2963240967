import { isLaterAuth } from '../cluster/auth-state.js';
import type { Lineage } from '../cluster/lineage.js';
import { ignoring } from '../runtime/errors.js';
import type { SnapshotFacts } from '../snapshot/inspect-snapshot.js';
import { type Digests, compareWithJournal } from './continuity.js';
import { journalAfter } from './reach.js';
import { type MomentOptions, snapshotOfMoment, advanceSnapshot } from './replay.js';
import { reachOf } from './resolve.js';
import { digestsOfSnapshot } from './snapshot-digests.js';

/**
 * Carries a survivor's snapshot as far as the store knows its lineage. The survivor's log may end in entries that
 * were never committed, while the journal holds only committed ones, so past `committedRevision` the store wins.
 * A difference before that means that the disks went back, and that the store holds the abandoned history.
 */
export async function catchUpFromStore(
  own: SnapshotFacts & { committedRevision: bigint },
  lineage: Lineage,
  options: Omit<MomentOptions, 'plan'> & { file: string; version: string },
): Promise<SnapshotFacts> {
  const { store, file, signal } = options;
  const { plan } = await reachOf(store, lineage, { signal });
  const { reaches } = await journalAfter(store, lineage, own.revision, { signal });
  // The journal holds no change of etcd's auth, so the side with the later one is built on where it can be.
  const isAhead =
    plan &&
    (plan.revision > own.revision || (plan.revision === own.revision && isLaterAuth(plan.auth, own.auth)));
  const takesStore =
    isAhead && (!isLaterAuth(own.auth, plan.auth) || (reaches?.revision ?? 0n) < plan.revision);

  const digests = (first: bigint, last: bigint): Promise<Digests> => digestsOfSnapshot(file, first, last);
  const difference = await compareWithJournal({ ...own, digests }, { store, lineage, signal }).catch(
    // A later backup makes a damaged segment unnecessary.
    ignoring(...(takesStore ? ['damaged' as const] : [])),
  );
  if (difference && difference <= own.committedRevision) return own;
  if (takesStore) return snapshotOfMoment({ ...options, plan });
  if (!difference)
    return reaches ? advanceSnapshot(file, { lineage, revision: reaches.revision }, options) : own;
  // With no backup to build on, the survivor's own history is the only whole one.
  return plan && plan.revision >= difference ? snapshotOfMoment({ ...options, plan }) : own;
}
