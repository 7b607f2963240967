import { describeBackup } from '../../../src/archive/catalog.js';
import { catchUpFromStore } from '../../../src/journal/catch-up.js';
import { storedEpochs } from '../../../src/journal/reach.js';
import type { Lineage } from '../../../src/cluster/lineage.js';
import type { MomentPlan } from '../../../src/cluster/moment-plan.js';
import {
  restoredRevision,
  type LogEnd,
  type Prepared,
  type RestoreOperation,
  type Staged,
} from '../../../src/cluster/operations/restore/state.js';
import { minorOf } from '../../../src/cluster/spec.js';
import type { RestoreWork } from '../../../src/member/data-work.js';
import type { JobControls } from '../../../src/member/jobs.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { ObjectStore } from '../../../src/store/object-store.js';
import { firstEntry, logEndOf, type Entry, type EtcdData } from '../etcd/data.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { SimulatedWork } from './data-work.js';
import type { Life } from './life.js';
import { Replayer } from './replayer.js';
import { diskOf } from './volume.js';

/** A restored cluster's first entry follows the snapshot's, so the checks can see which writes it holds. */
export class SimulatedRestore implements RestoreWork {
  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly life: Life,
    private readonly store: ObjectStore,
    private readonly work: SimulatedWork,
  ) {}

  readLog(operation: RestoreOperation): Promise<LogEnd> {
    return this.life.effect('reading its log', 20, () => {
      const data = this.#source(operation);
      this.world.epochs.logRead(this.host, operation, data);
      const { term, index } = logEndOf(data);
      return { term: BigInt(term), index: BigInt(index), committed: BigInt(data.head.index) };
    });
  }

  prepare(operation: RestoreOperation, lineage: Lineage, controls: JobControls): Promise<Prepared> {
    return this.world.expecting(this.#prepare(operation, lineage, controls));
  }

  async stage(operation: RestoreOperation, controls: JobControls): Promise<Staged> {
    const { host } = this;
    if (diskOf(host).staged?.token !== operation.token) {
      const data = await this.#dataFor(operation);
      await this.work.labour(controls);
      // With one member there is no other hash to compare.
      if (host.stagesWrongly && operation.members.length > 1) data.misstaged = this.world.chance.token();
      host.stagesWrongly = false;
      await this.life.effect('staging', 5, () => (diskOf(host).staged = data));
    }
    const { head, misstaged = '' } = diskOf(host).staged;
    await this.work.labour(controls);
    return {
      revision: BigInt(head.revision),
      hash: `${head.depth} ${head.parent.revision} ${head.revision} ${misstaged}`,
    };
  }

  async tidy(stagedToken: string | undefined): Promise<void> {
    const disk = diskOf(this.host);
    if (!disk.staged || disk.staged.token === stagedToken) return;
    await this.life.effect('discarding staged data', 5, () => (disk.staged = undefined));
  }

  async #prepare(operation: RestoreOperation, lineage: Lineage, controls: JobControls): Promise<Prepared> {
    const { source } = operation;
    const call = { signal: controls.signal };
    if (source.kind === 'stored' && (await this.#isPlainBackup(source.plan)))
      return { backup: source.plan.base, revision: 0n, ...(await storedEpochs(this.store, call)) };
    const entry = await this.#snapshot(operation, lineage, controls);
    const backup = await this.work.storeSnapshot(entry, 'restored', controls);
    this.world.epochs.prepared(operation, backup);
    return { backup, revision: BigInt(entry.revision), ...(await storedEpochs(this.store, call)) };
  }

  async #isPlainBackup({ base, lineage, revision, exact }: MomentPlan): Promise<boolean> {
    const { sidecar } = await describeBackup(this.store, base);
    return !exact && (!lineage || revision <= (sidecar?.revision ?? 0n));
  }

  async #snapshot(operation: RestoreOperation, lineage: Lineage, { signal }: JobControls): Promise<Entry> {
    const { world, store } = this;
    const { source, purpose } = operation;
    const replayer = new Replayer(world, store, signal);
    if (source.kind === 'legacy') return world.legacy.snapshot();
    if (source.kind === 'stored') return replayer.momentOf(source.plan);
    const data = this.#source(operation);
    const entry = logEndOf(data);
    if (entry !== data.head) world.seen.add('a snapshot is made of uncommitted entries');
    if (purpose !== 'recover') return entry;
    const own = {
      revision: BigInt(entry.revision),
      compactRevision: BigInt(entry.compacted),
      committedRevision: BigInt(data.head.revision),
      entry,
    };
    const caughtUp = await catchUpFromStore(own as never, lineage, {
      store,
      signal,
      file: { entry, contents: world.raft.contents },
      replayer,
    } as never);
    if (caughtUp.revision > own.revision) world.seen.add('recover: the store is ahead of the survivor');
    return caughtUp['entry'];
  }

  async #dataFor({ source, token, members, prepared, floorRevision = 0n, etcdVersion }: RestoreOperation) {
    const entry = await new Replayer(this.world, this.store).fetch(prepared.backup);
    const minor = minorOf(etcdVersion);
    const highest = BigInt(Math.max(entry.revision, Number(floorRevision)));
    const revision = source.kind === 'legacy' ? entry.revision : Number(restoredRevision(highest));
    const nodes = members.map(({ name, urls }) => ({ name, peerUrl: urls.peer[0] }));
    const content = {
      parent: entry,
      depth: entry.depth + 1,
      revision,
      keys: entry.keys,
      compacted: revision,
      alarms: entry.alarms,
      imported: entry.imported,
    };
    return this.world.boot.found(
      this.host,
      { token, nodes, state: 'new' },
      (founders) => ({ ...firstEntry(founders, minor), ...content }),
      `${prepared.backup} ${revision}`,
    );
  }

  #source({ source, oldToken }: RestoreOperation): EtcdData {
    const { data, trash } = diskOf(this.host);
    const token = source.kind === 'set-aside' ? source.token : oldToken;
    const hasLostLog = !data && source.kind === 'members' && source.byDatabase?.includes(this.host.name);
    const found = (source.kind === 'set-aside' || hasLostLog ? trash : [data]).findLast(
      (each) => each?.token === token,
    );
    if (found?.broken) throw new ManagerError('damaged', 'its log is damaged');
    if (found) return found;
    throw new ManagerError('not-found', `its volume holds no data of ${token}`);
  }
}
