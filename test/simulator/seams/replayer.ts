import { describeBackup } from '../../../src/archive/catalog.js';
import { readJournal } from '../../../src/journal/read.js';
import { backupKey } from '../../../src/archive/names.js';
import { condemn, DamagedBackup } from '../../../src/archive/verdicts.js';
import type { Lineage } from '../../../src/cluster/lineage.js';
import type { MomentPlan } from '../../../src/cluster/moment-plan.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { ObjectStore } from '../../../src/store/object-store.js';
import { holds, nextEntry, type Entry } from '../etcd/data.js';
import type { World } from '../world.js';

/** Stands for the private etcd that a backup is opened in and the journal replayed onto. */
export class Replayer {
  constructor(
    private readonly world: World,
    private readonly store: ObjectStore,
    private readonly signal?: AbortSignal,
  ) {}

  async fetch(name: string): Promise<Entry> {
    const { store, signal } = this;
    await describeBackup(store, name, { signal });
    const data = await store.get(backupKey(name, 'data'), { signal });
    const entry = data && this.world.raft.contents.ofSnapshot(data.body)?.entry;
    if (entry && data.body[100] === 0) return entry;
    this.world.seen.add('a backup is found damaged');
    throw await condemn({ store, name, signal }, `backup ${name} is damaged`, undefined);
  }

  async momentOf({ base, fallbacks, exact, lineage, revision }: MomentPlan): Promise<Entry> {
    for (const name of [base, ...fallbacks]) {
      const entry = await this.fetch(name).catch((error) => {
        if (!(error instanceof DamagedBackup) || name === (fallbacks.at(-1) ?? base)) throw error;
      });
      if (!entry) continue;
      if (exact && entry.revision > revision) continue;
      return lineage && revision > entry.revision ? this.advance(entry, lineage, revision) : entry;
    }
    throw new ManagerError('refused', `revision ${revision} was written while the oldest backup began`);
  }

  async advance(from: Entry, lineage: Lineage, last: bigint): Promise<Entry> {
    const { world, store, signal } = this;
    let entry = from;
    for await (const changes of readJournal(store, lineage, {
      first: BigInt(from.revision + 1),
      last,
      signal,
    }))
      for (const { events } of changes) {
        const next = world.raft.contents.ofValue(events[0].value).entry;
        if (next.revision !== entry.revision + 1 || !holds(next, entry))
          world.fail(
            'rule 6',
            `revision ${next.revision} is replayed onto ${entry.revision} of another history`,
          );
        entry = next;
      }
    return nextEntry(entry, { minor: from.minor, alarms: [] });
  }
}
