import type { ClusterRecord } from '../../../src/cluster/record.js';
import { isCommitted, type RestoreOperation } from '../../../src/cluster/restore/operation.js';
import { holds, type EtcdData } from '../etcd/data.js';
import type { EtcdProcess } from '../etcd/process.js';
import type { World } from '../world.js';

const JUMP = 1e9;

/** Safety rules 6 to 9: when data may go back, what a new epoch must hold, and that it alone serves. */
export class Epochs {
  /** From then on, the manager may have no way to know of an earlier epoch's revisions. */
  recordWasDeleted = false;
  /** By the token of the epoch that they began, in the order of their commits. */
  readonly #commits = new Map<string, { operation: RestoreOperation; knownRevision: number }>();
  readonly #sealed = new Set<string>();
  readonly #retired = new Set<string>();
  readonly #logsRead = new Map<string, EtcdData[]>();
  #knownRevision = 0;

  constructor(private readonly world: World) {}

  recordStored({ operation, retiredTokens, highestRevision }: ClusterRecord): void {
    const { world } = this;
    for (const token of retiredTokens) this.#retired.add(token);
    if (operation?.kind === 'restore' && operation.sealed) this.#sealed.add(operation.oldToken);
    if (operation?.kind === 'restore' && isCommitted(operation) && !this.#commits.has(operation.token)) {
      this.#commits.set(operation.token, { operation, knownRevision: this.#knownRevision });
      const asked = [...this.#commits.values()].filter((commit) =>
        ['restore', 'recover'].includes(commit.operation.purpose),
      );
      if (new Set(asked.map((commit) => commit.operation.id)).size > world.operator.timesGoneBack)
        world.fail('rule 6', 'the cluster is restored more often than the operator asked');
    }
    this.#knownRevision = Number(highestRevision);
  }

  logRead({ token }: RestoreOperation, data: EtcdData): void {
    this.#logsRead.set(token, [...(this.#logsRead.get(token) ?? []), data]);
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
    const { ledger, backups, legacy, seen } = this.world;
    const fail = (rule: number, what: string) => this.world.fail(`rule ${rule}`, `${site.name} ${what}`);
    const order = [...this.#commits.keys()];
    if (order.indexOf(token) < order.indexOf(ledger.token))
      fail(8, `serves ${token} after ${ledger.token} has opened`);
    if (!this.#commits.has(token)) return false;
    const { operation, knownRevision } = this.#commits.get(token);
    const { purpose, source } = operation;
    seen.add(`new epoch by ${purpose} from ${source.kind}`);
    if (purpose === 'import' && source.kind !== 'set-aside') {
      if (!legacy.frozen || applied.imported !== legacy.revision)
        fail(
          7,
          `opens with revision ${applied.imported} of a source that ${legacy.frozen ? 'is further' : 'takes writes'}`,
        );
      legacy.retired = true;
    }
    if (source.kind !== 'legacy' && applied.revision < knownRevision + JUMP)
      fail(9, `opens at revision ${applied.revision}, too near ${knownRevision}`);
    if (applied.revision <= ledger.highestRevision && !this.recordWasDeleted)
      fail(9, `opens at revision ${applied.revision}, after ${ledger.highestRevision} was acknowledged`);
    if (source.kind === 'stored' && !holds(applied, backups.get(source.plan.base).entry))
      fail(6, `opens without the content of ${source.plan.base}`);
    // These are the very data directories, so a write that came after the reading shows here.
    const fresher = this.#logsRead.get(token)?.find(({ head }) => head.index > 0 && !holds(applied, head));
    if (fresher) fail(7, `opens without entry ${fresher.head.index}, which member ${fresher.memberId} had`);
    if (purpose === 'downgrade' && ledger.token === operation.oldToken && !holds(applied, ledger.newest))
      fail(7, `opens without the write at revision ${ledger.newest.revision}`);
    return true;
  }
}
