import { setMaxListeners } from 'node:events';
import type { ILeaseTimeToLiveResponse } from 'etcd3';
import { callEtcd } from '../etcd/calls.js';
import type { EtcdClient } from '../etcd/client.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { hasCode, ignoring, ManagerError } from '../runtime/errors.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';

/** The lease ended before it could be asked about, so it was a short one or its keys go soon in any case. */
const GONE_TTL_SECONDS = 60;
const REMEMBERED = 50_000;
/** More calls in flight are no faster, and each holds tens of kilobytes. */
export const LOOKUPS_AT_ONCE = 32;
/** An etcd election or restart takes less than this. */
const PATIENCE_MS = 30_000;
const RETRY_MS = 200;

interface LeaseTtlsOptions {
  client: () => EtcdClient | undefined;
  /** Gives a TTL for the leases that etcd will not answer for. Without it they fail. */
  fallback?: (error: unknown) => number;
  clock: Clock;
  /** Fails the look-ups that are left. */
  signal: AbortSignal;
}

/**
 * A watch carries lease ids and no grants, so each new id is looked up while its lease is likely to live.
 * Look-ups wait their turn for as long as etcd answers, however many there are.
 */
export class LeaseTtls {
  readonly #known = new Map<bigint, Promise<number>>();
  /** The last look-up of each queue. */
  readonly #queues: Promise<unknown>[] = [];
  #asked = 0;
  #client: EtcdClient | undefined;
  #failingSinceMs: number | undefined;
  /** Once patience has run out, the look-ups that were waiting by then share that failure. */
  #givenUp: { upTo: number; error: unknown } | undefined;

  constructor(private readonly options: LeaseTtlsOptions) {
    setMaxListeners(0, options.signal);
  }

  /** The seconds that the lease was granted for. The caller need not wait for it at once. */
  of(id: bigint): Promise<number> {
    let answer = this.#known.get(id);
    if (answer) return answer;
    const turn = ++this.#asked;
    const queue = turn % LOOKUPS_AT_ONCE;
    answer = Promise.resolve(this.#queues[queue])
      .then(() => this.#lookUp(id, turn))
      .catch((error: unknown) => {
        const { fallback, signal } = this.options;
        this.#known.delete(id);
        if (!fallback || signal.aborted) throw error;
        return fallback(error);
      });
    this.#queues[queue] = answer.catch(() => {});
    if (this.#known.size >= REMEMBERED) this.#known.clear();
    this.#known.set(id, answer);
    return answer;
  }

  /** Sets `ttlSeconds` on every event that has a lease. */
  async fill(changes: RevisionChange[]): Promise<void> {
    const leased = changes.flatMap(({ events }) => events.filter(({ lease }) => lease));
    await Promise.all(leased.map(async (event) => (event.ttlSeconds = await this.of(event.lease))));
  }

  async #lookUp(id: bigint, turn: number): Promise<number> {
    const { client, clock, signal } = this.options;
    for (;;) {
      signal.throwIfAborted();
      if (this.#givenUp && turn <= this.#givenUp.upTo) throw this.#givenUp.error;
      try {
        // A writer whose duty has just moved on still has its last segment to finish.
        this.#client = client() ?? this.#client;
        if (!this.#client) throw new ManagerError('unavailable', 'there is no etcd to ask');
        const ttl = await grantedTtl(this.#client, id, signal);
        this.#failingSinceMs = undefined;
        return ttl ?? GONE_TTL_SECONDS;
      } catch (error) {
        if (!hasCode(error, 'unavailable')) throw error;
        if (turn <= (this.#givenUp?.upTo ?? 0)) continue;
        this.#failingSinceMs ??= clock.monotonicMs();
        if (clock.monotonicMs() - this.#failingSinceMs < PATIENCE_MS) await sleep(clock, RETRY_MS, signal);
        else [this.#givenUp, this.#failingSinceMs] = [{ upTo: this.#asked, error }, undefined];
      }
    }
  }
}

/** Undefined if the lease is gone. */
export async function grantedTtl(
  client: EtcdClient,
  id: bigint,
  signal?: AbortSignal,
): Promise<number | undefined> {
  const request = { ID: String(id) };
  const asking = callEtcd<ILeaseTimeToLiveResponse>(client, 'Lease.LeaseTimeToLive', request, { signal });
  return Number((await asking.catch(ignoring('not-found')))?.grantedTTL) || undefined;
}
