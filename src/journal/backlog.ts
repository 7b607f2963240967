import type { Lineage } from '../cluster/lineage.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import type { LeaseTtls } from './lease-ttls.js';
import { OpenSegment } from './open-segment.js';
import { sealGap, type Sealed } from './segment.js';

/** A segment is cut early once its records are this large. */
const SEGMENT_BYTES = 4 * 2 ** 20;

/** What has been received and not yet stored: sealed objects in order, then the changes of the next segment. */
export class Backlog {
  /** When the oldest change that is not yet sealed arrived, on the monotonic clock. */
  openSinceMs: number | undefined;
  #open: OpenSegment | undefined;
  #lastTimeMs = 0;
  readonly #sealed: { object: Promise<Sealed>; sizeBytes: number }[] = [];

  constructor(
    private readonly lineage: Lineage,
    private readonly ttls: LeaseTtls,
  ) {}

  get sizeBytes(): number {
    return this.#sealed.reduce((sum, { sizeBytes }) => sum + sizeBytes, this.#open?.sizeBytes ?? 0);
  }

  get oldest(): Promise<Sealed> | undefined {
    return this.#sealed[0]?.object;
  }

  /** Times never go back along the journal, whatever this host's clock or the last writer's did. */
  notBefore(timeMs: number): number {
    return (this.#lastTimeMs = Math.max(this.#lastTimeMs, timeMs));
  }

  add(changes: RevisionChange[], monotonicMs: number): void {
    for (const change of changes) {
      change.receivedMs = this.notBefore(change.receivedMs);
      this.openSinceMs ??= monotonicMs;
      this.#open ??= new OpenSegment(change.revision, this.ttls);
      this.#open.add(change);
      if (this.#open.sizeBytes >= SEGMENT_BYTES) this.seal();
    }
  }

  addGap(first: bigint, last: bigint, timeMs: number, reason: string): void {
    this.seal();
    const gap = sealGap(this.lineage, { first, last, timeMs: this.notBefore(timeMs) }, reason);
    this.#sealed.push({ object: Promise.resolve(gap), sizeBytes: gap.sizeBytes });
  }

  seal(): void {
    if (!this.#open) return;
    const item = { object: this.#open.seal(this.lineage), sizeBytes: this.#open.sizeBytes };
    // Whoever stores it hears of a failure.
    item.object.then(
      ({ sizeBytes }) => (item.sizeBytes = sizeBytes),
      () => {},
    );
    this.#sealed.push(item);
    this.#open = this.openSinceMs = undefined;
  }

  dropOldest(): void {
    this.#sealed.shift();
  }
}
