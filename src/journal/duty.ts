import { sameLineage, type Lineage } from '../cluster/lineage.js';
import type { EtcdClient } from '../etcd/client.js';
import { Journal } from './journal.js';
import type { JournalOptions } from './journal.js';

const DEFAULT_RETENTION_MS = 24 * 3_600_000;

interface DutyOptions extends Pick<JournalOptions, 'store' | 'onChange' | 'onLoss' | 'clock' | 'log'> {
  duty: () => { client: EtcdClient; lineage: Lineage | undefined; pinned: string[] } | undefined;
  journalIntervalMs?: number | undefined;
  journalRetentionMs?: number | undefined;
}

/** Starts and ends journals as the backup duty comes and goes, and as restores open new epochs. */
export class JournalDuty {
  current: Journal | undefined;
  /** Settles once every journal so far has ended. */
  stopped: Promise<unknown> = Promise.resolve();
  #tenure = new AbortController();

  constructor(private readonly options: DutyOptions) {}

  follow(lineage: Lineage | undefined): void {
    if (sameLineage(lineage, this.current?.lineage)) return;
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
