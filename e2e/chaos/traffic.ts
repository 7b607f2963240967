import { setTimeout as delay } from 'node:timers/promises';
import type { TestHost } from '../harness/host.js';
import { until } from '../harness/until.js';
import type { Ledger } from './ledger.js';

export const LEDGER_PREFIX = '/ledger/';

const EVERY_MS = 200;
const TIMEOUT_MS = 2000;
const ROUNDS_KEPT = 4;
/** One key in this many stays for the whole run. The rest go after a few rounds, so that the database stays small. */
const KEEPSAKE_EVERY = 50;

const under = (prefix: string) => ({ key: Buffer.from(prefix), range_end: Buffer.from(`${prefix}~`) });
const soon = () => ({ deadline: Date.now() + 10_000 });

/** One writer for each host, member or not, so that whichever etcd serves is seen to. No fault cuts them off. */
export class Traffic {
  readonly #acknowledgedBy = new Map<TestHost, number>();
  readonly #revisions: bigint[] = [];
  readonly #running: Promise<unknown>;
  #stopped = false;

  constructor(
    hosts: TestHost[],
    private readonly ledger: Ledger,
  ) {
    this.#running = Promise.all(hosts.map((host) => this.#write(host)));
  }

  /** Sees each voter take a write, and then checks the ledger against each. */
  async audit(voters: TestHost[]): Promise<void> {
    const before = new Map(this.#acknowledgedBy);
    for (const host of voters)
      await until(`${host.name} to take a write`, () => this.#acknowledgedBy.get(host) !== before.get(host));
    const check = this.ledger.beginAudit();
    for (const host of voters) {
      const read = () => host.client().raw.kv.range(under(LEDGER_PREFIX), soon());
      const { kvs } = await until(`a read from ${host.name}`, read);
      const whole = kvs.filter(({ key, value }) => key.equals(value));
      check(host.name, new Map(whole.map((kv) => [kv.key.toString(), BigInt(kv.mod_revision)])));
    }
  }

  /** Deletes an old round's keys and compacts, as kube-apiserver would. */
  async nextRound(voter: TestHost): Promise<void> {
    const prefix = `${LEDGER_PREFIX}${this.#revisions.length - ROUNDS_KEPT}/`;
    this.ledger.forget(prefix);
    const { header } = await until('a deletion', () =>
      voter.client().raw.kv.deleteRange(under(prefix), soon()),
    );
    this.#revisions.push(BigInt(header.revision));
    const revision = this.#revisions.at(-ROUNDS_KEPT)?.toString();
    // A restore has compacted further already.
    if (revision)
      await voter
        .client()
        .raw.kv.compact({ revision }, soon())
        .catch(() => {});
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#running;
  }

  async #write(host: TestHost): Promise<void> {
    for (let serial = 0; !this.#stopped; serial += 1) {
      const key = `${LEDGER_PREFIX}${serial % KEEPSAKE_EVERY ? this.#revisions.length : 'kept'}/${host.name}/${serial}`;
      const acknowledge = this.ledger.begin();
      const reply = await host
        .client()
        .raw.kv.put({ key: Buffer.from(key), value: Buffer.from(key) }, { deadline: Date.now() + TIMEOUT_MS })
        .catch(() => undefined);
      if (reply) {
        const { cluster_id: clusterId, revision } = reply.header;
        acknowledge({ key, host: host.name, clusterId, revision: BigInt(revision) });
        this.#acknowledgedBy.set(host, serial);
      }
      await delay(EVERY_MS);
    }
  }
}
