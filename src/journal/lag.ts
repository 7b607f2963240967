import type { EtcdStatus } from '../cluster/etcd-facts.js';
import type { Base } from './coverage.js';

const KEPT_READS = 64;
/**
 * For each 1,000 revisions that it sends to a watch that is behind, etcd loads all the rest into memory, and holds up
 * writes meanwhile. Gigabytes of them stall the member for minutes, so a backup takes their place.
 */
export const MOST_UNREAD_BYTES = 500e6;

/** Compares what is stored with linearizable reads. A watch alone cannot: on a cut-off member it is merely silent. */
export class Lag {
  /** Reads that the store has not caught up with, oldest first. */
  #ahead: { revision: bigint; atMs: number }[] = [];
  #stored = 0n;
  #unknown = true;

  /** Every write made before this time is known to be stored. */
  constructor(private safeUntilMs: number) {}

  /** The cluster was at this revision at some time after `atMs`. */
  read(revision: bigint, atMs: number): void {
    this.#unknown = false;
    if (this.#ahead.length >= KEPT_READS) this.#ahead.pop();
    this.#ahead.push({ revision, atMs });
    this.stored(this.#stored);
  }

  readFailed(): void {
    this.#unknown = true;
  }

  stored(revision: bigint): void {
    this.#stored = revision;
    this.safeUntilMs = this.#ahead.findLast((read) => read.revision <= revision)?.atMs ?? this.safeUntilMs;
    this.#ahead = this.#ahead.filter((read) => read.revision > revision);
  }

  get facts(): { lagRevisions: bigint; behindSinceMs: number | undefined } {
    const newest = this.#ahead.at(-1);
    return {
      lagRevisions: newest && this.#stored > 0n ? newest.revision - this.#stored : 0n,
      behindSinceMs: newest || this.#unknown ? this.safeUntilMs : undefined,
    };
  }
}

/** Estimates the size of the revisions after `after`: their share of the database's growth since the backup before them. */
export function unreadBytes(
  after: bigint,
  { revision, dbInUseBytes }: EtcdStatus,
  bases: Pick<Base, 'revision' | 'sizeBytes'>[],
): number {
  const [base] = bases
    .filter((each) => each.revision <= after)
    .sort((a, b) => Number(b.revision - a.revision));
  if (base?.sizeBytes === undefined || revision <= after) return 0;
  return ((dbInUseBytes - base.sizeBytes) * Number(revision - after)) / Number(revision - base.revision);
}
