import type { EtcdClient } from '../etcd/client.js';
import { systemClock } from '../runtime/clock.js';

const TICK_MS = 200;

type KeepAliveStream = Awaited<ReturnType<EtcdClient['raw']['leaseClient']['leaseKeepAlive']>>;

/** Keeps a scratch etcd's leases from running out, which would delete keys and add revisions. */
export class LeaseKeeper {
  readonly #leases = new Map<bigint, { everyMs: number; dueMs: number }>();
  #stream: KeepAliveStream | undefined;
  #cancelTick = (): void => {};
  #stopped = false;

  constructor(
    private readonly client: EtcdClient,
    ttlSecondsById: Map<bigint, number>,
  ) {
    for (const [id, ttlSeconds] of ttlSecondsById) this.keep(id, ttlSeconds);
    void this.#tick();
  }

  /** Adds a lease that has just been granted. */
  keep(id: bigint, ttlSeconds: number): void {
    const everyMs = (ttlSeconds * 1000) / 10;
    this.#leases.set(id, { everyMs, dueMs: systemClock.monotonicMs() + everyMs - TICK_MS });
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelTick();
    this.#stream?.cancel();
  }

  async #tick(): Promise<void> {
    const nowMs = systemClock.monotonicMs();
    try {
      for (const [id, lease] of this.#leases) {
        if (lease.dueMs > nowMs) continue;
        this.#stream ??= await this.#open();
        if (this.#stopped) break;
        this.#stream.write({ ID: String(id) });
        lease.dueMs = nowMs + lease.everyMs;
      }
    } catch {
      // The next tick tries again, and readers learn of a dead etcd from their own calls.
      this.#stream = undefined;
    }
    if (this.#stopped) this.#stream?.cancel();
    else this.#cancelTick = systemClock.after(TICK_MS, () => void this.#tick());
  }

  async #open(): Promise<KeepAliveStream> {
    const stream = await this.client.raw.leaseClient.leaseKeepAlive();
    stream.on('data', () => {});
    stream.on('error', () => (this.#stream = undefined));
    return stream;
  }
}
