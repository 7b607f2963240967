import { holds, type Entry } from '../etcd/data.js';
import type { EtcdProcess } from '../etcd/process.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';

export interface Write {
  entry: Entry;
  token: string;
  wallMs: number;
}

/** The clients' side: what was acknowledged must be there at every later read, wherever it is made. */
export class Ledger {
  readonly writes: Write[] = [];
  highestRevision = 0;
  /** From then on one revision may stand for two different writes. */
  hasGoneBack = false;
  /** The last acknowledged write. Its history holds all the others. */
  newest: Entry | undefined;
  /** The token of the cluster that clients use. */
  token: string | undefined;
  readonly #memberIds = new Set<bigint>();
  #foundedToken: string | undefined;

  constructor(private readonly world: World) {}

  /** Reads through every member that is open to clients, and writes through one. */
  visit(): void {
    const { raft, chance, legacy, scheduler } = this.world;
    legacy.write(scheduler.nowMs);
    for (const process of raft.processes)
      if (chance.odds(0.3)) raft.appendUncommitted(process, chance.between(1, 4));
    const open = raft.processes.filter((process) => !process.launch.quarantined && raft.serves(process));
    for (const process of open) this.#read(process);
    if (open.length > 0) this.write(chance.pick(open), 1);
  }

  write(process: EtcdProcess, count: number): void {
    const { raft } = this.world;
    const { head } = process.data;
    if (process.launch.quarantined || !raft.serves(process) || head.alarms.length > 0) return;
    this.#read(process);
    this.newest = raft.write(process, count);
    this.highestRevision = Math.max(this.highestRevision, this.newest.revision);
    this.writes.push({ entry: this.newest, token: this.token, wallMs: this.world.wallMs });
  }

  /** Every disk was put back to when that write was the newest, and there had been that many. */
  wentBack(newest: Entry, count: number): void {
    this.newest = newest;
    this.writes.length = count;
    this.hasGoneBack = true;
  }

  /** etcd has just made a data directory from nothing. */
  dataMade({ name, disk: { data, membership } }: Host): void {
    if (this.#memberIds.has(data.memberId))
      this.world.fail('rule 2', `${name} starts empty as member ${data.memberId}, which has voted before`);
    this.#memberIds.add(data.memberId);
    if (!membership.founding) return;
    if (this.world.setting.importsFrom)
      this.world.fail('rule 3', `${name} founds an empty cluster in spite of --import-from`);
    this.#foundedToken ??= data.token;
    if (this.#foundedToken !== data.token)
      this.world.fail('rule 3', `${name} founds a second, empty cluster`);
  }

  starting({ name, disk }: Host): void {
    if (disk.cloned) this.world.fail('rule 2', `${name} starts etcd on a copy, which has forgotten writes`);
  }

  #read(process: EtcdProcess): void {
    const { world } = this;
    const { site, data, applied } = process;
    if (data.token !== this.token && world.epochs.opens(process)) this.newest = applied;
    this.token = data.token;
    if (this.newest && !holds(applied, this.newest))
      world.fail('rule 6', `${site.name} serves without the write at revision ${this.newest.revision}`);
  }
}
