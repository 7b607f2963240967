import { restoreIn } from '../cluster/operations/restore/state.js';
import { isAhead, positionOf, type ClusterRecord, type RecordPosition } from '../cluster/record.js';
import { diskIdOf, tokenOf, type Disk } from '../cluster/report.js';
import type { StoredRecord } from '../store/record-object.js';
import type { MemberVolume } from './volume.js';

export interface RecordCopyOptions {
  clusterName: string;
  volume: Pick<MemberVolume, 'readRecord' | 'writeRecord'>;
  disk: () => Disk;
}

/**
 * This daemon's copy of the record, and what may replace it. Other daemons are believed, since TLS has proven
 * them. The store is believed only where the cluster's own key has signed what it shows. Its callers take turns.
 */
export class RecordCopy {
  #own: ClusterRecord | undefined;
  /** What the store last showed, whoever wrote it. */
  #stored: ClusterRecord | undefined;
  /** The version on the volume, and the disk that it was written to. */
  #kept: { record: ClusterRecord; diskId: string | undefined } | undefined;

  constructor(private readonly options: RecordCopyOptions) {}

  /** The highest version that a daemon has vouched for. Only this one is acted on here, or passed on. */
  get own(): ClusterRecord | undefined {
    return this.#own;
  }

  /** The own copy. A daemon without one goes by the store's, so that it can elect a leader and explain itself. */
  get record(): ClusterRecord | undefined {
    const [own, stored] = [this.#own, this.#stored];
    const isOutdated = own?.clusterUid !== stored?.clusterUid && (!own || this.#token === undefined);
    return stored && isOutdated && this.#fits(stored) ? stored : own;
  }

  get kept(): RecordPosition | undefined {
    return this.#kept && positionOf(this.#kept.record);
  }

  get isKept(): boolean {
    return (
      !this.#own || (this.#kept?.record === this.#own && this.#kept.diskId === diskIdOf(this.options.disk()))
    );
  }

  /** Whether the store holds another cluster's record, or a later epoch of this one. */
  get isStoreDisputed(): boolean {
    const [own, stored] = [this.#own, this.#stored];
    if (!own) return stored !== undefined && stored.token !== this.#token;
    if (own.overtakenBy !== undefined) return true;
    if (!stored) return false;
    // A blank disk has no data that could be overtaken, but its daemon is a party all the same.
    return stored.clusterUid !== own.clusterUid || (stored.epoch > own.epoch && stored.token !== own.token);
  }

  /** Safety rule 8: the later epoch that, on the store's word alone, has replaced this volume's data. */
  get overtakenBy(): number | undefined {
    if (this.#token === undefined) return undefined;
    if (this.#own) return this.#own.overtakenBy;
    return this.#stored && this.retires(this.#stored) ? this.#stored.epoch : undefined;
  }

  async open(): Promise<void> {
    this.#own = await this.options.volume.readRecord();
    this.#kept = this.#own && { record: this.#own, diskId: diskIdOf(this.options.disk()) };
  }

  /** Whether a daemon with a copy at this position may have something to teach. */
  wants(position: RecordPosition): boolean {
    if (position.clusterUid === this.#own?.clusterUid) return isAhead(position, this.#own);
    return position.clusterUid === (this.#stored ?? this.#own ?? position).clusterUid;
  }

  /** Whether another daemon's version should replace the copy. Another cluster's never does where it could cost data. */
  isSupersededBy(record: ClusterRecord, source: 'leader' | 'peer'): boolean {
    const own = this.#own;
    if (record.clusterName !== this.options.clusterName) return false;
    if (own?.clusterUid === record.clusterUid) return isAhead(record, own);
    if (source === 'leader' || record.clusterUid === this.#stored?.clusterUid) return this.#fits(record);
    return !own || record.retiredTokens.includes(own.token);
  }

  /**
   * Notes what the store shows, and returns the version that should replace the copy, if any should. A quorum that
   * has served without a break takes a later epoch only if it has seen the restore that made it.
   */
  hear(stored: StoredRecord, { isUnbroken }: { isUnbroken: boolean }): ClusterRecord | undefined {
    const { record } = stored;
    const own = this.#own;
    this.#stored = record;
    if (!own || record.clusterName !== this.options.clusterName) return undefined;
    const { signingKey } = own;
    const isSigned = own.clusterUid === record.clusterUid && (!signingKey || stored.isSignedWith(signingKey));
    const isLater = this.retires(record) && (own.clusterUid !== record.clusterUid || isAhead(record, own));
    const isExpected = !isLater || !isUnbroken || restoreIn(own) !== undefined;
    if (isSigned && isExpected && isAhead(record, own)) return { ...record, signingKey };
    const overtakenBy = isLater ? record.epoch : undefined;
    if (overtakenBy !== own.overtakenBy) this.#own = { ...own, overtakenBy };
    return undefined;
  }

  /** Safety rule 8: whether the version shows the volume's data to be of an earlier epoch. */
  retires(record: ClusterRecord): boolean {
    const [own, token] = [this.#own, this.#token];
    if (token === undefined || token === record.token) return false;
    const wasCurrent =
      own?.token === token && own.clusterUid === record.clusterUid && own.epoch < record.epoch;
    return wasCurrent || record.retiredTokens.includes(token);
  }

  /** The note of a later epoch stays until a version has caught up with it. */
  take(record: ClusterRecord): void {
    const overtakenBy = this.#own?.overtakenBy;
    const isOvertaken =
      overtakenBy !== undefined && overtakenBy > record.epoch && record.token === this.#token;
    this.#own =
      isOvertaken || record.overtakenBy
        ? { ...record, overtakenBy: isOvertaken ? overtakenBy : undefined }
        : record;
  }

  /** The store is known to hold this version, since its leader has just written it. */
  noteStored(record: ClusterRecord): void {
    this.#stored = record;
  }

  /** Puts the copy on the volume, unless it is there. */
  async keep(): Promise<void> {
    const record = this.#own;
    if (!record || this.isKept) return;
    await this.options.volume.writeRecord(record);
    this.#kept = { record, diskId: diskIdOf(this.options.disk()) };
  }

  get #token(): string | undefined {
    return tokenOf(this.options.disk());
  }

  #fits(record: ClusterRecord): boolean {
    const token = this.#token;
    return (
      record.clusterName === this.options.clusterName &&
      (token === undefined || token === record.token || record.retiredTokens.includes(token))
    );
  }
}
