import { writingKeyId } from '../archive/encryption/trust.js';
import { sameLineage, type Lineage } from '../cluster/lineage.js';
import type { EtcdClient } from '../etcd/client.js';
import { Journal, type JournalOptions } from './journal.js';

export const DEFAULT_RETENTION_MS = 24 * 3_600_000;

interface DutyOptions extends Pick<
  JournalOptions,
  'store' | 'onChange' | 'onLoss' | 'onStored' | 'clock' | 'log'
> {
  duty: () => { client: EtcdClient; lineage: Lineage | undefined; pinned: string[] } | undefined;
  journalIntervalMs?: number | undefined;
  journalRetentionMs?: number | undefined;
}

/** Starts and ends journals as the backup duty comes and goes, as restores open new epochs, and as the key changes. */
export class JournalDuty {
  current: Journal | undefined;
  /** Settles once every journal so far has ended. */
  stopped: Promise<unknown> = Promise.resolve();
  #tenure = new AbortController();
  #keyId: string | undefined;

  constructor(private readonly options: DutyOptions) {}

  follow(lineage: Lineage | undefined): void {
    const keyId = lineage && writingKeyId(this.options.store);
    if (sameLineage(lineage, this.current?.lineage) && keyId === this.#keyId) return;
    this.#keyId = keyId;
    this.#tenure.abort();
    this.current = undefined;
    const { journalIntervalMs: intervalMs, journalRetentionMs: retentionMs = DEFAULT_RETENTION_MS } =
      this.options;
    if (!lineage || !intervalMs) return;
    const duty: JournalOptions['duty'] = () => {
      const now = this.options.duty();
      return sameLineage(now?.lineage, lineage) ? now : undefined;
    };
    this.#tenure = new AbortController();
    this.current = new Journal({ ...this.options, lineage, duty, intervalMs, retentionMs });
    this.stopped = Promise.all([this.stopped, this.current.run(this.#tenure.signal)]).then(() => {});
  }
}
