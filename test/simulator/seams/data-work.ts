import { backupKey, newBackupName } from '../../../src/backup/names.js';
import type { DataWork } from '../../../src/member/data-work.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { ObjectStore } from '../../../src/store/object-store.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { Life } from './life.js';

/** A snapshot is an entry of the log; the store holds only the object that makes a backup count. */
export class SimulatedWork implements DataWork {
  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly life: Life,
    private readonly store: ObjectStore,
  ) {}

  async backUp(): Promise<string> {
    const { world, host, life } = this;
    const { etcd } = host;
    if (!etcd?.awake || !etcd.ready) throw new ManagerError('unavailable', 'etcd gives no snapshot');
    const name = newBackupName(life.wallMs(), world.chance);
    world.backups.set(name, { entry: etcd.applied, token: etcd.data.token, version: etcd.launch.version });
    await life.later(world.chance.spread(50, 1500), () => {});
    await this.store.put(backupKey(name, 'meta'), '{}');
    return name;
  }
}
