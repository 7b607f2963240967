import { importIn, type Import } from '../../../src/cluster/operations/import/state.js';
import type { ImportWork } from '../../../src/member/data-work.js';
import type { JobControls } from '../../../src/member/jobs.js';
import { sleep } from '../../../src/runtime/clock.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import { firstEntry, type Entry } from '../etcd/data.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { Life } from './life.js';

const FOLLOW_PACE_MS = 400;

/** The cluster that imports copy. It never fails, and its clients write until they are stopped or it is frozen. */
export class Legacy {
  readonly address = { urls: ['https://legacy:2379'], clusterId: 0n, version: '3.3.15' };
  revision = 5000;
  frozen = false;
  /** The import that froze it got too far to be given up. */
  mayStayFrozen = false;
  /** Clients have moved to its copy. */
  retired = false;
  clientsRun = true;
  writtenMs = 0;

  get takesWrites(): boolean {
    return this.clientsRun && !this.frozen && !this.retired;
  }

  write(nowMs: number): void {
    if (!this.takesWrites) return;
    this.revision += 1;
    this.writtenMs = nowMs;
  }

  snapshot(): Entry {
    return { ...firstEntry([], 3), revision: this.revision, imported: this.revision };
  }
}

export class SimulatedImport implements ImportWork {
  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly life: Life,
  ) {}

  async follow(_state: Import, { signal, progress }: JobControls): Promise<{ strayed: string }> {
    const { world, host, life } = this;
    const { raft, legacy } = world;
    let ended: { cutover: string; lastRevision: string } | undefined;
    for (;;) {
      await sleep(life, FOLLOW_PACE_MS, signal);
      signal.throwIfAborted();
      const { etcd } = host;
      if (!raft.serves(etcd)) continue;
      const { revision, imported } = etcd.applied;
      if (revision !== imported) return { strayed: 'the copy has a write of its own' };
      const cutover = importIn(host.daemon.node.member.record)?.cutover;
      if (ended && ended.cutover === cutover?.id) continue;
      if (cutover?.freeze && !legacy.frozen) {
        legacy.mayStayFrozen = false;
        await life.effect('freezing the source', 20, () => (legacy.frozen ||= !signal.aborted));
        continue;
      }
      if (revision < legacy.revision)
        raft.commit(etcd.leader, { revision: legacy.revision, imported: legacy.revision });
      const isQuiet = cutover && world.scheduler.nowMs - legacy.writtenMs >= cutover.quietMs;
      ended = isQuiet ? { cutover: cutover.id, lastRevision: String(legacy.revision) } : undefined;
      progress({ result: { lag: '0', verified: String(legacy.revision), ...ended } });
    }
  }

  trim(): Promise<void> {
    return this.life.effect('trimming the copy', 200, () => {
      const { etcd } = this.host;
      if (!this.world.raft.serves(etcd)) throw new ManagerError('unavailable', 'etcd has no quorum');
      this.world.raft.commit(etcd.leader, { revision: etcd.applied.revision + 1 });
    });
  }

  thaw(): Promise<void> {
    return this.life.effect('thawing the source', 20, () => void (this.world.legacy.frozen = false));
  }
}
