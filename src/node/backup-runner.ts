import { isDeepStrictEqual } from 'node:util';
import prettyBytes from 'pretty-bytes';
import { countOf, listOf } from '../cluster/phrases.js';
import type { BackupFacts } from '../cluster/backup-facts.js';
import type { JournalFacts } from '../cluster/journal-facts.js';
import { sameLineage, type Lineage } from '../cluster/lineage.js';
import { explain, hasCode, ManagerError } from '../runtime/errors.js';
import { ChangeLog, type LogLevel, type Log } from '../runtime/log.js';
import { Serial } from '../runtime/serial.js';
import { Wakeup } from '../runtime/wakeup.js';
import type { Archive } from '../archive/archive.js';
import { writingKeyId } from '../archive/encryption/trust.js';
import { isLatestCandidate, newestBackup } from '../archive/catalog.js';
import { describeReason, type BackupReason } from '../archive/descriptions.js';
import type { Proof, ReplayStep } from '../archive/drill.js';
import { DEFAULT_RETENTION_MS, JournalDuty } from '../journal/duty.js';
import { refreshDescriptionCache } from '../archive/description-cache.js';
import { describeRemoval, pruneBackups, type PruneResult } from '../archive/prune.js';
import type { RetentionPolicy } from '../archive/retention.js';
import { Schedule, type ScheduleOptions } from '../archive/schedule.js';
import type { OpenOptions } from '../snapshot/open-snapshot.js';
import type { JobOptions } from '../snapshot/snapshot-check.js';
import type { StoredBackup } from '../archive/store-backup.js';
import { surveyBackups } from '../archive/survey.js';
import { takeBackup, type BackupSource } from '../archive/take-backup.js';
import { condemnBackupsOf, WrongData } from '../archive/verdicts.js';
import { sweepTemporaryDirectories } from '../snapshot/work-space.js';
import { forkOf, lastChangesOf } from '../journal/continuity.js';
import type { MirrorFacts } from '../cluster/mirror-facts.js';
import { MirrorDuty } from './mirror-duty.js';
import type { MirrorOptions } from './mirror-keeper.js';

/** Bounds the delay from a missed `wake` or a step of the wall clock. */
const LONGEST_WAIT_MS = 60_000;
/** The journal cannot hold a change of etcd's users, roles or switch, so each needs a backup. */
const AUTH_LOOK_MS = 1000;

const COMPARE_AGAIN_MS = 2000;

export interface BackupDuty extends BackupSource {
  /** Set while other members' data is known to be wrong. */
  distrust?: { members: string[]; sinceMs: number } | undefined;
  /** Of its etcd, whose data cannot go back while it runs. */
  pid?: number | undefined;
  /** As its etcd last reported it. */
  dbInUseBytes?: number | undefined;
  /** The key that writes. */
  keyId?: string | undefined;
  /** Backups that retention must keep, such as the one that a restore is using. */
  pinned: string[];
}

export interface BackupRunnerOptions extends ScheduleOptions, Pick<OpenOptions, 'binaries' | 'tuning'> {
  store: Archive;
  /** `store` itself has none: its retention and its drill go by its own contents. */
  mirror?: Pick<MirrorOptions, 'mirror' | 'copyControl'> | undefined;
  /** This daemon's name, for the log of drills. */
  host?: string | undefined;
  /** For the drill, which needs room for two copies of the database. */
  workDir: string;
  retention: RetentionPolicy;
  log: Log;
  /** Absent or 0, there is no journal. */
  journalIntervalMs?: number | undefined;
  /** How far back every revision stays restorable. Default: a day. */
  journalRetentionMs?: number | undefined;
}

interface BackupListener {
  /** Called when `facts()` may have changed. */
  onChange: () => void;
  /** Gets each drill's result in words, and who asked for it. */
  onDrill?: (text: string, by: string | undefined) => void;
}

/** Takes, prunes and proves backups while this daemon has the backup duty. */
export class BackupRunner {
  readonly #schedule: Schedule;
  readonly #wakeup: Wakeup;
  readonly #changes: ChangeLog;
  readonly #journal: JournalDuty;
  readonly #mirror: MirrorDuty | undefined;
  // Apart, so that a backup before a risky step never waits for a drill.
  readonly #backups = new Serial();
  readonly #drills = new Serial();

  /** For each running job, the backups that it reads. */
  readonly #pins = new Set<string[]>();
  #duty: () => BackupDuty | undefined = () => undefined;
  /** Ends the scheduled work when the duty passes on. */
  #tenure: AbortController | undefined;
  #scheduledDrill: Promise<unknown> | undefined;
  #drilling: string | undefined;
  #distrusted: BackupDuty['distrust'];
  /** What the cluster's data was last compared with the store for, and whether it continues what is there. */
  #compared: { lineage: Lineage; pid: number | undefined; continues: boolean } | undefined;

  constructor(
    private readonly options: BackupRunnerOptions,
    private readonly listener: BackupListener,
  ) {
    const { mirror, clock, random, log } = options;
    this.#schedule = new Schedule(options);
    this.#wakeup = new Wakeup(clock);
    this.#changes = new ChangeLog(log, clock);
    const duty = (): BackupDuty | undefined => {
      const now = this.#duty();
      return now && { ...now, lineage: this.#provenLineage(now), pinned: this.#inUse(now) };
    };
    const { store, retention, journalIntervalMs, journalRetentionMs = DEFAULT_RETENTION_MS } = options;
    const keeping = { store, duty, journalRetentionMs, clock, log };
    this.#mirror = mirror && new MirrorDuty({ ...keeping, ...mirror, retention, random });
    this.#journal = new JournalDuty({
      ...keeping,
      journalIntervalMs,
      onStored: (entry) => this.#mirror?.keeper?.entryStored(entry),
      onLoss: () => this.storeWasLost(),
      onChange: () => this.#changed(),
    });
  }

  /**
   * Runs until the signal aborts. `duty` gives undefined while another daemon has it. It is asked each time, since
   * one that was handed in earlier could let retention remove the backup that a restore has just begun to use.
   */
  async run(duty: () => BackupDuty | undefined, signal: AbortSignal): Promise<void> {
    this.#duty = () => (signal.aborted ? undefined : duty());
    signal.addEventListener('abort', () => this.wake(), { once: true });
    await sweepTemporaryDirectories(this.options.workDir).catch((error: unknown) => {
      this.options.log.warn(`temporary files of earlier backups could not be removed: ${explain(error)}`);
    });
    while (!signal.aborted) {
      const current = this.#checkDuty();
      const waitMs = current && this.#tenure ? await this.#step(current, this.#tenure.signal) : Infinity;
      if (waitMs > 0) await this.#wakeup.wait(Math.min(waitMs, LONGEST_WAIT_MS));
    }
    await Promise.all([this.#scheduledDrill, this.#journal.stopped]);
  }

  /** Call it when the duty, or the lineage in it, may have changed. */
  wake(): void {
    this.#checkDuty();
    this.#wakeup.wake();
  }

  /** The store was emptied or rolled back. Its contents are looked at afresh, and a backup is taken. */
  storeWasLost(): void {
    if (this.#tenure) this.#startAfresh('the store has lost what was written to it');
  }

  #startAfresh(why: string): void {
    this.options.log.warn(`${why}; taking a backup`);
    this.#compared = undefined;
    this.#schedule.forgetStore();
    this.#mirror?.keeper?.compareAgain();
    this.wake();
  }

  /** Undefined while another daemon has the duty. */
  facts(): BackupFacts | undefined {
    return this.#tenure && this.#schedule.facts;
  }

  /** Undefined while this daemon writes no journal. These move with every segment, without a call to `onChange`. */
  journalFacts(): JournalFacts | undefined {
    return this.#journal.current?.facts();
  }

  /** Undefined while this daemon keeps no mirror in step. These too move without a call to `onChange`. */
  mirrorFacts(): MirrorFacts | undefined {
    return this.#mirror?.facts();
  }

  /** Hand in the duty holder's facts whenever they are seen: a store that refuses writes cannot record failures. */
  inherit(facts: BackupFacts): void {
    const before = this.facts();
    this.#schedule.inherit(facts, this.#tenure !== undefined);
    if (this.facts() !== before) this.listener.onChange();
  }

  backUpNow(reason: BackupReason, { onProgress, signal }: JobOptions = {}): Promise<StoredBackup> {
    const { store, clock, random, log } = this.options;
    return this.#backups.run(async () => {
      const duty = this.#checkDuty();
      if (!duty) {
        throw new ManagerError('unavailable', 'no daemon can take a backup now', {
          hint: 'a backup needs a member that serves, and a store that no other cluster has taken; `etcd-manager-ctl status` says what the cluster waits for',
        });
      }
      try {
        await this.#compare(duty, signal);
        const tellJournal = this.#journal.current?.backingUp();
        const lineage = this.#provenLineage(duty);
        const backup = await takeBackup({
          ...duty,
          lineage,
          store,
          reason,
          // A backup without it is better than none.
          lastChanges: (revision) =>
            lastChangesOf(duty.client, revision, { clock, signal }).catch(() => undefined),
          clock,
          random,
          onProgress,
          signal,
        });
        tellJournal?.(backup);
        this.#mirror?.keeper?.backupStored();
        this.#schedule.backedUp(backup, isLatestCandidate(backup));
        this.#changes.clear('backup', 'backups work again');
        const contents = `${countOf(backup.sidecar.keyCount ?? 0, 'key')}, ${prettyBytes(backup.sizeBytes)}`;
        log[reason.kind === 'periodic' ? 'debug' : 'info'](
          `stored backup ${backup.name} (${describeReason(reason)}): ${contents}`,
        );
        return backup;
      } catch (error) {
        if (signal?.aborted) throw error;
        this.#schedule.backupFailed(explain(error));
        this.#changes.note('backup', 'error', `a backup failed: ${explain(error)}`);
        throw error;
      } finally {
        this.#changed();
      }
    });
  }

  /** Runs the task once no backup is being taken here, and starts none meanwhile. */
  betweenBackups<T>(task: () => Promise<T>): Promise<T> {
    return this.#backups.run(task);
  }

  /** Until the job ends, retention spares the backups that it pins, and the journal after them. */
  async withPins<T>(job: (pin: (...names: string[]) => void) => Promise<T>): Promise<T> {
    const pins: string[] = [];
    this.#pins.add(pins);
    try {
      return await job((...names) => pins.push(...names));
    } finally {
      this.#pins.delete(pins);
    }
  }

  /** Proves the named backup, or else the newest good one. It needs no duty. */
  drillNow(name?: string, { onProgress, signal, by }: JobOptions & { by?: string } = {}): Promise<Proof> {
    const { store, binaries, tuning, workDir, host, clock, random, log } = this.options;
    const say = (level: LogLevel, text: string): void => {
      log[level](text);
      this.listener.onDrill?.(text, by);
    };
    const prove = async (copy: Archive, name: string): Promise<Proof> => {
      const { verifyBackup } = await import('../archive/drill.js');
      const { REPLAY_VARIABLES: variables } = await import('../journal/replay.js');
      const replay: ReplayStep = async (opened) => this.#journal.current?.drill(opened, signal, copy);
      const job = {
        store: copy,
        name,
        version: this.#duty()?.etcdVersion,
        replay,
        variables,
        onProgress,
        signal,
      };
      return verifyBackup({ binaries, tuning, workDir, host, clock, random, ...job });
    };
    return this.#drills.run(async () => {
      try {
        this.#drilling = name ?? (await newestBackup(store, undefined, { signal }))?.name;
        if (this.#drilling === undefined) {
          throw new ManagerError('not-found', `${store.url} holds no good backup`, {
            hint: 'take one with `etcd-manager-ctl backup create`',
          });
        }
        const proof = await prove(store, this.#drilling);
        const drillError = proof.unrecorded && `its result could not be stored: ${proof.unrecorded}`;
        this.#schedule.drilled({ lastProven: { name: proof.name, atMs: proof.atMs }, drillError });
        say(
          'info',
          `a drill restored backup ${proof.name}: ${countOf(proof.keyCount, 'key')} at revision ${proof.revision}`,
        );
        const mirror = await this.#mirror?.drill({ name: proof.name, orNewest: !name, signal }, prove);
        return { ...proof, mirror };
      } catch (error) {
        const mistyped = name !== undefined && hasCode(error, 'usage', 'not-found');
        if (signal?.aborted || mistyped || error instanceof WrongData) throw error;
        this.#schedule.drilled({ drillError: explain(error) });
        say('error', `the restore drill failed: ${explain(error)}`);
        throw error;
      } finally {
        this.#drilling = undefined;
        this.#changed();
      }
    });
  }

  /** Does the first job that is due, and returns how long until the next. Each job reports its own failure. */
  async #step(duty: BackupDuty, signal: AbortSignal): Promise<number> {
    const schedule = this.#schedule;
    const nowMs = this.options.clock.wallMs();
    if (schedule.surveyDueMs <= nowMs) {
      await this.#backups.run(() => this.#survey(signal));
      return 0;
    }
    const isCompared = await this.#backups
      .run(() => this.#compare(duty, signal))
      .then(
        () => true,
        (error: unknown) => {
          if (!signal.aborted) this.#changes.note('compare', 'debug', `the journal waits: ${explain(error)}`);
          return false;
        },
      );
    const lineage = isCompared ? this.#provenLineage(duty) : duty.lineage;
    const isNewKey = schedule.newestKeyId !== writingKeyId(this.options.store);
    const backupDueMs = schedule.backupDueMs(lineage, isNewKey || this.#journal.current?.wantsBackup);
    const authDueMs = backupDueMs <= nowMs ? Infinity : await this.#authDueMs(duty, nowMs);
    if (authDueMs <= nowMs)
      this.options.log.info("etcd's users, roles or auth switch are not in a backup yet");
    if (Math.min(backupDueMs, authDueMs) <= nowMs) {
      const stored = await this.backUpNow({ kind: 'periodic' }, { signal }).catch(() => undefined);
      if (stored && schedule.pruneDueMs <= nowMs) await this.#prune(signal);
      if (stored) await refreshDescriptionCache(this.options.store, this.options.log, { signal });
      // Even an interval shorter than a backup takes leaves the drill its turn.
      this.#drillIfDue(signal);
      return 0;
    }
    const drillDueMs = this.#drillIfDue(signal);
    const compareDueMs = isCompared ? Infinity : nowMs + COMPARE_AGAIN_MS;
    return Math.min(schedule.surveyDueMs, backupDueMs, authDueMs, drillDueMs, compareDueMs) - nowMs;
  }

  /** Nothing joins a lineage in the store before the data is proven to continue it. If it does not, the leader is told. */
  async #compare(
    { client, lineage, pid, distrust, dbInUseBytes }: BackupDuty,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    if (lineage && distrust && !isDeepStrictEqual(distrust, this.#distrusted)) {
      const marked = await condemnBackupsOf(
        this.options.store,
        { ...distrust, token: lineage.token },
        { signal },
      );
      this.#distrusted = distrust;
      if (marked.length > 0)
        this.#startAfresh(`${listOf(marked)} may hold the wrong data of ${listOf(distrust.members)}`);
    }
    if (!lineage || (sameLineage(this.#compared?.lineage, lineage) && this.#compared?.pid === pid)) return;
    const { store, clock, log } = this.options;
    const reason = await forkOf(client, { store, lineage, dbInUseBytes, clock, signal });
    if (reason) log.warn(`epoch ${lineage.epoch} ends here, because ${reason}`);
    this.#compared = { lineage, pid, continues: !reason };
    this.#schedule.compared(reason ? { epoch: lineage.epoch, reason } : undefined);
    this.#checkDuty();
    this.listener.onChange();
  }

  #provenLineage({ lineage, pid }: BackupDuty): Lineage | undefined {
    const last = this.#compared;
    return last?.continues && last.pid === pid && sameLineage(last.lineage, lineage) ? lineage : undefined;
  }

  /** When to back up for the sake of etcd's auth, or else when to look at it again. */
  async #authDueMs({ readAuth }: BackupDuty, nowMs: number): Promise<number> {
    if (!readAuth) return Infinity;
    const auth = await readAuth().catch((error: unknown) => {
      if (this.#duty())
        this.#changes.note('auth', 'warn', `a change of etcd's auth would go unseen: ${explain(error)}`);
      return undefined;
    });
    if (auth) this.#changes.clear('auth');
    return auth && this.#schedule.claimAuthBackup(auth) ? nowMs : nowMs + AUTH_LOOK_MS;
  }

  /** Returns when to ask again. */
  #drillIfDue(signal: AbortSignal): number {
    const dueMs = this.#scheduledDrill ? Infinity : this.#schedule.drillDueMs();
    if (dueMs > this.options.clock.wallMs()) return dueMs;
    this.#scheduledDrill = this.drillNow(undefined, { signal })
      .catch(() => {})
      .finally(() => (this.#scheduledDrill = undefined));
    return Infinity;
  }

  async #survey(signal: AbortSignal): Promise<void> {
    try {
      const survey = await surveyBackups(this.options.store, { signal });
      if (signal.aborted) return;
      this.#schedule.surveyed(survey);
      this.#changes.clear('survey');
      this.listener.onChange();
    } catch (error) {
      if (signal.aborted) return;
      this.#schedule.surveyFailed();
      this.#changes.note('survey', 'warn', `the backups could not be listed: ${explain(error)}`);
    }
  }

  async #prune(signal: AbortSignal): Promise<void> {
    const { store, retention: policy, clock, log } = this.options;
    const pinned = async (): Promise<string[]> => {
      const bases = (await this.#journal.current?.pins(signal)) ?? [];
      const duty = this.#checkDuty();
      signal.throwIfAborted();
      return [...bases, ...this.#inUse(duty)];
    };
    const { removed, errors, locked } = await pruneBackups({
      store,
      policy,
      pinned,
      nowMs: clock.wallMs(),
      signal,
    }).catch((error: unknown): PruneResult => ({ removed: [], swept: 0, errors: [explain(error)] }));
    if (removed.length > 0) log.info(describeRemoval(removed, policy));
    if (signal.aborted) return;
    if (errors[0])
      this.#changes.note('prune', 'warn', `pruning met ${errors.length} errors, first ${errors[0]}`);
    else this.#changes.clear('prune', 'pruning works again');
    this.#schedule.pruned(errors, locked);
    this.listener.onChange();
  }

  #inUse(duty: BackupDuty | undefined): string[] {
    return [duty?.pinned ?? [], this.#drilling ?? [], ...this.#pins].flat();
  }

  #checkDuty(): BackupDuty | undefined {
    const duty = this.#duty();
    if (!duty) this.#compared = undefined;
    this.#journal.follow(duty && this.#provenLineage(duty));
    if (Boolean(duty) === Boolean(this.#tenure)) return duty;
    this.#tenure?.abort();
    this.#tenure = duty && new AbortController();
    if (duty) this.#schedule.start();
    this.#mirror?.follow(this.#tenure?.signal);
    this.#changed();
    return duty;
  }

  #changed(): void {
    this.#wakeup.wake();
    this.listener.onChange();
  }
}
