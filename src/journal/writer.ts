import prettyBytes from 'pretty-bytes';
import type { Archive } from '../archive/archive.js';
import { writingKeyId } from '../archive/encryption/trust.js';
import type { EtcdStatus } from '../cluster/etcd-facts.js';
import type { JournalFacts } from '../cluster/journal-facts.js';
import type { Lineage } from '../cluster/lineage.js';
import type { EtcdClient } from '../etcd/client.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { explain, hasCode, ManagerError, messageOf, refused } from '../runtime/errors.js';
import { ChangeLog, type Log } from '../runtime/log.js';
import { backoffMs, systemRandom } from '../runtime/random.js';
import { Wakeup } from '../runtime/wakeup.js';
import { Backlog } from './backlog.js';
import { spansOf, type Base } from './coverage.js';
import { furthest, listEntries, type JournalEntry } from './entries.js';
import { Lag, MOST_UNREAD_BYTES, unreadBytes } from './lag.js';
import { LeaseTtls } from './lease-ttls.js';
import { putSealed } from './segment.js';
import { watchChanges } from './watch.js';

export interface WriterOptions {
  store: Archive;
  lineage: Lineage;
  /** Asked anew for each watch. Undefined while there is no member to use. */
  client: () => EtcdClient | undefined;
  /** The lineage's good backups, whose sizes show how much has been written since. Undefined until they were looked for. */
  bases: () => Base[] | undefined;
  intervalMs: number;
  onStored?: (entry: JournalEntry) => void;
  /** Past this the watch is paused and then closed, and etcd's own history is the buffer. */
  backlogLimitBytes?: number;
  mostUnreadBytes?: number;
  clock: Clock;
  log: Log;
}

const BACKLOG_LIMIT_BYTES = 32 * 2 ** 20;
const ROOM_WAIT_MS = 5000;
const RETRY = { firstMs: 100, maxMs: 2000 };
const BUSY_PROBE_MS = 1000;
/** A watch that brings nothing for this long, while the cluster is ahead of it, is opened again. */
const STALL_MS = 30_000;
const LAST_FLUSH_MS = 2000;
/** For a lease that etcd will not answer for. A key that outstays its lease does less harm than one that vanishes early. */
const UNKNOWN_TTL_SECONDS = 3600;

/** Copies one lineage's revisions from a watch to the store. A second writer only adds overlap. */
export class JournalWriter {
  readonly #backlog: Backlog;
  readonly #lag: Lag;
  readonly #toStore: Wakeup;
  readonly #changeLog: ChangeLog;
  readonly #errors = new Map<string, string>();
  readonly #lookUps = new AbortController();
  #received: bigint | undefined;
  /** The furthest entry, and the furthest by the key that writes, as they were found. */
  #ends: { any: JournalEntry | undefined; own: JournalEntry | undefined } | undefined;
  #clusterId: bigint | undefined;
  #watch: AbortController | undefined;
  #currentAtMs = 0;

  constructor(private readonly options: WriterOptions) {
    const fallback = (error: unknown): number => {
      const message = `the journal cannot ask for a lease's TTL, and records ${UNKNOWN_TTL_SECONDS} seconds`;
      this.#changeLog.note('lease', 'warn', `${message}: ${explain(error)}`);
      return UNKNOWN_TTL_SECONDS;
    };
    const { client, clock, lineage } = options;
    this.#backlog = new Backlog(
      lineage,
      new LeaseTtls({ client, fallback, clock, signal: this.#lookUps.signal }),
    );
    this.#lag = new Lag(options.clock.wallMs());
    this.#toStore = new Wakeup(options.clock);
    this.#changeLog = new ChangeLog(options.log, options.clock);
  }

  get facts(): Pick<JournalFacts, 'lagRevisions' | 'behindSinceMs' | 'lastError'> {
    return { ...this.#lag.facts, lastError: [...this.#errors.values()][0] };
  }

  /** Runs until the signal aborts, and then tries briefly to store what it holds. It never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    let cancelTimer = (): void => {};
    signal.addEventListener('abort', () => {
      cancelTimer = this.options.clock.after(LAST_FLUSH_MS, () => this.#lookUps.abort());
      this.#watch?.abort();
      this.#toStore.wake();
    });
    await Promise.all([
      this.#repeat('follow etcd', signal, () => this.#receive(signal)),
      this.#repeat('write to the store', signal, () => this.#storeWhenDue(signal)),
      this.#repeat('measure its lag', signal, () => this.#probe(signal)),
    ]);
    this.#backlog.seal();
    const deadline = AbortSignal.timeout(LAST_FLUSH_MS);
    try {
      while (this.#backlog.oldest) await this.#storeOldest(deadline);
    } catch {
      // The next writer reads the rest from etcd.
    }
    cancelTimer();
    this.#lookUps.abort();
  }

  async #repeat(task: string, signal: AbortSignal, step: () => Promise<void>): Promise<void> {
    for (let failures = 0; !signal.aborted;) {
      try {
        await step();
        failures = 0;
        this.#works(task);
      } catch (error) {
        if (signal.aborted) return;
        failures = this.#errors.has(task) ? failures + 1 : 1;
        this.#errors.set(task, explain(error));
        // An etcd election breaks every watch once, and is no news.
        if (failures > 3) this.#changeLog.note(task, 'warn', `the journal cannot ${task}: ${explain(error)}`);
        await sleep(this.options.clock, backoffMs(failures, RETRY, systemRandom), signal);
      }
    }
  }

  #works(task: string): void {
    if (this.#errors.delete(task)) this.#changeLog.clear(task, `the journal can ${task} again`);
  }

  async #receive(signal: AbortSignal): Promise<void> {
    const {
      clock,
      backlogLimitBytes = BACKLOG_LIMIT_BYTES,
      mostUnreadBytes = MOST_UNREAD_BYTES,
    } = this.options;
    if (this.#backlog.sizeBytes > backlogLimitBytes / 2) return sleep(clock, RETRY.firstMs, signal);
    const after = (this.#received ??= await this.#findStart(signal));
    if (after === undefined) return sleep(clock, Math.min(this.options.intervalMs, BUSY_PROBE_MS), signal);
    const { client, status } = await this.#sameCluster(signal);
    signal.throwIfAborted();
    this.#works('follow etcd');
    const bases = this.options.bases();
    if (!bases && status.dbInUseBytes > mostUnreadBytes) return sleep(clock, RETRY.firstMs, signal);
    const unread = unreadBytes(after, status, bases ?? []);
    if (unread > mostUnreadBytes)
      return this.#skipGap(`reading about ${prettyBytes(unread)} of history would stall etcd`, signal);
    this.#watch = new AbortController();
    this.#currentAtMs = clock.monotonicMs();
    try {
      for await (const changes of watchChanges(client, { after, clock, signal: this.#watch.signal })) {
        const wasIdle = this.#backlog.openSinceMs === undefined;
        this.#currentAtMs = clock.monotonicMs();
        this.#backlog.add(changes, this.#currentAtMs);
        this.#received = changes.at(-1)?.revision;
        if (wasIdle || this.#backlog.oldest) this.#toStore.wake();
        if (!(await this.#hasRoom(backlogLimitBytes, signal))) return;
      }
    } catch (error) {
      if (!hasCode(error, 'conflict')) throw error;
      await this.#skipGap(messageOf(error), signal);
    } finally {
      this.#watch = undefined;
    }
  }

  /** etcd reads all of a backlog again for each new watch, so one is kept open while the store makes room. */
  async #hasRoom(limitBytes: number, signal: AbortSignal): Promise<boolean> {
    const { clock } = this.options;
    const endMs = clock.monotonicMs() + ROOM_WAIT_MS;
    while (this.#backlog.sizeBytes > limitBytes) {
      if (signal.aborted || clock.monotonicMs() > endMs) return false;
      await sleep(clock, RETRY.firstMs, signal);
    }
    return true;
  }

  async #findStart(signal: AbortSignal): Promise<bigint | undefined> {
    const { store, lineage } = this.options;
    if (!this.#ends) {
      const entries = await listEntries(store, lineage, { signal });
      const own = furthest(entries.filter(({ keyId }) => keyId === writingKeyId(store)));
      this.#ends = { any: furthest(entries), own };
    }
    const { any, own } = this.#ends;
    this.#backlog.notBefore(own?.timeMs ?? 0);
    // A new key's segments must follow its first backup unbroken. They begin earlier if the last key's end earlier.
    const base = this.#baseRevision();
    const start = own?.last ?? (base !== undefined && any && any.last < base ? any.last : base);
    if (start !== undefined) this.#lag.stored(start);
    return start;
  }

  /** Of the newest backup by the key that writes. A new journal waits for one and begins there. */
  #baseRevision(): bigint | undefined {
    const { store, bases } = this.options;
    const own = bases()?.filter(({ keyId }) => keyId === writingKeyId(store)) ?? [];
    return spansOf(own, []).at(-1)?.from.revision;
  }

  /** After a restore, the same address serves another history, which must not be written into this one. */
  async #sameCluster(signal: AbortSignal): Promise<{ client: EtcdClient; status: EtcdStatus }> {
    const client = this.#client();
    const status = await client.status({ signal });
    if (status.clusterId !== (this.#clusterId ??= status.clusterId))
      throw refused(`etcd at ${client.url} now belongs to another cluster`);
    return { client, status };
  }

  /** Goes on from a backup if one is later, which closes the gap at once; otherwise from the present. */
  async #skipGap(reason: string, signal: AbortSignal): Promise<void> {
    const { clock, log } = this.options;
    const first = (this.#received ?? 0n) + 1n;
    const base = this.#baseRevision() ?? 0n;
    const last =
      base >= first ? base : await (await this.#sameCluster(signal)).client.linearizableRevision({ signal });
    log.warn(`the journal has a gap from revision ${first} to ${last}: ${reason}`);
    this.#backlog.addGap(first, last, Math.floor(clock.wallMs()), reason);
    this.#received = last;
    this.#toStore.wake();
  }

  /** The interval counts from the oldest unstored change, so an idle journal has no timer and writes nothing. */
  async #storeWhenDue(signal: AbortSignal): Promise<void> {
    const { clock, intervalMs } = this.options;
    if (!this.#backlog.oldest) {
      const waitMs = (this.#backlog.openSinceMs ?? Infinity) + intervalMs - clock.monotonicMs();
      if (waitMs > 0) return this.#toStore.wait(waitMs);
      this.#backlog.seal();
    }
    await this.#storeOldest(signal);
  }

  async #storeOldest(signal: AbortSignal): Promise<void> {
    const object = await this.#backlog.oldest;
    if (!object) return;
    const entry = await putSealed(this.options.store, object, { signal });
    this.#backlog.dropOldest();
    this.#lag.stored(object.last);
    this.options.onStored?.(entry);
  }

  async #probe(signal: AbortSignal): Promise<void> {
    const { clock, intervalMs } = this.options;
    const [atMs, received] = [clock.wallMs(), this.#received ?? 0n];
    try {
      const revision = await this.#client().linearizableRevision({ signal });
      if (revision < received)
        throw new Error(`etcd is at revision ${revision}, behind the journal's ${received}`);
      this.#lag.read(revision, atMs);
      if (revision === received) this.#currentAtMs = clock.monotonicMs();
      else if (clock.monotonicMs() - this.#currentAtMs > STALL_MS + intervalMs) this.#reopenWatch(received);
    } catch (error) {
      this.#lag.readFailed();
      throw error;
    }
    this.#works('measure its lag');
    await sleep(clock, this.facts.behindSinceMs ? Math.min(intervalMs, BUSY_PROBE_MS) : intervalMs, signal);
  }

  #reopenWatch(received: bigint): void {
    if (!this.#watch || this.#watch.signal.aborted) return;
    const message = `etcd's watch has sent the journal nothing after revision ${received}, so it is opened again`;
    this.#changeLog.note('stall', 'warn', message);
    this.#watch.abort();
  }

  #client(): EtcdClient {
    const client = this.options.client();
    if (!client) throw new ManagerError('unavailable', "this host's etcd does not serve");
    return client;
  }
}
