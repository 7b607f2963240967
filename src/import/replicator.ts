import type { EtcdClient } from '../etcd/client.js';
import type { EtcdEndpoint } from '../etcd/connection.js';
import { sleep, systemClock } from '../runtime/clock.js';
import { explain, hasCode, ignoring, ManagerError, messageOf } from '../runtime/errors.js';
import { backoffMs, systemRandom } from '../runtime/random.js';
import { Serial } from '../runtime/serial.js';
import { bulkApplier } from '../journal/bulk-apply.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import { diverged } from '../journal/guarded-txn.js';
import { LeaseTtls } from '../journal/lease-ttls.js';
import { checkApplied } from '../journal/same-keys.js';
import { watchChanges } from '../journal/watch.js';
import { LeaseKeeper, listLeases } from '../snapshot/lease-keeper.js';
import { isFreeze } from './freeze.js';
import { mirrorHousekeeping } from './mirror.js';
import type { Source } from './source.js';

export interface FollowOptions {
  source: Source;
  /** Restored from the source's snapshot with its revisions unchanged, and closed to clients. */
  target: EtcdClient;
  /** The same member's peer URL, with a peer's TLS files, which the changes are sent to. */
  peer: EtcdEndpoint;
  /** The keys that matter. All are followed even so, which is what keeps the revisions equal. */
  prefix?: string | undefined;
}

export interface FollowProgress {
  appliedRevision: bigint;
  /** Against the last linearizable read of the source. */
  lagRevisions: bigint;
  /** The last revision that changed a key under the prefix, or the one at which this replicator began. */
  changedRevision: bigint;
  /** What is being retried. */
  lastError: string | undefined;
}

const RETRY = { firstMs: 100, maxMs: 2000 };
const PROBE_MS = 1000;
const POLL_MS = 10;
const HOUSEKEEPING_MS = 60_000;
const clock = systemClock;

/** Replays the source's live writes into the target. Its only state is the target's revision, so any leader can resume. */
export class Replicator {
  readonly leases: LeaseKeeper;
  readonly #ttls: LeaseTtls;
  readonly #halt = new AbortController();
  /** Keeps housekeeping from ending a lease that a batch is about to use. */
  readonly #writes = new Serial();
  readonly #loops: Promise<unknown>;
  #watch: { client: EtcdClient; stop: AbortController } | undefined;
  #applied: bigint;
  #sourceRevision = 0n;
  #changed: { revision: bigint; atMs: number };
  #tidiedMs = clock.monotonicMs();
  #lastError: string | undefined;
  #failure: Error | undefined;

  private constructor(
    readonly options: FollowOptions,
    leases: LeaseKeeper,
    revision: bigint,
  ) {
    this.leases = leases;
    this.#applied = revision;
    this.#changed = { revision, atMs: clock.monotonicMs() };
    this.#ttls = new LeaseTtls({ client: () => options.source.current, clock, signal: this.#halt.signal });
    this.#loops = Promise.all([this.#repeat(() => this.#follow()), this.#repeat(() => this.#probe())]);
  }

  /** Call it as soon as the target serves, as its leases are running out until then. */
  static async start(options: FollowOptions, signal?: AbortSignal): Promise<Replicator> {
    const { target } = options;
    const leases = new LeaseKeeper(target, await listLeases(target, signal));
    try {
      // Alarms travel in snapshots.
      for (const alarm of await target.alarms({ signal })) {
        if (alarm.type === 'NOSPACE' || isFreeze(alarm)) await target.disarm(alarm, { signal });
      }
      return new Replicator(options, leases, await target.linearizableRevision({ signal }));
    } catch (error) {
      leases.stop();
      throw error;
    }
  }

  /** Throws once following has failed for good; with `conflict` if a new snapshot would mend it. */
  progress(): FollowProgress {
    if (this.#failure) throw this.#failure;
    const lag = this.#sourceRevision - this.#applied;
    const revisions = { appliedRevision: this.#applied, changedRevision: this.#changed.revision };
    return { ...revisions, lagRevisions: lag > 0n ? lag : 0n, lastError: this.#lastError };
  }

  /** Waits until the target has all that the source had acknowledged at the call, and returns its revision. */
  async caughtUp(signal?: AbortSignal): Promise<bigint> {
    for (let wanted: bigint | undefined; ;) {
      wanted ??= await this.options.source.revision(signal).catch(ignoring('unavailable'));
      if (wanted === undefined) await sleep(clock, PROBE_MS, signal);
      const { appliedRevision } = this.progress();
      if (wanted !== undefined && appliedRevision >= wanted) return appliedRevision;
      this.#halt.signal.throwIfAborted();
      await sleep(clock, POLL_MS, signal);
      signal?.throwIfAborted();
    }
  }

  /** Waits until the keys under the prefix have not changed for this long, and returns the target's revision. */
  async quiet(quietMs: number, signal?: AbortSignal): Promise<bigint> {
    for (;;) {
      const changed = this.#changed;
      await sleep(clock, changed.atMs + quietMs - clock.monotonicMs(), signal);
      const revision = await this.caughtUp(signal);
      if (this.#changed === changed) return revision;
    }
  }

  /** Ends the replay. The leases stay alive. */
  async halt(): Promise<void> {
    this.#halt.abort();
    this.#watch?.stop.abort();
    await this.#loops;
  }

  async stop(): Promise<void> {
    await this.halt();
    this.leases.stop();
  }

  async #repeat(step: () => Promise<void>): Promise<void> {
    const { signal } = this.#halt;
    for (let failures = 0; !signal.aborted;) {
      try {
        await step();
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        if (!hasCode(error, 'unavailable')) {
          this.#failure = error instanceof Error ? error : new Error(messageOf(error));
          return void this.halt();
        }
        this.#lastError = explain(error);
        await sleep(clock, backoffMs(++failures, RETRY, systemRandom), signal);
      }
    }
  }

  async #follow(): Promise<void> {
    const { source, target } = this.options;
    const { signal } = this.#halt;
    const after = await target.linearizableRevision({ signal });
    const [client, revision] = await source.use((...found) => found, signal);
    if (after > revision) throw diverged(revision, `it is at revision ${after}, ahead of its source`);
    // Writes whose replies were lost may have been under the prefix.
    if (after !== this.#applied) this.#changed = { revision: after, atMs: clock.monotonicMs() };
    [this.#applied, this.#lastError] = [after, undefined];
    signal.throwIfAborted();
    this.#watch = { client, stop: new AbortController() };
    let overlap: RevisionChange | undefined;
    const watch = {
      after,
      clock,
      signal: this.#watch.stop.signal,
      onOverlap: (change: RevisionChange) => (overlap = change),
    };
    try {
      for await (const changes of watchChanges(client, watch)) {
        if (overlap) await checkApplied(target, overlap);
        overlap = undefined;
        await this.#writes.run(() => this.#apply(changes));
      }
    } catch (cause) {
      if (!hasCode(cause, 'conflict') || !messageOf(cause).includes('has compacted')) throw cause;
      throw new ManagerError('conflict', `the copy fell behind: ${messageOf(cause)}`, {
        hint: 'start again from a snapshot',
      });
    }
  }

  /** A halt does not cut a batch short, so that the applied revision is always the target's. */
  async #apply(changes: RevisionChange[]): Promise<void> {
    const prefix = Buffer.from(this.options.prefix ?? '');
    await this.#ttls.fill(changes);
    await this.leases.grantFor(changes);
    await writeTo(this.options, changes);
    this.#applied = changes.at(-1)?.revision ?? this.#applied;
    const last = changes.findLast(({ events }) =>
      events.some(({ key }) => prefix.equals(key.subarray(0, prefix.length))),
    );
    if (last) this.#changed = { revision: last.revision, atMs: clock.monotonicMs() };
  }

  async #probe(): Promise<void> {
    const { source, target } = this.options;
    const { signal } = this.#halt;
    await source.use(async (client, revision) => {
      this.#sourceRevision = revision;
      if (revision <= this.#applied) this.#lastError = undefined;
      // A member that hangs leaves its watch open and silent.
      if (client !== this.#watch?.client) this.#watch?.stop.abort();
      if (clock.monotonicMs() - this.#tidiedMs < HOUSEKEEPING_MS) return;
      this.#tidiedMs = clock.monotonicMs();
      await this.#writes
        .run(() =>
          mirrorHousekeeping(
            client,
            { client: target, leases: this.leases, revision: this.#applied },
            signal,
          ),
        )
        .catch((error: unknown) => (this.#lastError = explain(error)));
    }, signal);
    await sleep(clock, PROBE_MS, signal);
  }
}

async function writeTo({ target, peer }: FollowOptions, changes: RevisionChange[]): Promise<void> {
  const apply = await bulkApplier(target, peer);
  await apply(changes).catch((cause: unknown) => {
    // An etcd election can drop a proposal. The next watch tells that from a copy that has strayed.
    throw hasCode(cause, 'conflict') ? new ManagerError('unavailable', messageOf(cause), { cause }) : cause;
  });
}
