import { isLaterAuth } from '../../cluster/auth-state.js';
import type { Lineage } from '../../cluster/lineage.js';
import { hasCode } from '../../runtime/errors.js';
import type { SnapshotFacts } from '../inspect-snapshot.js';
import { sameLineage } from './entries.js';
import { journalAfter } from './reach.js';
import { advanceSnapshot, snapshotOfMoment, type MomentOptions } from './replay.js';
import { resolveMoment } from './resolve.js';

/** Carries a survivor's snapshot as far as the store knows its lineage. */
export async function catchUpFromStore(
  own: SnapshotFacts,
  lineage: Lineage,
  options: Omit<MomentOptions, 'plan'> & { file: string; version: string },
): Promise<SnapshotFacts> {
  const { store, file, signal } = options;
  const plan = await resolveMoment(store, { kind: 'latest' }, { signal }).catch((error: unknown) => {
    if (hasCode(error, 'not-found', 'damaged')) return undefined;
    throw error;
  });
  // The survivor's log may end in entries that were never committed, so the store's own chain is the safer one.
  // But the journal holds no change of etcd's auth, so the side with the later one is built on where it can be.
  const isAhead =
    plan?.lineage &&
    sameLineage(plan.lineage, lineage) &&
    (plan.revision > own.revision || (plan.revision === own.revision && isLaterAuth(plan.auth, own.auth)));
  if (isAhead && !isLaterAuth(own.auth, plan.auth)) return snapshotOfMoment({ ...options, plan });
  const { reaches } = await journalAfter(store, lineage, own.revision, { signal });
  if (isAhead && (reaches?.revision ?? 0n) < plan.revision) return snapshotOfMoment({ ...options, plan });
  return reaches ? advanceSnapshot(file, { lineage, revision: reaches.revision }, options) : own;
}
