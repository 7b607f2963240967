import type { ILeaseTimeToLiveResponse } from 'etcd3';
import type { EtcdClient } from '../../etcd/client.js';
import { callEtcd } from '../../etcd/stubs.js';
import { hasCode } from '../../runtime/errors.js';
import type { Change } from './change.js';

/** The lease ended before it could be asked about, so it was a short one or its keys go soon in any case. */
const GONE_TTL_SECONDS = 60;
/** A key that outstays its lease does less harm than one that vanishes early. */
const UNKNOWN_TTL_SECONDS = 3600;
const REMEMBERED = 50_000;
/** Twice this still lets a segment out within a second of its time. */
const LOOKUP_TIMEOUT_MS = 400;

/** A watch carries lease ids and no grants, so each new id is looked up while its lease is likely to live. */
export class LeaseTtls {
  readonly #known = new Map<bigint, Promise<number | undefined>>();

  constructor(private readonly client: () => EtcdClient | undefined) {}

  /** Starts the look-up and does not wait for it. */
  notice(id: bigint): void {
    void this.#ask(id);
  }

  /** Gives the time to live of each of the leases. It never fails. */
  async of(ids: Set<bigint>): Promise<(id: bigint) => number> {
    const answers = [...ids].map(async (id) => [id, (await this.#ask(id)) ?? (await this.#ask(id))] as const);
    const ttls = new Map(await Promise.all(answers));
    return (id) => ttls.get(id) ?? UNKNOWN_TTL_SECONDS;
  }

  /** Sets `ttlSeconds` on every event that has a lease. */
  async fill(changes: Change[]): Promise<void> {
    const leased = changes.flatMap(({ events }) => events.filter(({ lease }) => lease));
    const ttlOf = await this.of(new Set(leased.map(({ lease }) => lease)));
    for (const event of leased) event.ttlSeconds = ttlOf(event.lease);
  }

  #ask(id: bigint): Promise<number | undefined> {
    let answer = this.#known.get(id);
    if (!answer) {
      if (this.#known.size >= REMEMBERED) this.#known.clear();
      answer = this.#lookUp(id).catch(() => void this.#known.delete(id));
      this.#known.set(id, answer);
    }
    return answer;
  }

  async #lookUp(id: bigint): Promise<number> {
    const client = this.client();
    if (!client) throw new Error('there is no etcd to ask');
    return (await grantedTtl(client, id, LOOKUP_TIMEOUT_MS)) ?? GONE_TTL_SECONDS;
  }
}

/** Undefined if the lease is gone. */
export async function grantedTtl(
  client: EtcdClient,
  id: bigint,
  timeoutMs?: number,
): Promise<number | undefined> {
  try {
    const request = { ID: String(id) };
    const lease = await callEtcd<ILeaseTimeToLiveResponse>(client, 'Lease.LeaseTimeToLive', request, {
      timeoutMs,
    });
    return Number(lease.grantedTTL) || undefined;
  } catch (error) {
    if (hasCode(error, 'not-found')) return undefined;
    throw error;
  }
}
