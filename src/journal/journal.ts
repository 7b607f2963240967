import type { Archive } from '../archive/archive.js';
import { presentSigners, writingKeyId } from '../archive/encryption/trust.js';
import { PLAIN } from '../cluster/moment-plan.js';
import type { JournalFacts } from '../cluster/journal-facts.js';
import { countOf, timeOf } from '../cluster/phrases.js';
import { sameLineage, type Lineage } from '../cluster/lineage.js';
import { maxRevision } from '../cluster/revision.js';
import type { EtcdClient } from '../etcd/client.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { explain, hasCode } from '../runtime/errors.js';
import { formatDuration } from '../runtime/duration.js';
import { ChangeLog, type Log } from '../runtime/log.js';
import type { Backup } from '../archive/catalog.js';
import { backupKey } from '../archive/names.js';
import type { OpenSnapshot } from '../snapshot/open-snapshot.js';
import { basesOf, openable } from './bases.js';
import { readBackups } from './contents.js';
import { gapsOf, spansOf, type Base } from './coverage.js';
import { furthest, inOrder, journalFolder, listEntries, type JournalEntry } from './entries.js';
import { mergeSegments, planMerges, planRetention, removeEntries } from './upkeep.js';
import { JournalWriter } from './writer.js';

export interface JournalOptions {
  store: Archive;
  lineage: Lineage;
  /** Undefined once this daemon has lost the duty, or the cluster has another lineage. */
  duty: () => { client: EtcdClient; pinned: string[] } | undefined;
  intervalMs: number;
  retentionMs: number;
  /** Called when the gaps or `wantsBackup` may have changed; not for each segment. */
  onChange: () => void;
  /** Called when the newest segment, or every backup, has gone from the store. */
  onLoss?: (() => void) | undefined;
  onStored?: ((entry: JournalEntry) => void) | undefined;
  clock: Clock;
  log: Log;
}

const UPKEEP_MS = 5 * 60_000;
const LOOK_MS = 30_000;
const FIRST_SURVEY_RETRY_MS = 2000;
const SHOWN_GAPS = 5;

/** One lineage's journal, for as long as this daemon has the backup duty: its writer, its upkeep and its facts. */
export class Journal {
  readonly lineage: Lineage;
  readonly #writer: JournalWriter;
  readonly #changes: ChangeLog;
  /** This lineage's. A survey replaces them, and what is stored between surveys is added. */
  #bases: Base[] = [];
  #entries: JournalEntry[] = [];
  #surveyed = false;
  /** The writer of a new journal or a large database waits for the first survey, but not for one that keeps failing. */
  #hasUpkeepFailed = false;
  /** The end of the last gap that a backup was taken for. One is enough, even if it fails to close it. */
  #backedUpFor = -1n;

  constructor(private readonly options: JournalOptions) {
    this.lineage = options.lineage;
    this.#changes = new ChangeLog(options.log, options.clock);
    this.#writer = new JournalWriter({
      ...options,
      client: () => options.duty()?.client,
      bases: () => (this.#surveyed || this.#hasUpkeepFailed ? this.#bases : undefined),
      onStored: (entry) => {
        this.#entries = inOrder([...this.#entries, entry]);
        options.onStored?.(entry);
        if (entry.kind === 'gap') options.onChange();
      },
    });
  }

  /** Runs until the signal aborts. It never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    const writing = this.#writer.run(signal);
    while (!signal.aborted) {
      try {
        await this.#upkeep(signal);
        this.#changes.clear('upkeep', 'the journal is being merged and trimmed again');
      } catch (error) {
        if (signal.aborted) break;
        this.#hasUpkeepFailed = true;
        this.#changes.note('upkeep', 'warn', `the journal could not be merged or trimmed: ${explain(error)}`);
      }
      await (this.#surveyed
        ? this.#awaitUpkeep(signal)
        : sleep(this.options.clock, FIRST_SURVEY_RETRY_MS, signal));
    }
    await writing;
  }

  facts(): JournalFacts {
    const span = spansOf(this.#bases, this.#entries).at(-1);
    return {
      intervalMs: this.options.intervalMs,
      restorable: span && { from: span.from, to: span.to },
      gaps: this.#surveyed ? gapsOf(this.#bases, this.#entries).slice(-SHOWN_GAPS) : [],
      ...this.#writer.facts,
    };
  }

  /** The journal has no backup to build on, or none since a gap. */
  get wantsBackup(): boolean {
    return (this.#unbasedRevision() ?? -1n) > this.#backedUpFor;
  }

  /** Call it as a backup begins, and what it returns once the backup is stored. */
  backingUp(): (backup: Backup) => void {
    const wanted = this.#unbasedRevision();
    return (backup) => {
      this.#backedUpFor = wanted ?? this.#backedUpFor;
      this.#bases.push(...this.#own(basesOf([backup])));
    };
  }

  /** The backups that the moments in the retention window are replayed from. */
  async pins(signal: AbortSignal): Promise<string[]> {
    return (await this.#survey(signal)).pinned;
  }

  /** The drill's part, with the journal of the store that it drills. A backup from before the window or a recorded gap has no journal to prove. */
  async drill(
    opened: OpenSnapshot & { backup: Backup },
    signal: AbortSignal | undefined,
    store = this.options.store,
  ): Promise<bigint | undefined> {
    const live = this.options.duty()?.client;
    if (!live || !sameLineage(opened.backup.sidecar?.lineage, this.lineage)) return undefined;
    await this.#survey(signal);
    const newest = spansOf(this.#bases, this.#entries).at(-1);
    if (!newest?.bases.some(({ name }) => name === opened.backup.name)) return undefined;
    const { drillJournal } = await import('./drill.js');
    const signers = [...presentSigners(store), ...newest.bases.map(({ keyId = PLAIN }) => keyId)];
    return drillJournal(opened, { ...this.options, store, signers, live, signal });
  }

  #presentBases(): Base[] {
    return this.#bases.filter(({ keyId }) => keyId === writingKeyId(this.options.store));
  }

  #unbasedRevision(): bigint | undefined {
    if (!this.#surveyed) return undefined;
    if (this.#presentBases().length === 0) return 0n;
    return gapsOf(this.#bases, this.#entries).findLast(({ closed }) => !closed)?.last;
  }

  /** Ends early if what status calls restorable has been deleted. The heartbeat shows only the loss of the whole store. */
  async #awaitUpkeep(signal: AbortSignal): Promise<void> {
    const { store, clock } = this.options;
    const isStored = async (key: string | undefined): Promise<boolean> => {
      if (key === undefined) return true;
      for await (const object of store.list(key, { signal })) if (object.key === key) return true;
      return false;
    };
    for (let waitedMs = 0; waitedMs < UPKEEP_MS && !signal.aborted; waitedMs += LOOK_MS) {
      await sleep(clock, LOOK_MS, signal);
      const base = spansOf(this.#bases, []).at(-1)?.bases.at(-1);
      const keys = [base && backupKey(base.name, 'meta'), furthest(this.#entries)?.key];
      // The writer reports a store that fails.
      if ((await Promise.all(keys.map(isStored)).catch(() => [true])).includes(false)) return;
    }
  }

  async #upkeep(signal: AbortSignal): Promise<void> {
    const { store, lineage, clock } = this.options;
    const { expired } = await this.#survey(signal);
    const gone = new Set(expired.map(({ key }) => key));
    const merges = planMerges(
      this.#entries.filter(({ key, keyId }) => !gone.has(key) && keyId === writingKeyId(store)),
      clock.wallMs(),
    );
    // One object that is damaged or cannot be deleted must not hold up the rest.
    const errors: unknown[] = [];
    const note = (error: unknown): void => void (hasCode(error, 'not-found') || errors.push(error));
    await removeEntries(store, expired, { signal }).then(() => this.#logRemoval(expired), note);
    for (const parts of merges) await mergeSegments(store, lineage, parts, { signal }).catch(note);
    if (expired.length + merges.length > 0) await this.#survey(signal);
    if (errors.length > 0) throw errors[0];
  }

  #logRemoval(removed: JournalEntry[]): void {
    if (removed.length === 0) return;
    const { log, retentionMs } = this.options;
    const lastMs = removed.reduce((latest, { timeMs }) => Math.max(latest, timeMs), 0);
    const what = `${countOf(removed.length, 'segment')} of the journal, with writes up to ${timeOf(lastMs)}`;
    log.info(`retention removed ${what}; it keeps ${formatDuration(retentionMs)} of writes`);
  }

  async #survey(signal: AbortSignal | undefined): Promise<{ expired: JournalEntry[]; pinned: string[] }> {
    const { store, lineage, clock, retentionMs, duty, onChange } = this.options;
    const known = new Set<Base | JournalEntry>([...this.#bases, ...this.#entries]);
    const [hadBase, hadReached] = [this.#bases.length > 0, furthest(this.#entries)];
    const backups = await readBackups(store, { signal });
    const { bases, entries: all } = openable(store, backups, await listEntries(store, undefined, { signal }));
    const listed = all.filter(({ key }) => key.startsWith(journalFolder(lineage)));
    // The listings may have missed what was stored meanwhile.
    this.#bases = [...this.#own(bases), ...this.#bases.filter((base) => !known.has(base))];
    this.#entries = inOrder([...listed, ...this.#entries.filter((entry) => !known.has(entry))]);
    this.#surveyed = true;
    // Retention trims an idle journal up to a backup.
    const reached = maxRevision(
      furthest(this.#entries)?.last ?? 0n,
      ...this.#bases.map(({ revision }) => revision),
    );
    if (reached < (hadReached?.last ?? 0n) || (hadBase && this.#bases.length === 0)) this.options.onLoss?.();
    onChange();
    const inUse = duty()?.pinned;
    const window = { current: lineage, sinceMs: clock.wallMs() - retentionMs, inUse: new Set(inUse) };
    const { expired, pinned } = planRetention(bases, all, window);
    // Without the duty, nobody can say which backups a restore is using.
    return { expired: inUse ? expired : [], pinned };
  }

  #own(bases: Base[]): Base[] {
    return bases.filter((base) => sameLineage(base.lineage, this.lineage));
  }
}
