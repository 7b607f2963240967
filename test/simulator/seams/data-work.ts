import { writeKeys } from '../../../src/api/backups/restore-prefix.js';
import type { BackupReason } from '../../../src/archive/descriptions.js';
import { storeBackup } from '../../../src/archive/store-backup.js';
import { takeBackup } from '../../../src/archive/take-backup.js';
import type { SafetyBackup } from '../../../src/cluster/operations/safety-backup.js';
import type { BackupRunner } from '../../../src/node/backup-runner.js';
import type { DataWork } from '../../../src/member/data-work.js';
import type { JobControls } from '../../../src/member/jobs.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { ObjectStore } from '../../../src/store/object-store.js';
import type { Entry } from '../etcd/data.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import { SimulatedFiles } from './etcd-files.js';
import { SimulatedImport } from './import-work.js';
import type { Life } from './life.js';
import { SimulatedRestore } from './restore-work.js';
import { SimulatedUpkeep } from './upkeep-work.js';

const ABORTED = new ManagerError('unavailable', 'it was cancelled');

export class SimulatedWork implements DataWork {
  readonly restore: SimulatedRestore;
  readonly upkeep: SimulatedUpkeep;
  readonly import: SimulatedImport;
  readonly files: SimulatedFiles;

  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly life: Life,
    private readonly store: ObjectStore,
    /** Absent where the run does without scheduled backups, which cost much. */
    private readonly runner: BackupRunner | undefined,
  ) {
    this.restore = new SimulatedRestore(world, host, life, store, this);
    this.import = new SimulatedImport(world, host, life);
    this.files = new SimulatedFiles(host, life);
    this.upkeep = new SimulatedUpkeep(world, host, life);
  }

  async backUp(step?: string, controls?: JobControls): Promise<SafetyBackup> {
    const reason: BackupReason = step ? { kind: 'safety', step } : { kind: 'requested' };
    const signal = controls?.signal;
    const taking = this.runner?.backUpNow(reason, { signal }) ?? this.#take(reason, signal);
    const { name, sidecar } = await this.world.expecting(taking);
    return { name, revision: sidecar.revision };
  }

  writeKeys(input, controls: JobControls) {
    return this.world.expecting(writeKeys(this.host.daemon.tools, input, controls));
  }

  /** For a snapshot that comes from a file. */
  async storeSnapshot(entry: Entry, kind: 'restored' | 'uploaded', controls?: JobControls): Promise<string> {
    const { world } = this;
    await this.labour(controls);
    async function* body() {
      yield world.raft.contents.snapshotOf({ entry, token: undefined });
    }
    const known = { reason: { kind }, etcdVersion: `3.${entry.minor}.0`, revision: BigInt(entry.revision) };
    const options = { ...this.#parts(controls?.signal), spec: world.operator.spec };
    return (await storeBackup({ what: 'the snapshot', body: body() }, known, options)).name;
  }

  /** Takes as long as work on a database might, unless the job is aborted. */
  labour(controls?: JobControls): Promise<void> {
    return new Promise((resolve, reject) => {
      this.life.after(this.world.chance.spread(30, 1500), resolve);
      if (controls?.signal.aborted) reject(ABORTED);
      controls?.signal.addEventListener('abort', () => reject(ABORTED));
    });
  }

  async #take(reason: BackupReason, signal: AbortSignal | undefined) {
    const { node, etcd } = this.host.daemon;
    const { membership, record } = node.member;
    const client = etcd.client();
    if (!client || !membership || membership.quarantined)
      throw new ManagerError('unavailable', 'this daemon does not have the backup duty');
    const { token, etcdVersion } = membership;
    const lineage =
      record?.token === token ? { clusterUid: record.clusterUid, epoch: record.epoch, token } : undefined;
    const { spec } = this.world.operator;
    return takeBackup({
      ...this.#parts(signal),
      client: client as never,
      lineage,
      spec,
      etcdVersion,
      reason,
    });
  }

  #parts(signal: AbortSignal | undefined) {
    return { store: this.store, clock: this.life, random: this.world.chance, signal };
  }
}
