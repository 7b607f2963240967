import { EtcdClient } from '../etcd/client.js';
import type { EtcdEndpoint } from '../etcd/connection.js';
import { hasCode, invalid, ManagerError, messageOf } from '../runtime/errors.js';

export interface SourceAddress {
  urls: string[];
  tls?: EtcdEndpoint['tls'];
  /** From the inspection. With it, an endpoint that has come to serve another cluster is never used. */
  clusterId?: bigint | undefined;
}

const MOST_ENDPOINTS = 32;

/** The legacy cluster, through whichever of its endpoints works. */
export class Source {
  readonly clients: EtcdClient[];
  #index = 0;

  constructor(readonly address: SourceAddress) {
    const urls = [...new Set(address.urls.map((url) => url.trim()).filter(Boolean))];
    if (urls.length === 0 || urls.length > MOST_ENDPOINTS) {
      throw invalid(
        `the source needs from 1 to ${MOST_ENDPOINTS} URLs`,
        'list its client URLs, such as https://10.0.0.1:2379,https://10.0.0.2:2379',
      );
    }
    this.clients = urls.map((url) => new EtcdClient({ url, tls: address.tls }));
  }

  /** The endpoint that last worked. */
  get current(): EtcdClient | undefined {
    return this.clients[this.#index];
  }

  /** Runs the work on a member that has just proved its quorum, and on the next if that one becomes unavailable. */
  async use<T>(
    work: (client: EtcdClient, revision: bigint) => Promise<T> | T,
    signal?: AbortSignal,
  ): Promise<T> {
    const failures: string[] = [];
    for (const client of [...this.clients.slice(this.#index), ...this.clients.slice(0, this.#index)]) {
      try {
        await this.#checkIdentity(client, signal);
        const revision = await client.linearizableRevision({ signal });
        this.#index = this.clients.indexOf(client);
        return await work(client, revision);
      } catch (error) {
        signal?.throwIfAborted();
        if (!hasCode(error, 'unavailable')) throw error;
        failures.push(messageOf(error));
      }
    }
    throw new ManagerError('unavailable', `no endpoint of the source serves: ${failures.join('; ')}`);
  }

  /** By a linearizable read. */
  revision(signal?: AbortSignal): Promise<bigint> {
    return this.use((_client, revision) => revision, signal);
  }

  close(): void {
    for (const client of this.clients) client.close();
  }

  async #checkIdentity(client: EtcdClient, signal: AbortSignal | undefined): Promise<void> {
    const { clusterId } = this.address;
    if (clusterId === undefined || (await client.status({ signal })).clusterId === clusterId) return;
    throw new ManagerError('unavailable', `etcd at ${client.url} belongs to another cluster`);
  }
}
