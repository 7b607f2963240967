import { backupKey, newBackupName } from '../../../src/backup/names.js';
import type { Lineage } from '../../../src/cluster/lineage.js';
import type { DataWork } from '../../../src/member/data-work.js';
import type { JobControls } from '../../../src/member/jobs.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { ObjectStore } from '../../../src/store/object-store.js';
import type { Entry } from '../etcd/data.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import { SimulatedImport } from './import-work.js';
import type { Life } from './life.js';
import { SimulatedRestore } from './restore-work.js';
import { SimulatedUpkeep } from './upkeep-work.js';

/** A snapshot is an entry of the log. The store holds only the object that makes a backup count. */
export interface Backup {
  entry: Entry;
  /** Absent from one that a restore made. */
  lineage?: Lineage | undefined;
}

const ABORTED = new ManagerError('unavailable', 'it was cancelled');

export class SimulatedWork implements DataWork {
  readonly restore: SimulatedRestore;
  readonly upkeep: SimulatedUpkeep;
  readonly import: SimulatedImport;

  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly life: Life,
    private readonly store: ObjectStore,
  ) {
    this.restore = new SimulatedRestore(world, host, life, store, this);
    this.import = new SimulatedImport(world, host, life);
    this.upkeep = new SimulatedUpkeep(world, host, life);
  }

  async backUp(_step?: string, controls?: JobControls): Promise<string> {
    const { etcd, disk } = this.host;
    if (!etcd?.answers) throw new ManagerError('unavailable', 'etcd gives no snapshot');
    const { clusterUid, epoch, token } = disk.record ?? {};
    const lineage = token === etcd.data.token ? { clusterUid, epoch, token } : undefined;
    return this.storeBackup({ entry: etcd.applied, lineage }, controls);
  }

  async storeBackup(backup: Backup, controls?: JobControls): Promise<string> {
    const name = newBackupName(this.life.wallMs(), this.world.chance);
    this.world.backups.set(name, backup);
    await this.labour(controls);
    await this.store.put(backupKey(name, 'meta'), '{}');
    return name;
  }

  /** Takes as long as work on a database might, unless the job is aborted. */
  labour(controls?: JobControls): Promise<void> {
    return new Promise((resolve, reject) => {
      this.life.after(this.world.chance.spread(30, 1500), resolve);
      if (controls?.signal.aborted) reject(ABORTED);
      controls?.signal.addEventListener('abort', () => reject(ABORTED));
    });
  }
}
