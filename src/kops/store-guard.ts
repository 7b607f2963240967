import { keyless } from '../archive/archive.js';
import { describeBackup, listBackupNames } from '../archive/catalog.js';
import type { QueuedRestore } from '../cluster/observation.js';
import { timeOf } from '../cluster/phrases.js';
import type { Clock } from '../runtime/clock.js';
import { withDeadline } from '../runtime/deadline.js';
import { explain, ignoring, refused } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { sharedRun } from '../runtime/shared-run.js';
import { listCommands } from '../store/commands.js';
import { CREATED_MARKER_KEY, hasCreatedMarker, writeCreatedMarker } from '../store/control-files.js';
import { locationOf } from '../store/keys.js';
import type { ObjectStore } from '../store/object-store.js';

export interface StoreGuardOptions {
  store: ObjectStore;
  clock: Clock;
  log: Log;
  /** What this volume shows: a member that clients use, a trace of one, or nothing. */
  stake: () => 'open-member' | 'trace' | 'none';
  /** A restore queued before this moment was not asked of these daemons. */
  staleBeforeMs: () => number;
}

/** Something in the store that would make a Go leader discard data. */
export interface Objection {
  reason: string;
  advice: string[];
}

const STORE_LIMIT_MS = 4000;
/** Longer than a Go leader takes from reading the marker to acting on it. */
const MARKER_DOUBT_MS = 30_000;

/**
 * A Go leader empties every member when the marker is missing, runs any restore that it finds however
 * old, and looks for the backup only afterwards. Refusing its StopEtcd would save this member alone,
 * so the store is checked earlier, when it asks to lead: it does nothing until all have accepted.
 */
export class StoreGuard {
  /** As of the last check. */
  objection: Objection | undefined;
  queued: QueuedRestore[] = [];
  #markerMissedMs = -Infinity;

  readonly check = sharedRun(async () => {
    const look = async (signal: AbortSignal): Promise<Objection | undefined> =>
      (await this.#keepMarker({ signal })) ?? this.#checkCommands({ signal });
    try {
      this.objection = await withDeadline(STORE_LIMIT_MS, undefined, look);
    } catch (error) {
      this.objection = {
        reason: `the store cannot be checked (${explain(error)})`,
        advice: [`let this host read ${this.options.store.url}`],
      };
    }
  });

  constructor(private readonly options: StoreGuardOptions) {}

  /** Throws unless a Go leader can do no harm with the store as it is. */
  async allowLeader(): Promise<void> {
    await this.check();
    if (this.objection) throw refused(this.objection.reason);
  }

  /** Throws unless an operator's restore is the only thing that an order to discard data can follow from. */
  async allowDiscard(): Promise<void> {
    await this.allowLeader();
    if (this.options.clock.monotonicMs() - this.#markerMissedMs < MARKER_DOUBT_MS)
      throw refused(`a missing ${CREATED_MARKER_KEY} is no reason to discard data`);
    if (this.queued.length === 0)
      throw refused('no restore is queued, so there is no reason to discard data');
  }

  async #keepMarker(call: { signal: AbortSignal }): Promise<Objection | undefined> {
    const { store, clock, log, stake } = this.options;
    if (await hasCreatedMarker(store, call)) return undefined;
    if (stake() === 'none' && (await listBackupNames(store, call)).length === 0) return undefined;
    this.#markerMissedMs = clock.monotonicMs();
    try {
      await writeCreatedMarker(store, clock.wallMs(), call);
    } catch (error) {
      const reason = `${CREATED_MARKER_KEY} is missing and cannot be written: ${explain(error)}`;
      return { reason, advice: ['let this host write to the store'] };
    }
    log.warn(`wrote ${CREATED_MARKER_KEY} again: without it a Go leader discards every member's data`);
    return undefined;
  }

  async #checkCommands(call: { signal: AbortSignal }): Promise<Objection | undefined> {
    const { store } = this.options;
    const { commands, unreadable } = await listCommands(store, call);
    this.queued = commands;
    // A Go leader runs some that we cannot read, such as one whose backup's name ends in a slash.
    const [unknown] = unreadable;
    if (unknown) {
      return {
        reason: `a queued command cannot be read (${unknown.reason})`,
        advice: [`delete ${locationOf(store, unknown.key)}, and queue the restore again if it is wanted`],
      };
    }
    const objections = await Promise.all(commands.map((command) => this.#objectionTo(command, call)));
    return objections.find(Boolean);
  }

  async #objectionTo(
    { backup, timestampNs }: QueuedRestore,
    call: { signal: AbortSignal },
  ): Promise<Objection | undefined> {
    const { store, stake, staleBeforeMs } = this.options;
    // A restore that has already shut clients out is best finished. A new disk shows no sign of one.
    if (stake() === 'trace') return undefined;
    const queuedMs = Number(timestampNs / 1_000_000n);
    const remove = `run \`etcd-manager-ctl delete-command ${backup}\``;
    if (queuedMs < staleBeforeMs()) {
      return {
        reason: `the restore of ${backup} has been queued since ${timeOf(queuedMs)}, before a host changed its kind of daemon`,
        advice: [`${remove}, and queue it again if it is still wanted`],
      };
    }
    const found = await describeBackup(keyless(store), backup, call).catch(
      ignoring('not-found', 'damaged', 'usage'),
    );
    if (found?.signed)
      return {
        reason: `a restore is queued of ${backup}, which is encrypted, so Go daemons cannot read it`,
        advice: [remove],
      };
    if (found?.sizeBytes) return undefined;
    return { reason: `a restore is queued of ${backup}, which is not a usable backup`, advice: [remove] };
  }
}
