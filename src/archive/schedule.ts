import { isDeepStrictEqual } from 'node:util';
import { sameAuth, type AuthVersion } from '../cluster/auth-state.js';
import type { BackupFacts } from '../cluster/backup-facts.js';
import { sameLineage, type Lineage } from '../cluster/lineage.js';
import type { Clock } from '../runtime/clock.js';
import { backoffMs, type Random } from '../runtime/random.js';
import type { Backup } from './catalog.js';
import type { Survey } from './survey.js';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const RETRY = { firstMs: 2000, maxMs: 5 * MINUTE_MS };
const PRUNE_RETRY = { firstMs: 4 * HOUR_MS, maxMs: 24 * HOUR_MS };
/** A cluster that has just formed has better things to do than a drill. */
const SETTLE_MS = 10 * MINUTE_MS;
/** An election or a short store outage fails a drill, and must not leave its warning up for long. */
const FIRST_DRILL_RETRY_MS = 2 * MINUTE_MS;
/** Ten backups in a row for changes of etcd's auth, then one a minute: some programs make users all day. */
const AUTH_BACKUPS = { everyMs: MINUTE_MS, aheadMs: 9 * MINUTE_MS };
const SHOWN_PRUNE_ERRORS = 3;

export interface ScheduleOptions {
  intervalMs: number;
  /** 0 turns the drill off. */
  drillIntervalMs: number;
  clock: Clock;
  random: Random;
}

/** When each job is due, and the facts for status, as both follow from what has happened. It does no I/O. */
export class Schedule {
  #facts: BackupFacts;
  #surveyed: Backup | undefined;
  /** Preferred to the store's newest, which a host with a fast clock may have dated in the future. */
  #own: Backup | undefined;
  #isUrgent = false;
  #startedMs = 0;
  #retryMs = 0;
  #lastDrillMs = 0;
  #drillFailures = 0;
  #pruneFailures = 0;
  #pruneMs = 0;
  #surveyMs = 0;
  /** Until when the backups for etcd's auth have used their allowance up. */
  #authSpentMs = 0;

  constructor(private readonly options: ScheduleOptions) {
    const { intervalMs, drillIntervalMs } = options;
    const none = { failures: 0, pruneErrors: [], pruneErrorCount: 0 };
    this.#facts = { updatedMs: 0, sinceMs: Infinity, intervalMs, drillIntervalMs, ...none };
  }

  get facts(): BackupFacts {
    return this.#facts;
  }

  /** Infinite while what is known of the store is current. */
  get surveyDueMs(): number {
    return this.#surveyMs === Infinity ? Infinity : this.#endOfPause(this.#surveyMs, RETRY.maxMs);
  }

  /** The key that signed the newest backup. */
  get newestKeyId(): string | undefined {
    return (this.#own ?? this.#surveyed)?.signed?.keyId;
  }

  get pruneDueMs(): number {
    return this.#endOfPause(this.#pruneMs, PRUNE_RETRY.maxMs);
  }

  /** Others may have taken backups since this daemon last had the duty. */
  start(): void {
    this.#startedMs = this.#nowMs();
    this.#own = undefined;
    this.#retryMs = this.#surveyMs = 0;
    this.#update({ sinceMs: Math.min(this.#facts.sinceMs, this.#startedMs), fork: undefined });
  }

  /** What was known of the store no longer holds, and a backup is due at once. */
  forgetStore(): void {
    this.#isUrgent = true;
    this.#own = this.#surveyed = undefined;
    this.#retryMs = this.#surveyMs = 0;
    this.#update({ newest: undefined });
  }

  compared(fork: BackupFacts['fork']): void {
    this.#update({ fork });
  }

  inherit(theirs: BackupFacts, onDuty: boolean): void {
    const ours = this.#facts;
    const { intervalMs, drillIntervalMs } = ours;
    if (!onDuty) {
      if (theirs.updatedMs >= ours.updatedMs) this.#facts = { ...theirs, intervalMs, drillIntervalMs };
    } else if (theirs.updatedMs <= this.#startedMs && takenMs(theirs) >= takenMs(ours)) {
      // They came late, and no backup has succeeded since.
      const failing = theirs.failures > ours.failures && {
        failures: theirs.failures,
        lastError: theirs.lastError,
      };
      this.#update({
        sinceMs: Math.min(ours.sinceMs, theirs.sinceMs),
        newest: ours.newest ?? theirs.newest,
        ...failing,
      });
    }
  }

  /** An urgent backup waits only for the pause after a failure. */
  backupDueMs(lineage: Lineage | undefined, urgent = false): number {
    const last = this.#own ?? this.#surveyed;
    const counts =
      !urgent &&
      !this.#isUrgent &&
      last !== undefined &&
      last.takenMs <= this.#nowMs() + MINUTE_MS &&
      (!lineage || sameLineage(last.sidecar?.lineage, lineage));
    const { intervalMs } = this.options;
    return Math.max(
      this.#endOfPause(this.#retryMs, RETRY.maxMs),
      counts ? last.takenMs + (intervalMs || Infinity) : 0,
    );
  }

  /** True if the newest backup lacks this state and one may be taken for it now, which is then counted. */
  claimAuthBackup(auth: AuthVersion): boolean {
    const { everyMs, aheadMs } = AUTH_BACKUPS;
    const nowMs = this.#nowMs();
    const spentMs = Math.max(nowMs, this.#endOfPause(this.#authSpentMs, aheadMs + everyMs));
    const isWaiting = spentMs - aheadMs > nowMs || this.#endOfPause(this.#retryMs, RETRY.maxMs) > nowMs;
    if (isWaiting || sameAuth((this.#own ?? this.#surveyed)?.sidecar?.auth, auth)) return false;
    this.#authSpentMs = spentMs + everyMs;
    return true;
  }

  drillDueMs(): number {
    const { drillIntervalMs, sinceMs, newest, lastProven, drillError } = this.#facts;
    if (drillIntervalMs === 0 || !newest) return Infinity;
    const lastMs = Math.max(this.#lastDrillMs, lastProven?.atMs ?? 0);
    const retryMs = Math.min(HOUR_MS, FIRST_DRILL_RETRY_MS * 2 ** Math.max(0, this.#drillFailures - 1));
    return Math.max(
      sinceMs + Math.min(SETTLE_MS, drillIntervalMs),
      lastMs + (drillError ? Math.min(retryMs, drillIntervalMs) : drillIntervalMs),
    );
  }

  surveyed({ newest, keyCountFall, lastProven, lastDrill, plainCount }: Survey): void {
    const known = this.#facts;
    this.#surveyed = newest;
    this.#surveyMs = Infinity;
    // It has been found damaged, or removed.
    if (this.#own && this.#own.name > (newest?.name ?? '')) this.#own = undefined;
    const succeededSince =
      newest !== undefined && newest.takenMs > takenMs(known) && known.newest !== undefined;
    const drilledSince =
      lastDrill && lastDrill.atMs > Math.max(this.#lastDrillMs, known.lastProven?.atMs ?? 0);
    if (drilledSince) this.#lastDrillMs = lastDrill.atMs;
    this.#update({
      newest: summarise(this.#own ?? newest),
      keyCountFall,
      plainCount,
      lastProven,
      ...(succeededSince && { failures: 0, lastError: undefined }),
      ...(drilledSince && { drillError: lastDrill.passed ? undefined : lastDrill.error }),
    });
  }

  surveyFailed(): void {
    this.#surveyMs = this.#nowMs() + RETRY.maxMs;
  }

  backedUp(backup: Backup, countsAsNewest: boolean): void {
    this.#retryMs = this.#surveyMs = 0;
    if (countsAsNewest) [this.#own, this.#isUrgent] = [backup, false];
    this.#update({ failures: 0, lastError: undefined, ...(countsAsNewest && { newest: summarise(backup) }) });
  }

  backupFailed(error: string): void {
    const failures = this.#facts.failures + 1;
    const maxMs = Math.min(RETRY.maxMs, this.options.intervalMs || Infinity);
    this.#retryMs = this.#nowMs() + backoffMs(failures, { ...RETRY, maxMs }, this.options.random);
    this.#update({ failures, lastError: error });
  }

  drilled(outcome: Pick<BackupFacts, 'lastProven' | 'drillError'>): void {
    this.#lastDrillMs = this.#nowMs();
    this.#drillFailures = outcome.drillError ? this.#drillFailures + 1 : 0;
    this.#surveyMs = 0;
    this.#update({ drillError: undefined, ...outcome });
  }

  pruned(errors: string[], locked?: BackupFacts['locked']): void {
    this.#pruneFailures = errors.length > 0 ? this.#pruneFailures + 1 : 0;
    const waitMs =
      errors.length > 0 ? backoffMs(this.#pruneFailures, PRUNE_RETRY, this.options.random) : HOUR_MS;
    this.#pruneMs = this.#nowMs() + waitMs;
    this.#update({
      pruneErrors: errors.slice(0, SHOWN_PRUNE_ERRORS),
      pruneErrorCount: errors.length,
      locked,
    });
  }

  #update(changes: Partial<BackupFacts>): void {
    const facts = { ...this.#facts, ...changes };
    if (!isDeepStrictEqual(facts, this.#facts)) this.#facts = { ...facts, updatedMs: this.#nowMs() };
  }

  /** A pause with more left than it ever had began before the clock was set back, and is over. */
  #endOfPause(endMs: number, longestMs: number): number {
    return endMs > this.#nowMs() + longestMs ? 0 : endMs;
  }

  #nowMs(): number {
    return this.options.clock.wallMs();
  }
}

function takenMs(facts: BackupFacts): number {
  return facts.newest?.takenMs ?? 0;
}

function summarise(backup: Backup | undefined): BackupFacts['newest'] {
  if (!backup) return undefined;
  const { name, takenMs, sizeBytes = 0, sidecar } = backup;
  return { name, takenMs, sizeBytes, revision: sidecar?.revision, keyCount: sidecar?.keyCount };
}
