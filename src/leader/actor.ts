import { valueOf } from '../cluster/known.js';
import { reportOf, reportsOf, type Observation } from '../cluster/observation.js';
import type { Fence, Order } from '../cluster/order.js';
import type { Peers } from '../cluster/peer.js';
import { namesOf } from '../cluster/phrases.js';
import { isMajority } from '../cluster/quorum.js';
import { isAhead, voterNames, type ClusterRecord } from '../cluster/record.js';
import { diskIdOf, tokenOf } from '../cluster/report.js';
import type { Action, StoreEffect } from '../cluster/verdict.js';
import type { Election } from '../election/election.js';
import type { Clock } from '../runtime/clock.js';
import { explain, ManagerError } from '../runtime/errors.js';
import { keptOnce } from '../runtime/kept-once.js';
import type { Random } from '../runtime/random.js';
import { deleteCommand } from '../store/commands.js';
import { writeCreatedMarker, writePause, writeSpec } from '../store/control-files.js';
import { deleteCredentials, writeCredentials } from '../store/import-credentials.js';
import type { ObjectStore } from '../store/object-store.js';
import { swapRecord } from '../store/record-object.js';
import { nextRecord } from '../cluster/next-record.js';

export interface ActorOptions {
  name: string;
  store: ObjectStore;
  peers: Peers;
  election: Election;
  clock: Clock;
  random: Random;
}

interface Written {
  record: ClusterRecord;
  kept: string[];
  errors: string[];
}

/** Carries out what the planner decided, and decides nothing itself. */
export class Actor {
  /** A store that ignores conditions would let two leaders act, so none writes the record before this has passed. */
  readonly #checkConditionalWrites = keptOnce(() => this.options.store.checkConditionalWrites());

  constructor(private readonly options: ActorOptions) {}

  /** A version is acted on only once a majority of its voters has it. */
  async perform(cluster: Observation, fence: Fence, action: Action, reason: string): Promise<void> {
    this.#checkLease(fence);
    const { record, kept, errors } = await this.write(cluster, fence.term, action, reason);
    if (!action.withoutMajority && !isMajority(voterNames(record), kept)) {
      const causes = ['the record is not yet on a majority of the voters', ...errors];
      throw new ManagerError('unavailable', causes.join('; '));
    }
    for (const effect of action.store ?? []) {
      this.#checkLease(fence);
      await this.#apply(effect);
    }
    const orders = action.orders ?? [];
    if (action.together)
      await settleAll(orders.map(({ to, order }) => this.#send(cluster, fence, to, order)));
    else for (const { to, order } of orders) await this.#send(cluster, fence, to, order);
  }

  /** Writes the next version, which fails if anyone else has written, and copies it to the daemons that answer. */
  async write(cluster: Observation, term: number, action: Action, reason: string): Promise<Written> {
    const { name: leader, store, random } = this.options;
    await this.#checkConditionalWrites();
    const signingKey = cluster.record?.signingKey ?? random.token();
    const record = nextRecord(cluster, action, { leader, term, nonce: random.token(), signingKey, reason });
    await swapRecord(store, record, valueOf(cluster.store.record)?.version);
    return { record, ...(await this.#copy(record, namesOf(reportsOf(cluster)))) };
  }

  /** Brings daemons that missed a version up to date, and says whether there were any. */
  async spread(cluster: Observation): Promise<boolean> {
    const { record } = cluster;
    // A version that only the store has shown is nobody's to vouch for.
    const isOwn = reportsOf(cluster).some((report) => report.record?.clusterUid === record?.clusterUid);
    if (!record || !isOwn || valueOf(cluster.store.record)?.record.nonce !== record.nonce) return false;
    const behind = reportsOf(cluster).filter(
      (report) => report.record?.clusterUid !== record.clusterUid || isAhead(record, report.record),
    );
    const { kept } = await this.#copy(record, namesOf(behind));
    return kept.length > 0;
  }

  async #copy(record: ClusterRecord, names: string[]): Promise<{ kept: string[]; errors: string[] }> {
    const kept: string[] = [];
    const errors: string[] = [];
    await Promise.all(
      names.map((name) =>
        this.options.peers
          .get(name)
          .keepRecord(record)
          .then(
            () => kept.push(name),
            (error: unknown) => errors.push(`${name}: ${explain(error)}`),
          ),
      ),
    );
    return { kept, errors };
  }

  #apply(effect: StoreEffect): Promise<void> {
    const { store, clock } = this.options;
    switch (effect.kind) {
      case 'write-marker':
        return writeCreatedMarker(store, clock.wallMs());
      case 'write-spec':
        return writeSpec(store, effect.spec);
      case 'write-credentials':
        return writeCredentials(store, effect.key, effect.credentials);
      case 'delete-credentials':
        return deleteCredentials(store, effect.key);
      case 'write-pause':
        return writePause(store, effect.paused);
      case 'delete-command':
        return deleteCommand(store, effect.key);
    }
  }

  async #send(cluster: Observation, fence: Fence, to: string, order: Order): Promise<void> {
    const report = reportOf(cluster, to);
    if (!report) throw new ManagerError('unavailable', `${to} does not answer`);
    this.#checkLease(fence);
    const expects = {
      incarnation: report.incarnation,
      diskId: diskIdOf(report.disk),
      token: tokenOf(report.disk),
    };
    await this.options.peers.get(to).obey({ fence, expects, order });
  }

  #checkLease({ term }: Fence): void {
    if (this.options.election.leadingTerm() === term) return;
    throw new ManagerError('unavailable', `${this.options.name} no longer leads`, { hint: 'try again' });
  }
}

/** The next observation must not begin while an order is still under way. */
async function settleAll(calls: Promise<void>[]): Promise<void> {
  await Promise.allSettled(calls);
  await Promise.all(calls);
}
