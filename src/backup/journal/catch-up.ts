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
  if (plan?.lineage && sameLineage(plan.lineage, lineage) && plan.revision > own.revision)
    return snapshotOfMoment({ ...options, plan });
  const { reaches } = await journalAfter(store, lineage, own.revision, { signal });
  return reaches ? advanceSnapshot(file, { lineage, revision: reaches.revision }, options) : own;
}
