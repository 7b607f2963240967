import { holdsKey } from '../archive/encryption/trust.js';
import {
  hasDutyWithoutLeader,
  KEEP_WITHOUT_LEADER_MS,
  mayBackUp,
  mustStandIn,
} from '../cluster/backup-duty.js';
import { lineageOf } from '../cluster/lineage.js';
import { backupsInUse } from '../cluster/operations/table.js';
import { BackupRunner, type BackupDuty, type BackupRunnerOptions } from './backup-runner.js';
import { archiveOf } from '../cluster/archive.js';
import type { BackupFacts } from '../cluster/backup-facts.js';
import type { Observation } from '../cluster/observation.js';
import type { Outside } from '../cluster/outside.js';
import type { SupervisedEtcd } from '../member/supervised-etcd.js';
import { sleep, type Clock } from '../runtime/clock.js';
import type { ClusterNode } from './cluster-node.js';
import { isDeepStrictEqual } from 'node:util';
import { distrustOf } from '../cluster/operations/compare/finding.js';

export interface DutyParts {
  name: string;
  clock: Clock;
  runner: BackupRunnerOptions;
  etcd: SupervisedEtcd;
  readAuth: BackupDuty['readAuth'];
  node: () => ClusterNode;
  outside: Outside;
  share: (facts: BackupFacts) => void;
}

const LEADERLESS_CHECK_MS = 2000;

/** Follows the leader's choice and the rules in `cluster/backup-duty.ts`, and gives the runner its duty. */
export class BackupDutyHolder {
  readonly runner: BackupRunner;
  #appointedMs = -Infinity;
  #leaderlessChecks = 0;
  #standsIn = false;
  #held: BackupDuty | undefined;
  #shared: BackupFacts | undefined;

  constructor(private readonly parts: DutyParts) {
    this.runner = new BackupRunner(parts.runner, {
      onDrill: (text, by) => parts.node().noteInHistory(text, by),
      onChange: () => {
        parts.node().nudgeLeader();
        this.#share();
      },
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    const check = async (): Promise<void> => {
      while (!signal.aborted) {
        await sleep(this.parts.clock, LEADERLESS_CHECK_MS, signal);
        this.#standsIn = await this.#mustStandIn();
        this.review();
      }
    };
    await Promise.all([this.runner.run(() => this.#duty(), signal), check()]);
  }

  /** Call it when the leader, the record or the local etcd has changed. */
  review(): void {
    const duty = this.#duty();
    const held = this.#held;
    const isSame =
      duty?.client === held?.client &&
      duty?.pid === held?.pid &&
      duty?.keyId === held?.keyId &&
      isDeepStrictEqual(duty?.lineage, held?.lineage);
    const isNew = duty && !this.#held;
    this.#held = duty;
    if (!isSame) this.runner.wake();
    if (isNew) this.parts.node().nudgeLeader();
  }

  /** The daemon that a leader has given the duty. Undefined while there is no leader. */
  appointed(): string | undefined {
    return (this.parts.outside.hold() ?? this.parts.node().election.leader())?.backupDaemon;
  }

  /** Failures leave no trace in a store that refuses writes, so every daemon that sees them remembers. */
  remember(cluster: Observation): void {
    const archive = archiveOf(cluster);
    if (archive && archive.archivist !== this.parts.name) this.runner.inherit(archive.backups);
  }

  /** Only the leader observes, and it is often the very daemon whose loss passes the duty on. */
  #share(): void {
    const facts = this.runner.facts();
    if (facts && facts !== this.#shared) this.parts.share(facts);
    this.#shared = facts;
  }

  #duty(): BackupDuty | undefined {
    const { member } = this.parts.node();
    const { membership, record, lastProbe } = member;
    if (!this.#isChosen() || !membership || !mayBackUp(this.parts.name, membership, record)) return undefined;
    if (this.parts.node().mustSpareStore()) return undefined;
    const keyId = record?.backupKeys?.current;
    const { store } = this.parts.runner;
    if (keyId ? !holdsKey(store, keyId) : store.keyring?.problem) return undefined;
    const client = this.parts.etcd.client();
    if (!client || (!this.#held && !lastProbe.serving)) return undefined;
    const { etcdVersion, token, nodes } = membership;
    const current = record?.token === token ? record : undefined;
    return {
      client,
      keyId,
      member: this.parts.name,
      distrust: current && distrustOf(current),
      pid: this.parts.etcd.state().pid,
      dbInUseBytes: lastProbe.status?.dbInUseBytes,
      readAuth: this.parts.readAuth,
      etcdVersion,
      lineage: current && lineageOf(current),
      spec: current?.spec ?? { memberCount: lastProbe.members?.length ?? nodes.length, etcdVersion },
      pinned: backupsInUse(record),
    };
  }

  /** The leader appoints. Where the daemons have no leader, etcd's own election picks one of them. */
  #isChosen(): boolean {
    const nowMs = this.parts.clock.monotonicMs();
    const appointed = this.appointed();
    if (appointed !== undefined) {
      this.#appointedMs = appointed === this.parts.name ? nowMs : -Infinity;
      return appointed === this.parts.name;
    }
    const { lastProbe } = this.parts.node().member;
    return hasDutyWithoutLeader(lastProbe, nowMs - this.#appointedMs, this.#standsIn);
  }

  async #mustStandIn(): Promise<boolean> {
    const { name, node } = this.parts;
    const { election, member, peers } = node();
    this.#leaderlessChecks = election.leader() || !member.lastProbe.serving ? 0 : this.#leaderlessChecks + 1;
    if (this.#leaderlessChecks * LEADERLESS_CHECK_MS < KEEP_WITHOUT_LEADER_MS) return false;
    const others = peers.names().filter((other) => other !== name);
    const answers = await Promise.allSettled(others.map(async (other) => peers.get(other).report()));
    return mustStandIn(
      name,
      member.record,
      answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : [])),
    );
  }
}
