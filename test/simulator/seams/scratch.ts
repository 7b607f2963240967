import type { IRangeRequest } from 'etcd3';
import { describeBackup } from '../../../src/archive/catalog.js';
import type { Lineage } from '../../../src/cluster/lineage.js';
import type { MomentPlan } from '../../../src/cluster/moment-plan.js';
import type { ObjectStore } from '../../../src/store/object-store.js';
import type { Entry } from '../etcd/data.js';
import { COMPACTED, hashOf } from '../etcd/database.js';
import { range } from '../etcd/keys.js';
import type { EtcdProcess } from '../etcd/process.js';
import { VERSIONS } from '../setting.js';
import type { World } from '../world.js';
import type { Life } from './life.js';
import { Replayer } from './replayer.js';

export interface ScratchCall {
  /** It travels in the place of etcd's binaries, which the product hands to whatever opens a snapshot. */
  binaries: Scratch;
  store: ObjectStore;
  signal?: AbortSignal;
}

export type Opened = Awaited<ReturnType<Scratch['openMoment']>>;

/** Stands for the private etcd that the drill and `restore --prefix` read. */
export class Scratch {
  constructor(
    private readonly world: World,
    private readonly life: Life,
  ) {}

  async openBackup({ store, name, signal }: ScratchCall & { name: string }) {
    const replayer = new Replayer(this.world, store, signal);
    const backup = await describeBackup(store, name, { signal });
    return { ...(await this.#open(await replayer.fetch(name), replayer)), backup };
  }

  async openMoment({ store, plan, signal }: ScratchCall & { plan: MomentPlan }) {
    const replayer = new Replayer(this.world, store, signal);
    return this.#open(await replayer.momentOf(plan), replayer);
  }

  async #open(entry: Entry, replayer: Replayer) {
    await this.life.later(this.world.chance.spread(30, 1500), () => {});
    const revision = BigInt(entry.revision);
    const process = { applied: entry, data: {}, launch: { version: VERSIONS.at(-1) } };
    const client = {
      linearizableRevision: async () => BigInt(process.applied.revision),
      hashKv: async (wanted: bigint) => hashOf(process as EtcdProcess, wanted),
      async compact(wanted: bigint) {
        if (wanted <= process.applied.compacted) throw COMPACTED;
        process.applied = { ...process.applied, compacted: Number(wanted) };
      },
      raw: { kv: { range: async (request: IRangeRequest) => range(process.applied, request) } },
    };
    return {
      client,
      revision,
      snapshot: { revision, compactRevision: BigInt(entry.compacted), alarms: entry.alarms },
      async replay(lineage: Lineage, last: bigint) {
        const replayed = await replayer.advance(entry, lineage, last);
        // The journal holds no compactions.
        process.applied = { ...replayed, compacted: entry.compacted };
      },
      close: async () => {},
    };
  }
}
