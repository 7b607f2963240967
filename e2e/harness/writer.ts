import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'chai';
import type { EtcdClient } from '../../src/etcd/client.js';
import { until } from './until.js';

export interface WriterOptions {
  everyMs?: number;
  timeoutMs?: number;
  prefix?: string;
}

let writers = 0;

/** A client that keeps writing, moves to another member on an error, and remembers what was acknowledged. */
export class Writer {
  readonly acknowledged: { key: string; revision: bigint; atMs: number }[] = [];
  readonly prefix: string;
  /** Writes that got an error or no answer. */
  failures = 0;
  #stopped = false;
  readonly #running: Promise<void>;

  constructor(
    private readonly clients: () => EtcdClient[],
    { everyMs = 50, timeoutMs = 2000, prefix = `/ledger/${++writers}/` }: WriterOptions = {},
  ) {
    this.prefix = prefix;
    this.#running = this.#run(everyMs, timeoutMs);
  }

  /** Resolves once more writes have been acknowledged. */
  async progress(count = 5): Promise<void> {
    const goal = this.acknowledged.length + count;
    await until('writes to be acknowledged', () => this.acknowledged.length >= goal, { everyMs: 20 });
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#running;
  }

  /** The longest time between two acknowledgements, from the given moment of `performance.now()` on. */
  longestGapMs(sinceMs = 0): number {
    const gaps = this.acknowledged.map(({ atMs }, i, all) =>
      i > 0 && atMs > sinceMs ? atMs - all[i - 1].atMs : 0,
    );
    return gaps.reduce((a, b) => Math.max(a, b), 0);
  }

  /** The acknowledged writes that the member does not have, with their value and at their revision. */
  async lostOn(client: EtcdClient): Promise<string[]> {
    // The writer may still be running, and the read need not see what is acknowledged after it began.
    const due = [...this.acknowledged];
    const range = { key: Buffer.from(this.prefix), range_end: Buffer.from(`${this.prefix}~`) };
    const { kvs } = await until('a read of the ledger', () => client.raw.kv.range(range));
    const stored = new Map(kvs.map((kv) => [kv.key.toString(), `${kv.value} ${kv.mod_revision}`]));
    return due.filter(({ key, revision }) => stored.get(key) !== `${key} ${revision}`).map(({ key }) => key);
  }

  /** Sees that writes still work, stops, and checks every acknowledged one on each of the members. */
  async verify(clients = this.clients()): Promise<void> {
    await this.progress();
    await this.stop();
    expect(clients).not.to.be.empty;
    for (const client of clients) expect(await this.lostOn(client), 'lost writes').to.deep.equal([]);
  }

  async #run(everyMs: number, timeoutMs: number): Promise<void> {
    for (let serial = 0, member = 0; !this.#stopped; serial += 1) {
      const key = `${this.prefix}${String(serial).padStart(8, '0')}`;
      const clients = this.clients();
      try {
        const request = { key: Buffer.from(key), value: Buffer.from(key) };
        const { header } = await clients[member % clients.length].raw.kv.put(request, {
          deadline: Date.now() + timeoutMs,
        });
        this.acknowledged.push({ key, revision: BigInt(header.revision), atMs: performance.now() });
      } catch {
        this.failures += 1;
        member += 1;
      }
      await delay(everyMs);
    }
  }
}
