import type { Lineage } from '../cluster/lineage.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import type { LeaseTtls } from './lease-ttls.js';
import { recordBytes, setTtls, writeRecord } from './records.js';
import { sealSegment, type Extent, type Sealed } from './segment.js';

const BLOCK_BYTES = 64 * 2 ** 10;

/**
 * The next segment, encoded as its revisions arrive. Kept as objects until the seal, they would cost a busy
 * daemon more in garbage collection than in all else.
 */
export class OpenSegment {
  sizeBytes = 0;
  readonly #full: Buffer[] = [];
  #block = Buffer.alloc(0);
  #usedBytes = 0;
  readonly #leases = new Map<bigint, Promise<number>>();
  readonly #extent: Extent;

  constructor(
    first: bigint,
    private readonly ttls: Pick<LeaseTtls, 'of'>,
  ) {
    this.#extent = { first, last: first, timeMs: 0 };
  }

  add(change: RevisionChange): void {
    const size = recordBytes(change);
    if (this.#usedBytes + size > this.#block.length) {
      this.#full.push(this.#block.subarray(0, this.#usedBytes));
      [this.#block, this.#usedBytes] = [Buffer.allocUnsafe(Math.max(size, BLOCK_BYTES)), 0];
    }
    this.#usedBytes = writeRecord(change, this.#block, this.#usedBytes);
    this.sizeBytes += size;
    this.#extent.last = change.revision;
    this.#extent.timeMs = change.receivedMs;
    for (const { lease } of change.events) {
      if (lease && !this.#leases.has(lease)) this.#leases.set(lease, this.ttls.of(lease));
    }
  }

  async seal(lineage: Lineage): Promise<Sealed> {
    const records = Buffer.concat([...this.#full, this.#block.subarray(0, this.#usedBytes)]);
    const ttls = new Map<bigint, number>();
    for (const [lease, answer] of this.#leases) ttls.set(lease, await answer);
    setTtls(records, (lease) => ttls.get(lease) ?? 0);
    return sealSegment(lineage, this.#extent, records);
  }
}
