import type { IRangeRequest, ITxnRequest } from 'etcd3';
import type { EtcdAlarm, EtcdMember, EtcdStatus } from '../../../src/cluster/etcd-facts.js';
import { minorOf } from '../../../src/cluster/spec.js';
import type { CallOptions } from '../../../src/etcd/calls.js';
import type { KvHash } from '../../../src/etcd/client.js';
import type { MemberClient } from '../../../src/member/local-etcd.js';
import { sleep } from '../../../src/runtime/clock.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { Life } from '../seams/life.js';
import type { Boot } from './boot.js';
import type { Entry } from './data.js';
import { COMPACTED, FUTURE, hashOf, sizesOf } from './database.js';
import { range, transact } from './keys.js';
import type { EtcdProcess } from './process.js';
import type { Raft } from './raft.js';
import { SimulatedWatch } from './watch.js';
import { addition, etcdSays, move, promotion, removal, type Reconfiguration } from './reconfiguration.js';

const REFUSED = new ManagerError('unavailable', 'etcd: connection refused');
const NO_ANSWER = new ManagerError('unavailable', 'etcd: no answer in time');
const NO_LEADER = etcdSays('unavailable', 'no leader');
const LEARNER = etcdSays('refused', 'rpc not supported for learner');

/** The calls of `EtcdClient`. contract.test.ts holds the two to the same behaviour. */
export class SimulatedClient implements MemberClient {
  readonly url = 'its client URL';
  readonly raw = {
    kv: {
      range: (request: IRangeRequest) => this.#read(undefined, (applied) => range(applied, request)),
      txn: (request: ITxnRequest) => this.#transact(request),
    },
  };

  constructor(
    private readonly raft: Raft,
    private readonly boot: Boot,
    private readonly life: Life,
    /** The process that listens where this client dials. */
    private readonly listener: () => EtcdProcess | undefined,
  ) {}

  status(options?: CallOptions): Promise<EtcdStatus> {
    const process = this.listener();
    if (!process?.answers) return this.#unanswered(process, options);
    const { data, applied } = process;
    const { dbSizeBytes, dbInUseBytes } = sizesOf(process);
    return Promise.resolve({
      clusterId: data.clusterId,
      memberId: data.memberId,
      version: process.launch.version,
      leaderId: process.leader?.data.memberId ?? 0n,
      isLearner: process.isLearner,
      revision: BigInt(applied.revision),
      raftIndex: BigInt(data.head.index),
      appliedIndex: BigInt(process.minor > 3 ? applied.index : data.head.index),
      dbSizeBytes,
      dbInUseBytes: process.minor > 3 ? dbInUseBytes : dbSizeBytes,
      alarms: process.minor > 3 ? applied.alarms : [],
    });
  }

  linearizableRevision(options?: CallOptions): Promise<bigint> {
    return this.#read(options, ({ revision }) => BigInt(revision));
  }

  watch(): SimulatedWatch {
    const process = this.listener();
    return new SimulatedWatch(this.life, this.raft.contents, () =>
      this.listener() === process ? process : undefined,
    );
  }

  /** Where its etcd goes away, the stream may end as if nothing were wrong. */
  async *snapshot(options?: CallOptions): AsyncGenerator<Buffer> {
    const {
      contents,
      options: { chance },
    } = this.raft;
    const process = await this.life.later(2, () => this.#ask(options, (asked) => asked));
    const bytes = contents.snapshotOf({ entry: process.applied, token: process.data.token });
    yield bytes.subarray(0, 100);
    await sleep(this.life, chance.spread(30, 1500), options?.signal);
    if (process.running && !options?.signal?.aborted) yield bytes.subarray(100);
    else if (chance.odds(0.5)) throw REFUSED;
  }

  async members(options?: CallOptions): Promise<EtcdMember[]> {
    return this.#ask(options, (process) => process.applied.members);
  }

  async addMember({ peerUrls, learner }, options?: CallOptions): Promise<EtcdMember> {
    const id = this.boot.idOf(`${peerUrls[0]} at ${this.raft.options.scheduler.nowMs}`);
    const via = this.listener();
    await this.#reconfigure('adding', addition(id, peerUrls, learner && via?.minor > 3), options);
    return via.data.head.members.find((member) => member.peerUrls[0] === peerUrls[0]);
  }

  removeMember(id: bigint, options?: CallOptions): Promise<void> {
    return this.#reconfigure('removing', removal(id), options);
  }

  promoteMember(id: bigint, options?: CallOptions): Promise<void> {
    const isInSync = (leader: EtcdProcess) =>
      this.raft.processOf(id)?.data.head.index >= 0.9 * leader.data.head.index;
    return this.#reconfigure('promoting', promotion(id, isInSync), options);
  }

  updateMember(id: bigint, peerUrls: string[], options?: CallOptions): Promise<void> {
    return this.#reconfigure('moving', move(id, peerUrls), options);
  }

  moveLeader(id: bigint, options?: CallOptions): Promise<void> {
    return this.life.effect("moving etcd's leadership", 100, () =>
      this.#ask(options, (process) => {
        if (process.leader !== process) throw etcdSays('refused', 'not leader');
        const heir = this.raft.processOf(id);
        if (!process.lists(id) || heir?.isLearner) throw etcdSays('refused', 'bad leader transferee');
        if (!heir || this.raft.leaderFor(heir) !== process) return this.#unanswered(process, options);
        if (heir !== process) this.raft.transfer(process, heir);
      }),
    );
  }

  async alarms(options?: CallOptions): Promise<EtcdAlarm[]> {
    return this.#ask(options, (process) => {
      if (process.minor >= 5 && this.raft.serves(process)) this.raft.commit(process.leader);
      return process.applied.alarms;
    });
  }

  disarm({ memberId, type }: EtcdAlarm, options?: CallOptions): Promise<void> {
    const stays = (alarm: EtcdAlarm) => alarm.memberId !== memberId || alarm.type !== type;
    return this.#propose(
      'clearing an alarm',
      { apply: ({ alarms }) => ({ alarms: alarms.filter(stays) }) },
      options,
    );
  }

  compact(revision: bigint, options?: CallOptions): Promise<void> {
    const apply = (head: Entry) => {
      if (revision <= head.compacted) throw COMPACTED;
      if (revision > head.revision) throw FUTURE;
      this.raft.processes.forEach(sizesOf);
      return { compacted: Number(revision) };
    };
    return this.#propose('compacting', { apply }, options);
  }

  /** It goes on if the caller dies. */
  defragment(options?: CallOptions): Promise<void> {
    const { scheduler, chance, onDefragment } = this.raft.options;
    return this.life.effect('defragmenting', 5, () =>
      this.#ask(options, (process) => {
        const forMs = chance.spread(100, 4000);
        onDefragment?.(process);
        process.defragmenting = true;
        scheduler.after(forMs, () => {
          process.defragmenting = false;
          if (process.running) process.data.fileBytes = 0;
        });
        return this.life.later(forMs + 1, () => (process.running ? undefined : Promise.reject(REFUSED)));
      }),
    );
  }

  hashKv(revision: bigint, options?: CallOptions): Promise<KvHash> {
    const forMs = this.raft.options.chance.spread(5, 500);
    return this.life.later(forMs, () => this.#ask(options, (process) => hashOf(process, revision)));
  }

  async versions(options?: CallOptions): Promise<{ cluster: string; storage?: string }> {
    return this.#ask(options, ({ applied, minor }) => {
      const cluster = `3.${applied.minor}.0`;
      return { cluster, storage: minor >= 6 ? cluster : undefined };
    });
  }

  downgrade(action: 'validate' | 'enable' | 'cancel', version: string, options?: CallOptions): Promise<void> {
    const apply = ({ minor, downgradeTo }: Entry) => {
      if (action === 'cancel' && downgradeTo === undefined)
        throw etcdSays('refused', 'no inflight downgrade job');
      if (action === 'cancel') return { downgradeTo: undefined };
      if (minorOf(version) !== minor - 1) throw etcdSays('refused', 'invalid downgrade target version');
      if (downgradeTo !== undefined) throw etcdSays('refused', 'cluster has a downgrade job in progress');
      return { downgradeTo: minor - 1 };
    };
    if (action === 'validate') return this.#read(options, (applied) => void apply(applied));
    const via = this.listener();
    const told = this.#propose('telling etcd of a downgrade', { apply }, options);
    // 3.5 carries it out and never answers.
    return via?.minor === 5 ? told.then(() => this.#unanswered(via, options)) : told;
  }

  #read<T>(options: CallOptions | undefined, read: (applied: Entry) => T): Promise<T> {
    return this.life.later(2, () =>
      this.#ask<T>(options, (process) => {
        if (this.raft.serves(process)) return read(process.applied);
        return process.leader ? this.#unanswered(process, options) : Promise.reject(NO_LEADER);
      }),
    );
  }

  async #transact(request: ITxnRequest): Promise<{ succeeded: boolean }> {
    let change: Partial<Entry> | undefined;
    const apply = (head: Entry) => {
      if (head.alarms.length > 0) throw etcdSays('refused', 'mvcc: database space exceeded');
      change = transact(head, request);
      if (change) this.raft.options.onTransaction?.(head, change.keys);
      return change;
    };
    await this.#propose('writing keys', { apply });
    return { succeeded: change !== undefined };
  }

  #reconfigure(what: string, change: Reconfiguration, options?: CallOptions): Promise<void> {
    return this.#propose(`${what} a member of etcd`, change, options);
  }

  #propose(what: string, change: Reconfiguration, options?: CallOptions): Promise<void> {
    const { raft } = this;
    const { scheduler, chance } = raft.options;
    return this.life.effect(what, chance.between(2, 30), () =>
      this.#ask(options, (via) => {
        change.admit?.(via, scheduler.nowMs);
        const commit = (leader: EtcdProcess) => {
          const next = change.apply(leader.data.head, leader);
          if (next) raft.commit(leader, next, via);
        };
        const leader = raft.leaderFor(via);
        if (leader) commit(leader);
        else if (via.leader && raft.linked(via, via.leader)) via.leader.uncommitted.push(quietly(commit));
        if (!leader || !via.isCurrent) return this.#unanswered(via, options);
      }),
    );
  }

  /** For every call that a learner does not take. */
  #ask<T>(options: CallOptions | undefined, answer: (process: EtcdProcess) => T | Promise<T>) {
    const process = this.listener();
    if (!process?.answers) return this.#unanswered(process, options);
    if (process.isLearner) throw LEARNER;
    return answer(process);
  }

  #unanswered(process: EtcdProcess | undefined, options: CallOptions | undefined): Promise<never> {
    if (!process?.running) return Promise.reject(REFUSED);
    const { scheduler } = this.raft.options;
    return new Promise((_resolve, reject) => {
      scheduler.after(options?.timeoutMs ?? 5000, () => reject(NO_ANSWER), this.life);
    });
  }
}

/** Nobody waits for the outcome of a change that commits late. */
const quietly = (commit: (leader: EtcdProcess) => void) => (leader: EtcdProcess) => {
  try {
    commit(leader);
  } catch (error) {
    if (!(error instanceof ManagerError)) throw error;
  }
};
