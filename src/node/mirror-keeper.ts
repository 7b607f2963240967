import type { Archive } from '../archive/archive.js';
import { objectOf } from '../archive/catalog.js';
import { compareBackups, mirrorBackup, mirrorDrills } from '../archive/mirror-backups.js';
import { refreshDescriptionCache } from '../archive/description-cache.js';
import { describeRemoval, pruneBackups } from '../archive/prune.js';
import type { RetentionPolicy } from '../archive/retention.js';
import type { Lineage } from '../cluster/lineage.js';
import type { MirrorFacts } from '../cluster/mirror-facts.js';
import { openable } from '../journal/bases.js';
import { readBackups } from '../journal/contents.js';
import type { JournalEntry } from '../journal/entries.js';
import { compareJournals, mirrorEntry, redundantEntries } from '../journal/mirror-journal.js';
import { planRetention, removeEntries } from '../journal/upkeep.js';
import { sleep } from '../runtime/clock.js';
import { explain, ManagerError } from '../runtime/errors.js';
import { ChangeLog } from '../runtime/log.js';
import { backoffMs } from '../runtime/random.js';
import type { Runtime } from '../volumes/keep-trying.js';
import { Wakeup } from '../runtime/wakeup.js';

const COMPARE_MS = 5 * 60_000;
const PRUNE_MS = 3_600_000;
const CONTROL_LOOK_MS = 1000;
const RETRY = { firstMs: 250, maxMs: 5000 };
const COPIES_AT_ONCE = 4;
const LONGEST_QUEUE = 50_000;

export interface MirrorOptions extends Runtime {
  store: Archive;
  mirror: Archive;
  /** Puts the record and the spec there if they have changed, and says whether the mirror had none. It fails if the mirror is another cluster's. */
  copyControl: (looksAgain: boolean) => Promise<boolean>;
  /** Undefined once this daemon has lost the duty. */
  duty: () => { lineage: Lineage | undefined; pinned: string[] } | undefined;
  retention: RetentionPolicy;
  journalRetentionMs: number;
}

type Task = 'control' | 'journal' | 'backups' | 'retention';

/**
 * Keeps the mirror in step for as long as this daemon has the backup duty. Nothing waits for it, and it needs no
 * memory: what it missed shows when the two stores' listings are compared. Segments never queue behind a backup.
 */
export class MirrorKeeper {
  readonly #changes: ChangeLog;
  readonly #wakeups: Record<'journal' | 'backups', Wakeup>;
  readonly #errors = new Map<Task, string>();
  readonly #behindSinceMs = new Map<Task, number>();
  /** Segments to copy, with the time since when the first store has had each. */
  readonly #queue = new Map<string, { entry: JournalEntry; sinceMs: number }>();
  /** What cannot be copied as it stands, and is not fetched again. */
  readonly #passedOver = new Set<string>();
  readonly #dueMs = { control: 0, journal: 0, prune: 0 };
  #isOurs = false;
  #hasNewBackup = false;
  #backupsToCopy = 0;

  constructor(private readonly options: MirrorOptions) {
    this.#changes = new ChangeLog(options.log, options.clock);
    this.#wakeups = { journal: new Wakeup(options.clock), backups: new Wakeup(options.clock) };
    for (const task of ['journal', 'backups'] as const) this.#fellBehind(task);
  }

  /** Runs until the signal aborts. It never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.compareAgain(), { once: true });
    await Promise.all([
      this.#repeat('control', signal, () => this.#keepControl(signal)),
      this.#repeat('journal', signal, () => this.#keepJournal(signal)),
      this.#repeat('backups', signal, () => this.#keepBackups(signal)),
    ]);
  }

  facts(): Omit<MirrorFacts, 'lastProven' | 'drillError'> {
    let sinceMs = Math.min(...this.#behindSinceMs.values());
    for (const waiting of this.#queue.values()) sinceMs = Math.min(sinceMs, waiting.sinceMs);
    return {
      url: this.options.mirror.url,
      behindSinceMs: sinceMs === Infinity ? undefined : sinceMs,
      backupsToCopy: this.#backupsToCopy,
      lastError: [...this.#errors.values()][0],
    };
  }

  /** Whether it has the newest backup, so that a drill of it would mean something. */
  get hasNewestBackup(): boolean {
    return !this.#behindSinceMs.has('backups');
  }

  entryStored(entry: JournalEntry): void {
    // During an outage the queue would only grow. The comparison after it finds what was dropped.
    if (this.#queue.size >= LONGEST_QUEUE) this.#dropQueue();
    this.#queue.set(entry.key, { entry, sinceMs: this.options.clock.wallMs() });
    this.#wakeups.journal.wake();
  }

  backupStored(): void {
    this.#fellBehind('backups');
    this.#hasNewBackup = true;
    this.#wakeups.backups.wake();
  }

  /** Either store has changed in a way that this daemon did not see. */
  compareAgain(): void {
    this.#hasNewBackup = true;
    this.#dueMs.control = this.#dueMs.journal = 0;
    for (const wakeup of Object.values(this.#wakeups)) wakeup.wake();
  }

  async #repeat(task: Task, signal: AbortSignal, step: () => Promise<void>): Promise<void> {
    const { clock, random } = this.options;
    for (let failures = 0; !signal.aborted;) {
      try {
        if (task === 'control' || this.#isOurs) await step();
        else await sleep(clock, RETRY.firstMs, signal);
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        this.#failed(task, error);
        await sleep(clock, backoffMs(++failures, RETRY, random), signal);
      }
    }
  }

  async #keepControl(signal: AbortSignal): Promise<void> {
    const { copyControl, clock } = this.options;
    const isDue = clock.monotonicMs() >= this.#dueMs.control;
    if (isDue) this.#dueMs.control = clock.monotonicMs() + COMPARE_MS;
    const wasEmpty = await copyControl(isDue).catch((error: unknown) => {
      this.#isOurs = false;
      this.compareAgain();
      throw error;
    });
    this.#isOurs = true;
    if (wasEmpty) this.compareAgain();
    this.#works('control');
    await sleep(clock, CONTROL_LOOK_MS, signal);
  }

  async #keepJournal(signal: AbortSignal): Promise<void> {
    const { clock } = this.options;
    try {
      if (clock.monotonicMs() >= this.#dueMs.journal) {
        this.#dueMs.journal = clock.monotonicMs() + COMPARE_MS;
        const { missing } = await compareJournals(this.options, { signal });
        const sinceMs = this.#behindSinceMs.get('journal') ?? clock.wallMs();
        for (const entry of missing) {
          if (!this.#passedOver.has(`${entry.key} ${entry.sizeBytes}`))
            this.#queue.set(entry.key, { entry, sinceMs });
        }
        this.#behindSinceMs.delete('journal');
      }
      while (this.#queue.size > 0) {
        const batch = [...this.#queue.values()].slice(0, COPIES_AT_ONCE);
        await Promise.all(batch.map(({ entry }) => this.#copyEntry(entry, signal)));
      }
    } catch (error) {
      this.#dropQueue();
      throw error;
    }
    this.#works('journal');
    await this.#wakeups.journal.wait(Math.max(0, this.#dueMs.journal - clock.monotonicMs()));
  }

  #dropQueue(): void {
    for (const { sinceMs } of this.#queue.values()) this.#fellBehind('journal', sinceMs);
    this.#queue.clear();
    this.#dueMs.journal = 0;
  }

  async #copyEntry(entry: JournalEntry, signal: AbortSignal): Promise<void> {
    const problem = await mirrorEntry(this.options, entry, { signal });
    if (problem) {
      this.#passedOver.add(`${entry.key} ${entry.sizeBytes}`);
      this.#changes.note('segment', 'warn', `a segment is not copied to the mirror: ${explain(problem)}`);
    }
    this.#queue.delete(entry.key);
  }

  async #keepBackups(signal: AbortSignal): Promise<void> {
    const { clock, retention } = this.options;
    this.#hasNewBackup = false;
    const { names, differing } = await compareBackups(this.options, { signal });
    const pairs = differing.filter((pair) => !this.#passedOver.has(JSON.stringify(pair)));
    this.#backupsToCopy = pairs.filter(({ copy }) => !objectOf(copy, 'meta')).length;
    for (const [at, pair] of [...pairs, undefined].entries()) {
      if (this.#hasNewBackup) return;
      if (at > 0 || !pair || pair.source.name !== names.at(-1)) this.#behindSinceMs.delete('backups');
      if (!pair) break;
      if (!(await mirrorBackup(this.options, pair, { signal }))) this.#passedOver.add(JSON.stringify(pair));
      if (!objectOf(pair.copy, 'meta')) this.#backupsToCopy -= 1;
      this.#works('backups');
    }
    await mirrorDrills(this.options, clock.wallMs() - retention.dailyMs, { signal });
    this.#works('backups');
    await this.#prune(names, signal).then(
      () => this.#works('retention'),
      (error: unknown) => signal.aborted || this.#failed('retention', error),
    );
    await this.#wakeups.backups.wait(COMPARE_MS);
  }

  /**
   * The mirror's retention goes by the mirror's own contents, so an empty first store deletes nothing here. It spares
   * what the first store still has, which would only be copied again.
   */
  async #prune(inFirstStore: string[], signal: AbortSignal): Promise<void> {
    const { mirror, duty, retention: policy, journalRetentionMs, clock, log } = this.options;
    const { sources, copies } = await compareJournals(this.options, { signal });
    const { bases, entries } = openable(mirror, await readBackups(mirror, { signal }), copies);
    const { lineage: current, pinned: inUse } = duty() ?? {};
    if (!current || !inUse) return;
    const nowMs = clock.wallMs();
    const window = { current, sinceMs: nowMs - journalRetentionMs, inUse: new Set(inUse) };
    const { expired, pinned } = planRetention(bases, entries, window);
    const kept = new Set(sources.map(({ key }) => key));
    const doomed = [...new Set([...expired, ...redundantEntries(entries)])].filter(
      ({ key }) => !kept.has(key),
    );
    const errors: string[] = [];
    await removeEntries(mirror, doomed, { signal }).catch((error: unknown) => errors.push(explain(error)));
    if (clock.monotonicMs() >= this.#dueMs.prune) {
      this.#dueMs.prune = clock.monotonicMs() + PRUNE_MS;
      const spared = (): string[] => [...inFirstStore, ...pinned, ...(duty()?.pinned ?? inUse)];
      const result = await pruneBackups({ store: mirror, policy, pinned: spared, nowMs, signal });
      if (result.removed.length > 0) log.info(`in the mirror, ${describeRemoval(result.removed, policy)}`);
      errors.push(...result.errors);
      await refreshDescriptionCache(mirror, log, { signal });
    }
    if (errors[0]) throw new ManagerError('failed', errors[0]);
  }

  #fellBehind(task: Task, sinceMs = this.options.clock.wallMs()): void {
    this.#behindSinceMs.set(task, Math.min(sinceMs, this.#behindSinceMs.get(task) ?? Infinity));
  }

  #failed(task: Task, error: unknown): void {
    if (task === 'retention')
      return this.#changes.note(
        task,
        'warn',
        `old objects in the mirror could not be removed: ${explain(error)}`,
      );
    this.#errors.set(task, explain(error));
    this.#changes.note(task, 'warn', `the mirror's ${NOUNS[task]} cannot be kept in step: ${explain(error)}`);
  }

  #works(task: Task): void {
    this.#errors.delete(task);
    this.#changes.clear(task, `the mirror's ${NOUNS[task]} can be kept in step again`);
  }
}

const NOUNS = { control: 'record and spec', journal: 'journal', backups: 'backups', retention: 'retention' };
