import { backupKey } from '../../../src/backup/names.js';
import {
  restoredRevision,
  type LogEnd,
  type Prepared,
  type RestoreOperation,
  type Staged,
} from '../../../src/cluster/restore/operation.js';
import { minorOf } from '../../../src/cluster/spec.js';
import type { JobControls } from '../../../src/member/jobs.js';
import type { RestoreWork } from '../../../src/member/restore-work.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { ObjectStore } from '../../../src/store/object-store.js';
import { firstEntry, type EtcdData } from '../etcd/data.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { SimulatedWork } from './data-work.js';
import type { Life } from './life.js';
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

  /** The simulated log has no entry that is not committed, so the index alone tells which is the freshest. */
  readLog(operation: RestoreOperation): Promise<LogEnd> {
    return this.life.effect('reading its log', 20, () => {
      const data = this.#source(operation);
      this.world.epochs.logRead(operation, data);
      return { term: 1n, index: BigInt(data.head.index) };
    });
  }

  async prepare(operation: RestoreOperation, _lineage: unknown, controls: JobControls): Promise<Prepared> {
    const { source } = operation;
    const backup =
      source.kind === 'stored'
        ? source.plan.base
        : await this.work.storeBackup(
            { entry: source.kind === 'legacy' ? this.world.legacy.snapshot() : this.#source(operation).head },
            controls,
          );
    const { entry } = await this.#fetch(backup);
    const stored = this.world.operator.backups.map((name) => this.world.backups.get(name));
    const lineages = stored.flatMap(({ lineage }) => lineage ?? []);
    return {
      backup,
      revision: source.kind === 'stored' ? 0n : BigInt(entry.revision),
      highestRevision: BigInt(Math.max(0, ...stored.map((each) => each.entry.revision))),
      highestEpoch: Math.max(0, ...lineages.map(({ epoch }) => epoch)),
      tokens: [...new Set(lineages.map(({ token }) => token))],
    };
  }

  async stage(operation: RestoreOperation, controls: JobControls): Promise<Staged> {
    const { host } = this;
    if (diskOf(host).staged?.token !== operation.token) {
      const data = await this.#dataFor(operation);
      await this.work.labour(controls);
      await this.life.effect('staging', 5, () => (diskOf(host).staged = data));
    }
    const { head } = diskOf(host).staged;
    await this.work.labour(controls);
    return {
      revision: BigInt(head.revision),
      hash: `${head.depth} ${head.parent.revision} ${head.revision}`,
    };
  }

  async tidy(stagedToken: string | undefined): Promise<void> {
    const disk = diskOf(this.host);
    if (!disk.staged || disk.staged.token === stagedToken) return;
    await this.life.effect('discarding staged data', 5, () => (disk.staged = undefined));
  }

  async #dataFor({ source, token, members, prepared, floorRevision = 0n, etcdVersion }: RestoreOperation) {
    const { entry } = await this.#fetch(prepared.backup);
    const minor = minorOf(etcdVersion);
    if (entry.minor > Math.max(5, minor))
      throw new ManagerError(
        'refused',
        `a snapshot of 3.${entry.minor} cannot be restored into ${etcdVersion}`,
      );
    const highest = BigInt(Math.max(entry.revision, Number(floorRevision)));
    const revision = source.kind === 'legacy' ? entry.revision : Number(restoredRevision(highest));
    const nodes = members.map(({ name, urls }) => ({ name, peerUrl: urls.peer[0] }));
    const content = {
      parent: entry,
      depth: entry.depth + 1,
      revision,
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

  async #fetch(name: string) {
    if (await this.store.get(backupKey(name, 'meta'))) return this.world.backups.get(name);
    throw new ManagerError('not-found', `there is no backup ${name}`);
  }

  #source({ source, oldToken }: RestoreOperation): EtcdData {
    const { data, trash } = diskOf(this.host);
    const token = source.kind === 'set-aside' ? source.token : oldToken;
    const found = (source.kind === 'set-aside' ? trash : [data]).findLast((each) => each?.token === token);
    if (found) return found;
    throw new ManagerError('not-found', `its volume holds no data of ${token}`);
  }
}
