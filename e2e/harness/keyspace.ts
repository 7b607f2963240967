import { endOfPrefix, keyEntries } from '../../src/snapshot/keys.js';
import { collect } from '../../test/archive/workbench.js';
import type { TestCluster } from './cluster.js';
import { until } from './until.js';

/** What the stories of backups and restores do with a cluster's keys, through its first running host. */
export class Keyspace {
  constructor(private readonly cluster: TestCluster) {}

  get client() {
    return this.cluster.hosts.find(({ isUp }) => isUp).client();
  }

  /** Gives the revision. */
  async put(key: string | Buffer, value: string | Buffer = key, lease = '0'): Promise<bigint> {
    const request = { key: Buffer.from(key), value: Buffer.from(value), lease };
    return BigInt((await until(`a write of ${key}`, () => this.client.raw.kv.put(request))).header.revision);
  }

  async deletePrefix(prefix: string): Promise<bigint> {
    const key = Buffer.from(prefix);
    return BigInt(
      (await this.client.raw.kv.deleteRange({ key, range_end: endOfPrefix(key) })).header.revision,
    );
  }

  async grant(ttlSeconds: number): Promise<string> {
    return (await this.client.raw.leaseClient.leaseGrant({ TTL: String(ttlSeconds) })).ID;
  }

  entries(prefix = '', client = this.client) {
    return until('a read of the keys', () => collect(keyEntries({ client }, { prefix })));
  }

  async values(prefix = '', client = this.client): Promise<Record<string, string>> {
    return Object.fromEntries(
      (await this.entries(prefix, client)).map(({ key, value }) => [key, String(value)]),
    );
  }

  async untilJournalled(revision: bigint): Promise<void> {
    await this.cluster.until(
      `revision ${revision} to be restorable`,
      ({ journal }) => journal?.restorableToRevision >= revision,
    );
  }
}
