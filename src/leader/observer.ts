import { valueOf } from '../cluster/known.js';
import type { DaemonView, Observation, StoreView } from '../cluster/observation.js';
import type { Fence } from '../cluster/order.js';
import type { Outside } from '../cluster/outside.js';
import type { Peers } from '../cluster/peer.js';
import { isAhead, voterNames, type ClusterRecord } from '../cluster/record.js';
import { rosterOf } from '../cluster/roster.js';
import type { Election } from '../election/election.js';
import type { Clock } from '../runtime/clock.js';
import { hasCode, messageOf } from '../runtime/errors.js';
import type { Random } from '../runtime/random.js';
import type { StoreReader } from './store-reader.js';

/** This daemon's copy of the record. */
export interface RecordHolder {
  readonly record: ClusterRecord | undefined;
  learn(record: ClusterRecord, source: 'store' | 'peer'): Promise<void>;
}

export interface ObserverOptions {
  name: string;
  clusterName: string;
  expectedNames: string[];
  deadMemberGraceMs: number;
  peers: Peers;
  storeReader: StoreReader;
  copy: RecordHolder;
  election: Election;
  outside?: Outside | undefined;
  clock: Clock;
  random: Random;
}

/** Gathers what the planner needs. Any daemon may observe; only a leader does so with a fence. */
export class Observer {
  /** When each voter was first missed by a cluster that has served ever since. */
  readonly #missedSinceMs = new Map<string, number>();
  #missedInTerm = 0;

  constructor(private readonly options: ObserverOptions) {}

  async observe(fence?: Fence): Promise<Observation> {
    const { clusterName, expectedNames, deadMemberGraceMs, storeReader, copy, election, clock, random } =
      this.options;
    if (fence && fence.term !== this.#missedInTerm) this.#missedSinceMs.clear();
    const [firstRead, asked] = await Promise.all([
      storeReader.read(),
      Promise.all(this.#names().map((name) => this.#ask(name, fence))),
    ]);
    await this.#learnFrom(firstRead);
    await this.#catchUp(asked);
    const daemons = await Promise.all(
      this.#names().map(
        async (name) => asked.find((daemon) => daemon.name === name) ?? this.#ask(name, fence),
      ),
    );
    // A leader may have written since the read, which is no fault of the store's.
    const isOvertaken =
      !fence &&
      firstRead.record.is !== 'unknown' &&
      copy.record &&
      isAhead(copy.record, valueOf(firstRead.record)?.record);
    const store = isOvertaken ? await this.#learnFrom(await storeReader.read()) : firstRead;
    const observation = {
      clusterName,
      nowMs: clock.wallMs(),
      leader: fence ? { name: this.options.name, term: fence.term } : election.leader(),
      outside: this.options.outside?.hold(),
      expectedNames,
      deadMemberGraceMs,
      freshToken: random.token(),
      store,
      record: copy.record,
      daemons,
    };
    if (fence) this.#countMisses(observation, fence.term);
    return observation;
  }

  async #learnFrom(store: StoreView): Promise<StoreView> {
    // A copy that cannot be written shows in this daemon's own log and report; the version is known all the same.
    if (store.record.is === 'yes')
      await this.options.copy.learn(store.record.value.record, 'store').catch(() => {});
    return store;
  }

  #names(): string[] {
    const { name, expectedNames, copy, peers } = this.options;
    return [
      ...new Set([name, ...expectedNames, ...(copy.record ? voterNames(copy.record) : []), ...peers.names()]),
    ].sort();
  }

  async #ask(name: string, fence: Fence | undefined): Promise<DaemonView> {
    try {
      return { name, report: await this.options.peers.get(name).report(fence), missedForMs: 0 };
    } catch (error) {
      // Another may have led in this very term, by a clock that is ahead. Only a new term gets past its steps.
      if (fence && hasCode(error, 'conflict')) this.options.election.observeTerm(fence.term + 1);
      return { name, silence: messageOf(error), missedForMs: 0 };
    }
  }

  async #catchUp(daemons: DaemonView[]): Promise<void> {
    const { copy, peers } = this.options;
    for (const { name, report } of daemons) {
      if (!report?.record || !isAhead(report.record, copy.record)) continue;
      const record = await peers
        .get(name)
        .fetchRecord(copy.record)
        .catch(() => undefined);
      if (record) await copy.learn(record, 'peer').catch(() => {});
    }
  }

  #countMisses(observation: Observation, term: number): void {
    const nowMs = this.options.clock.monotonicMs();
    const roster = observation.record && rosterOf(observation, observation.record.token);
    this.#missedInTerm = term;
    for (const daemon of observation.daemons) {
      const isMissed = roster?.voters.some(({ name, healthy }) => name === daemon.name && !healthy);
      const sinceMs = this.#missedSinceMs.get(daemon.name) ?? nowMs;
      if (isMissed) this.#missedSinceMs.set(daemon.name, sinceMs);
      else this.#missedSinceMs.delete(daemon.name);
      daemon.missedForMs = isMissed ? nowMs - sinceMs : 0;
    }
  }
}
