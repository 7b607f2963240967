import { isNearQuota } from '../cluster/space.js';
import type { EtcdClient } from '../etcd/client.js';
import type { Clock } from '../runtime/clock.js';
import { explain } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';

const LOOK_MS = 10_000;
/** A count reads every value, as a backup does, so the rest after it grows with the time that it took. */
const REST = { times: 50, leastMs: 30_000, mostMs: 15 * 60_000 };
const RETRY_MS = 60_000;

interface Largest {
  name: string;
  sizeBytes: number;
}

/** Finds which of Kubernetes' resources fills a database that is near its quota, for the warning about that. */
export class LargestResource {
  #found: Largest | undefined;
  #lookDueMs = 0;
  #countDueMs = 0;

  constructor(private readonly parts: { clock: Clock; log: Log }) {}

  /** What the last count found. It looks again in the background, so that no report waits for it. */
  of(client: EtcdClient, quotaBytes: number): Largest | undefined {
    if (this.parts.clock.monotonicMs() >= this.#lookDueMs) void this.#look(client, quotaBytes);
    return this.#found;
  }

  async #look(client: EtcdClient, quotaBytes: number): Promise<void> {
    const { clock, log } = this.parts;
    this.#lookDueMs = Infinity;
    try {
      if (!isNearQuota({ sizeBytes: (await client.status()).dbSizeBytes, quotaBytes })) {
        [this.#found, this.#countDueMs] = [undefined, 0];
      } else if (clock.monotonicMs() >= this.#countDueMs) {
        const startMs = clock.monotonicMs();
        this.#countDueMs = startMs + RETRY_MS;
        this.#found = await (await import('../kubernetes/usage.js')).largestResource({ client });
        const restMs = Math.max(REST.leastMs, REST.times * (clock.monotonicMs() - startMs));
        this.#countDueMs = clock.monotonicMs() + Math.min(REST.mostMs, restMs);
      }
    } catch (error) {
      log.debug(`what fills the database could not be counted: ${explain(error)}`);
    }
    this.#lookDueMs = clock.monotonicMs() + LOOK_MS;
  }
}
