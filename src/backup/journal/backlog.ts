import type { Lineage } from '../../cluster/lineage.js';
import { weightBytes } from './change.js';
import type { Change } from './change.js';
import type { LeaseTtls } from './lease-ttls.js';
import { sealGap, sealSegment } from './segment.js';
import type { Sealed } from './segment.js';

/** A segment is cut early once its changes take this much memory. */
const SEGMENT_BYTES = 4 * 2 ** 20;

/** What has been received and not yet stored: sealed objects in order, then the changes of the next segment. */
export class Backlog {
  /** When the oldest change that is not yet sealed arrived, on the monotonic clock. */
  openSinceMs: number | undefined;
  #open: Change[] = [];
  #openBytes = 0;
  #lastTimeMs = 0;
  readonly #sealed: { object: Promise<Sealed>; sizeBytes: number }[] = [];

  constructor(
    private readonly lineage: Lineage,
    private readonly ttls: LeaseTtls,
  ) {}

  get sizeBytes(): number {
    return this.#sealed.reduce((sum, { sizeBytes }) => sum + sizeBytes, this.#openBytes);
  }

  get oldest(): Promise<Sealed> | undefined {
    return this.#sealed[0]?.object;
  }

  /** Times never go back along the journal, whatever this host's clock or the last writer's did. */
  notBefore(timeMs: number): number {
    return (this.#lastTimeMs = Math.max(this.#lastTimeMs, timeMs));
  }

  add(changes: Change[], monotonicMs: number): void {
    this.ttls.notice(changes);
    for (const change of changes) {
      change.receivedMs = this.notBefore(change.receivedMs);
      this.openSinceMs ??= monotonicMs;
      this.#open.push(change);
      this.#openBytes += weightBytes(change);
      if (this.#openBytes >= SEGMENT_BYTES) this.seal();
    }
  }

  addGap(first: bigint, last: bigint, timeMs: number, reason: string): void {
    this.seal();
    const gap = sealGap(this.lineage, { first, last, timeMs: this.notBefore(timeMs) }, reason);
    this.#sealed.push({ object: Promise.resolve(gap), sizeBytes: gap.sizeBytes });
  }

  seal(): void {
    const changes = this.#open;
    if (changes.length === 0) return;
    const item = {
      object: this.ttls.fill(changes).then(() => sealSegment(this.lineage, changes)),
      sizeBytes: this.#openBytes,
    };
    // Whoever stores it hears of a failure.
    item.object.then(
      ({ sizeBytes }) => (item.sizeBytes = sizeBytes),
      () => {},
    );
    this.#sealed.push(item);
    [this.#open, this.#openBytes, this.openSinceMs] = [[], 0, undefined];
  }

  dropOldest(): void {
    this.#sealed.shift();
  }
}
