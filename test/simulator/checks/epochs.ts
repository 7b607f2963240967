import { rotationIn } from '../../../src/cluster/operations/rotate-ca/state.js';
import type { ClusterRecord } from '../../../src/cluster/record.js';
import {
  isCommitted,
  restoreIn,
  type RestoreOperation,
} from '../../../src/cluster/operations/restore/state.js';
import { entryAt, holds, type EtcdData } from '../etcd/data.js';
import type { EtcdProcess } from '../etcd/process.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';

const JUMP = 1e9;
/** A member's idle look, and the time to stop etcd. */
const RETIRE_LIMIT_MS = 12_000;

/** Safety rules 6 to 9: when data may go back, what a new epoch must hold, and that it alone serves. */
export class Epochs {
  /** From then on, the manager may have no way to know of an earlier epoch's revisions. */
  recordWasDeleted = false;
  /** No copy was left either, so a record was made from nothing a second time. */
  wasRecordLost = false;
  /** Of the data that was on a disk when an operator reclaimed the store. */
  readonly reclaimedTokens = new Set<string>();
  /** By the token of the epoch that they began, in the order of their commits. */
  readonly #commits = new Map<string, { operation: RestoreOperation; knownRevision: number }>();
  readonly #sealed = new Set<string>();
  readonly #retired = new Set<string>();
  readonly #logsRead = new Map<string, EtcdData[]>();
  /** How far the store could carry each recovery when it began. */
  readonly #storedRevisions = new Map<string, number>();
  /** A snapshot outlives the token that it was prepared under, when the members are chosen again. */
  readonly #preparedUnder = new Map<string, string>();
  readonly #spentCommands = new Set<string>();
  /** Hosts that only the store links to the record take up none of its work. */
  wasRotationLost = false;
  #rotates = false;
  readonly #begun = new Set<string>();
  #forgottenRuns = 0;
  #clusterUid: string | undefined;
  #knownRevision = 0;

  constructor(private readonly world: World) {}

  recordStored(record: ClusterRecord): void {
    const { world } = this;
    const operation = restoreIn(record);
    const { retiredTokens, highestRevision, clusterUid, spentCommands = [] } = record;
    this.wasRotationLost ||= this.#rotates && !rotationIn(record) && operation?.kind === 'restore';
    this.#rotates = rotationIn(record) !== undefined;
    const isFirst = clusterUid !== (this.#clusterUid ?? clusterUid);
    this.wasRecordLost ||= isFirst;
    this.#clusterUid = clusterUid;
    // Where the record and every disk are lost before its command is deleted, a queued restore rightly runs again.
    if (isFirst && spentCommands.some((id) => this.#spentCommands.has(id))) this.#forgottenRuns += 1;
    for (const id of spentCommands) this.#spentCommands.add(id);
    // No admin signed it, and it may run only where no data is left to lose.
    const isUnasked =
      operation?.kind === 'restore' && operation.phase === 'gathering' && !this.#begun.has(operation.id);
    if (isUnasked && operation.survivors.length === 0 && spentCommands.length > 0) this.#forgottenRuns += 1;
    if (operation) this.#begun.add(operation.id);
    for (const token of retiredTokens) this.#retired.add(token);
    if (operation?.kind === 'restore' && operation.sealed) this.#sealed.add(operation.oldToken);
    if (operation?.kind === 'restore' && isCommitted(operation) && !this.#commits.has(operation.token)) {
      this.#commits.set(operation.token, { operation, knownRevision: this.#knownRevision });
      const asked = [...this.#commits.values()].filter((commit) =>
        ['restore', 'recover'].includes(commit.operation.purpose),
      );
      if (
        new Set(asked.map((commit) => commit.operation.id)).size >
        world.operator.timesGoneBack + this.#forgottenRuns
      )
        world.fail('rule 6', 'the cluster is restored more often than the operator asked');
    }
    this.#knownRevision = Number(highestRevision);
  }

  /** Rule 8: a daemon that knows of a higher epoch does not keep the data of a lower one. */
  recordKept(host: Host, { retiredTokens }: ClusterRecord): void {
    const { disk, daemon, diskFailures } = host;
    const { data } = disk;
    if (!data || !retiredTokens.includes(data.token) || host.diskFails) return;
    const check = () => {
      const isUndisturbed =
        host.diskFailures === diskFailures && daemon.life.pausedUntilMs === 0 && !daemon.stopping;
      if (isUndisturbed && disk.data === data)
        this.world.fail(
          'rule 8',
          `${host.name} knows of a higher epoch, and keeps its data of ${data.token}`,
        );
    };
    this.world.scheduler.after(RETIRE_LIMIT_MS, check, daemon.life);
  }

  isBefore(token: string, other: string): boolean {
    const order = [...this.#commits.keys()];
    return order.indexOf(token) < order.indexOf(other);
  }

  logRead(host: Host, { token, source, purpose }: RestoreOperation, data: EtcdData): void {
    const { archive, hosts, leadership } = this.world;
    const isNamed = source.kind === 'members' && source.from === host.name;
    if (source.kind === 'members' && !isNamed && data.damage && isFoundWrong(leadership.stored, host.name))
      this.world.fail('rule 14', `${host.name} is read for a recovery, though its data is known to be wrong`);
    if (source.kind === 'members' && (source.from ?? host.name) !== host.name) return;
    // A reading that begins after some data was destroyed cannot be held to that data.
    const earlier = (this.#logsRead.get(token) ?? []).filter((each) =>
      hosts.some(({ disk }) => disk.data === each || disk.trash.includes(each)),
    );
    if (purpose === 'recover' && earlier.length === 0) {
      const stored = Math.max(
        archive.reach(data.token, data.head.revision),
        archive.newestRevision(data.token),
      );
      this.#storedRevisions.set(token, stored);
    }
    this.#logsRead.set(token, [...earlier, data]);
  }

  prepared({ token }: RestoreOperation, backup: string): void {
    this.#preparedUnder.set(backup, token);
  }

  isRetired(token: string): boolean {
    return this.#retired.has(token);
  }

  /** Rule 7: a restore leaves the old cluster serving until it commits, unless it promises to lose nothing. */
  mayStop(token: string): boolean {
    return this.#sealed.has(token) || this.#retired.has(token);
  }

  /** A member serves under another token than clients have used. True if that rightly replaces their data. */
  opens({ site, data: { token }, applied }: EtcdProcess): boolean {
    const { ledger, archive, legacy, seen } = this.world;
    const fail = (rule: number, what: string) => this.world.fail(`rule ${rule}`, `${site.name} ${what}`);
    if (this.isBefore(token, ledger.token)) fail(8, `serves ${token} after ${ledger.token} has opened`);
    if (!this.#commits.has(token)) return false;
    const { operation, knownRevision } = this.#commits.get(token);
    const { purpose, source } = operation;
    seen.add(`new epoch by ${purpose} from ${source.kind}`);
    if (purpose === 'import' && source.kind !== 'set-aside') {
      seen.add(`import: the source ${legacy.frozen ? 'is frozen' : 'went quiet'}`);
      if (legacy.takesWrites || applied.imported !== legacy.revision)
        fail(
          7,
          `opens with revision ${applied.imported} of a source that ${legacy.takesWrites ? 'takes writes' : 'is further'}`,
        );
      legacy.retired = true;
    }
    if (source.kind !== 'legacy' && applied.revision < knownRevision + JUMP)
      fail(9, `opens at revision ${applied.revision}, too near ${knownRevision}`);
    if (applied.revision <= ledger.highestRevision && !this.recordWasDeleted)
      fail(9, `opens at revision ${applied.revision}, after ${ledger.highestRevision} was acknowledged`);
    const restored = entryAt(applied, 0).parent;
    if (source.kind === 'stored') {
      const { base, lineage, revision, exact } = source.plan;
      const write = ledger.writes.findLast(
        (each) => each.token === lineage?.token && each.entry.revision <= revision,
      );
      const held = archive.entryOf(base);
      if (restored.revision > held.revision) seen.add('restore: the journal is replayed');
      if (!exact && !holds(applied, held)) fail(6, `opens without the content of ${base}`);
      if (write && !ledger.hasGoneBack && !holds(applied, write.entry))
        fail(6, `opens without revision ${write.entry.revision}`);
      if (exact && restored.revision !== Number(revision))
        fail(6, `opens with revision ${restored.revision}, not ${revision}`);
    }
    const readUnder =
      source.kind === 'stored' ? undefined : this.#preparedUnder.get(operation.prepared.backup);
    // A reclaim begins a new epoch, and a recover only names the journal of the one before.
    const isParted =
      archive.wasTamperedWith || this.wasRecordLost || this.reclaimedTokens.has(operation.oldToken);
    const stored = isParted ? 0 : this.#storedRevisions.get(readUnder);
    if (restored.revision < stored)
      fail(7, `opens with revision ${restored.revision}, and the store had ${stored}`);
    const journalled = ledger.writes.findLast(
      (each) => each.token === operation.oldToken && each.entry.revision <= stored,
    );
    if (journalled && !holds(applied, journalled.entry))
      fail(7, `opens with another revision ${journalled.entry.revision} than the store had`);
    // These are the very data directories, so a write that came after the reading shows here.
    const fresher = this.#logsRead
      .get(readUnder)
      ?.find(({ head }) => head.index > 0 && !holds(applied, head));
    if (fresher && !ledger.hasGoneBack)
      fail(7, `opens without entry ${fresher.head.index}, which member ${fresher.memberId} had`);
    if (purpose === 'downgrade' && ledger.token === operation.oldToken && !holds(applied, ledger.newest))
      fail(7, `opens without the write at revision ${ledger.newest.revision}`);
    return true;
  }
}

function isFoundWrong(record: ClusterRecord | undefined, name: string): boolean {
  const last = record?.hashes?.epoch === record?.epoch ? record?.hashes?.last : undefined;
  return last?.result === 'differ' && last.members.some((member) => member.name === name);
}
