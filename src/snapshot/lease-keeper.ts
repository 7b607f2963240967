import type { ILeaseKeepAliveResponse, ILeaseLeasesResponse } from 'etcd3';
import { callEtcd, openStream, type EtcdStream } from '../etcd/calls.js';
import type { EtcdClient } from '../etcd/client.js';
import { sleep, systemClock } from '../runtime/clock.js';
import { inBatches } from '../runtime/batches.js';
import { ignoring } from '../runtime/errors.js';
import type { RevisionChange } from './revision-changes.js';

const TICK_MS = 200;
const GRANTS_AT_ONCE = 64;
/** A renewal that has had no answer for this long is sent again. */
const UNANSWERED_MS = 5000;

/** Keeps every lease of a copy alive: one that expired there would add a revision that the source never had. */
export class LeaseKeeper {
  /** When each lease is next renewed. */
  readonly #dueMs = new Map<bigint, number>();
  readonly #stop = new AbortController();
  #stream: EtcdStream | undefined;

  /** Takes on the leases that the copy has already. */
  constructor(
    private readonly client: EtcdClient,
    ids: Iterable<bigint>,
  ) {
    for (const id of ids) this.#dueMs.set(id, 0);
    void this.#run();
  }

  get held(): bigint[] {
    return [...this.#dueMs.keys()];
  }

  /** Grants, under the same ids, the leases that these changes need and the copy lacks. */
  async grantFor(changes: RevisionChange[], signal?: AbortSignal): Promise<void> {
    const wanted = new Map<bigint, number>();
    for (const { events } of changes) {
      for (const { lease, ttlSeconds } of events) if (lease) wanted.set(lease, ttlSeconds);
    }
    await this.grant(wanted, signal);
  }

  async grant(ttlsSeconds: Map<bigint, number>, signal?: AbortSignal): Promise<void> {
    const call = { signal, timeoutMs: 30_000 };
    const lacking = [...ttlsSeconds].filter(([id]) => !this.#dueMs.has(id));
    await inBatches(lacking, { size: GRANTS_AT_ONCE, signal }, async ([id, ttl]) => {
      const granting = callEtcd(this.client, 'Lease.LeaseGrant', { ID: String(id), TTL: ttl }, call);
      await granting.catch(ignoring(/lease already exists/));
      this.#dueMs.set(id, 0);
    });
  }

  /** Ends a lease that has no keys, which adds no revision. */
  async release(id: bigint, signal?: AbortSignal): Promise<void> {
    const request = { ID: String(id), keys: true };
    const { keys } = await callEtcd<{ keys: Buffer[] }>(this.client, 'Lease.LeaseTimeToLive', request, {
      signal,
    });
    if (keys.length > 0) return;
    this.#dueMs.delete(id);
    await callEtcd(this.client, 'Lease.LeaseRevoke', { ID: String(id) }, { signal });
  }

  stop(): void {
    this.#stop.abort();
  }

  async #run(): Promise<void> {
    while (!this.#stop.signal.aborted) {
      // Opening fails only on a closed client, and then the replay fails by itself.
      if (this.#dueMs.size > 0) this.#stream ??= await this.#open().catch(() => undefined);
      const nowMs = systemClock.monotonicMs();
      for (const [id, dueMs] of this.#dueMs) {
        if (dueMs > nowMs || !this.#stream) continue;
        this.#dueMs.set(id, nowMs + UNANSWERED_MS);
        this.#stream.write({ ID: String(id) });
      }
      await sleep(systemClock, TICK_MS, this.#stop.signal);
    }
    this.#stream?.cancel();
  }

  async #open(): Promise<EtcdStream> {
    const stream = await openStream(this.client, 'Lease.LeaseKeepAlive');
    stream.on('data', ({ ID, TTL }: ILeaseKeepAliveResponse) => {
      const id = BigInt(ID);
      if (Number(TTL) <= 0) this.#dueMs.delete(id);
      // Early, so that most of the TTL is left for a stall or for the next leader to take over.
      else if (this.#dueMs.has(id)) this.#dueMs.set(id, systemClock.monotonicMs() + Number(TTL) * 150);
    });
    stream.on('error', () => {});
    stream.on('status', () => {
      this.#stream = undefined;
      for (const id of this.#dueMs.keys()) this.#dueMs.set(id, 0);
    });
    return stream;
  }
}

/** etcd has this call from 3.3 on. */
export async function listLeases(client: EtcdClient, signal?: AbortSignal): Promise<bigint[]> {
  const { leases } = await callEtcd<ILeaseLeasesResponse>(client, 'Lease.LeaseLeases', {}, { signal });
  return leases.map(({ ID }) => BigInt(ID));
}
