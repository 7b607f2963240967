import { mkdir, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import type { ProcessState } from '../cluster/etcd-facts.js';
import { hasClientHttpUrls } from '../cluster/etcd-versions.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { explain } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import { ChangeLog, type Log } from '../runtime/log.js';
import { Serial } from '../runtime/serial.js';
import type { Binaries } from './binaries.js';
import { lastError, saysRemoved } from './last-error.js';
import type { EtcdLaunch } from './launch.js';
import { LogFile } from './log-file.js';
import { adoptMember, findMembers, spawnMember, type MemberProcess } from './member-process.js';
import { peerPortAnswers } from './peer-port.js';
import { terminate } from './processes.js';
import { prepareRootSocket } from './root-socket.js';
import { etcdSettings, needsRootSocket, settingsHash, type EtcdSettings } from './settings.js';

export interface SupervisorOptions {
  binaries: Binaries;
  /** On the volume, and this member's alone. Holds `etcd.log` and `etcd.pid`. */
  runDir: string;
  clock: Clock;
  log: Log;
  /** Called whenever `state()` has changed. */
  onChange: () => void;
  /** Throws if etcd must not start, which counts as a failed start. It must not wait for the supervisor. */
  beforeStart: () => Promise<void>;
  /** Gets etcd's output in whole lines. */
  forwardLog?: ((chunk: string) => void) | undefined;
}

/** An exit sooner than this after the start counts as a failure. */
const STABLE_AFTER_MS = 10_000;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 10_000;
const STRAY_GRACE_MS = 1000;
const TICK_MS = 1000;
/** A CA file or a binary can change under an unchanged launch. */
const TICKS_PER_STALE_CHECK = 10;
const LISTEN_POLL_MS = 20;
const STOPPED: ProcessState = {
  phase: 'stopped',
  pid: undefined,
  failures: 0,
  lastError: undefined,
  removed: false,
  settingsStale: false,
};

/** Keeps one member's etcd running. */
export class Supervisor {
  readonly #serial = new Serial();
  readonly #output: LogFile;
  readonly #notes: ChangeLog;
  readonly #pidFile: string;
  #state = STOPPED;
  #launch: EtcdLaunch | undefined;
  #process: MemberProcess | undefined;
  #startedMs = 0;
  #released = false;
  /** Cancels the one timer: the next tick while etcd runs, or else the next start. */
  #cancelTimer = (): void => {};

  constructor(private readonly options: SupervisorOptions) {
    this.#output = new LogFile(path.join(options.runDir, 'etcd.log'), options.forwardLog);
    this.#notes = new ChangeLog(options.log, options.clock);
    this.#pidFile = path.join(options.runDir, 'etcd.pid');
  }

  state(): ProcessState {
    return this.#state;
  }

  /** The environment of the etcd that runs. */
  runningEnv(): Record<string, string> | undefined {
    return this.#process?.env;
  }

  /** Adopts or starts etcd; a failure shows in `state()`. A running etcd on the same directory is left as it is. */
  run(launch: EtcdLaunch): Promise<void> {
    this.#released = false;
    return this.#serial.run(async () => {
      const previous = this.#launch;
      this.#launch = launch;
      if (previous?.dataDir !== launch.dataDir) {
        // If it will not die, the start finds it again as a stray and reports that.
        if (this.#process) await terminate(this.#process, STRAY_GRACE_MS, this.options.clock).catch(() => {});
        this.#unwatch();
        this.#state = STOPPED;
        await this.#start(launch);
      } else if (this.#process) {
        this.#update({ settingsStale: await this.#isStale(this.#process) });
      } else if (!this.#state.removed && toJson(previous) !== toJson(launch)) {
        await this.#start(launch);
      }
    });
  }

  /** Brings `settingsStale` up to date at once. */
  checkSettings(): Promise<void> {
    return this.#serial.run(async () => {
      if (this.#process) this.#update({ settingsStale: await this.#isStale(this.#process) });
    });
  }

  /** Resolves once no etcd of this volume is left, including one that an earlier daemon started. */
  stop({ graceMs }: { graceMs: number }): Promise<void> {
    return this.#serial.run(async () => {
      const { runDir, clock, log } = this.options;
      const { serving, strays } = await findMembers(runDir, this.#launch?.dataDir);
      const byPid = new Map([serving, ...strays, this.#process].flatMap((id) => (id ? [[id.pid, id]] : [])));
      this.#launch = undefined;
      await Promise.all([...byPid.values()].map((id) => terminate(id, graceMs, clock)));
      if (byPid.size > 0) log.info('stopped etcd');
      if (this.#process) await this.#tidyAfterExit();
      this.#unwatch();
      this.#notes.clear('failure');
      this.#update(STOPPED);
    });
  }

  /** Stops watching, and leaves etcd running for the next daemon to adopt. */
  release(): void {
    this.#released = true;
    this.#launch = undefined;
    this.#unwatch();
  }

  /** Resolves once etcd answers on its peer port, at the limit, or when it is no longer meant to run. */
  async untilListening(atMostMs: number): Promise<void> {
    const { clock } = this.options;
    const deadlineMs = clock.monotonicMs() + atMostMs;
    for (let leftMs = atMostMs; leftMs > 0; leftMs = deadlineMs - clock.monotonicMs()) {
      if (!this.#launch || this.#state.removed) return;
      if (this.#process && (await peerPortAnswers(this.#launch, leftMs))) return;
      await sleep(clock, LISTEN_POLL_MS);
    }
  }

  async #start(launch: EtcdLaunch): Promise<void> {
    this.#cancelTimer();
    try {
      const process = (await this.#adopt(launch)) ?? (await this.#spawn(launch));
      if (process) await this.#watch(process);
    } catch (error) {
      this.#retry('etcd cannot start', explain(error), this.#state.failures + 1);
    }
  }

  async #adopt({ dataDir }: EtcdLaunch): Promise<MemberProcess | undefined> {
    const { runDir, clock, log } = this.options;
    const { serving, strays } = await findMembers(runDir, dataDir);
    for (const stray of strays) {
      log.warn(`stopping the etcd (pid ${stray.pid}) that was left running on ${stray.dataDir}`);
      await terminate(stray, STRAY_GRACE_MS, clock);
    }
    if (!serving) return undefined;
    // A live etcd is adopted even if its log cannot be opened.
    await this.#output.begin().then(
      (handle) => handle.close(),
      () => {},
    );
    log.info(`adopted the running etcd (pid ${serving.pid})`);
    return adoptMember(serving, clock);
  }

  async #spawn(launch: EtcdLaunch): Promise<MemberProcess | undefined> {
    const { binaries, runDir, beforeStart, log } = this.options;
    await beforeStart();
    const program = await binaries.find(launch.version);
    const { version, settings, hash } = await this.#settingsOf(launch);
    await mkdir(runDir, { recursive: true, mode: 0o700 });
    if (needsRootSocket(launch)) await prepareRootSocket(runDir);
    await using output = await this.#output.begin();
    if (this.#released) return undefined;
    const process = await spawnMember(program, settings, { runDir, logFd: output.fd, settingsHash: hash });
    log[this.#state.failures > 1 ? 'debug' : 'info'](`started etcd ${version} (pid ${process.pid})`);
    if (launch.tuning.variables.ETCD_LISTEN_CLIENT_HTTP_URLS && !hasClientHttpUrls(version))
      this.#notes.note(
        'http',
        'warn',
        `ETCD_LISTEN_CLIENT_HTTP_URLS has no effect: etcd ${version} lacks that setting`,
      );
    return process;
  }

  async #watch(process: MemberProcess): Promise<void> {
    if (this.#released) return process.unwatch();
    this.#process = process;
    this.#startedMs = this.options.clock.monotonicMs();
    void process.exited.then((how) => this.#whileWatching(process, () => this.#exited(how)));
    this.#scheduleTick(process);
    // The file is for people and scripts, so a full disk must not fail the start.
    await writeFile(this.#pidFile, `${process.pid}\n`).catch(() => {});
    this.#update({ phase: 'running', pid: process.pid, settingsStale: await this.#isStale(process) });
  }

  #scheduleTick(process: MemberProcess, count = 1): void {
    const tick = async (): Promise<void> => {
      this.#scheduleTick(process, count + 1);
      await this.#output.follow().catch(() => {});
      if (count % TICKS_PER_STALE_CHECK === 0) this.#update({ settingsStale: await this.#isStale(process) });
      if (this.#state.lastError === undefined || !this.#stayedUp()) return;
      this.#notes.clear('failure', this.#state.failures > 1 ? 'etcd stays up again' : undefined);
      this.#update({ failures: 0, lastError: undefined });
    };
    this.#cancelTimer = this.options.clock.after(TICK_MS, () => this.#whileWatching(process, tick));
  }

  async #exited(how: string): Promise<void> {
    const failures = this.#stayedUp() ? 0 : this.#state.failures + 1;
    this.#unwatch();
    await this.#tidyAfterExit();
    // A stop that gave up waiting has taken effect after all.
    if (!this.#launch) return this.#update(STOPPED);
    const { recent } = this.#output;
    if (!saysRemoved(recent)) return this.#retry('etcd exited', lastError(recent) ?? how, failures);
    this.options.log.warn('etcd exited because the cluster removed this member');
    this.#update({ ...STOPPED, removed: true, lastError: 'the cluster removed this member' });
  }

  #retry(event: string, reason: string, failures: number): void {
    if (this.#released) return;
    this.#notes.note('failure', 'error', `${event}: ${reason}`);
    const pauseMs = failures <= 1 ? 0 : Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** (failures - 2));
    this.#cancelTimer = this.options.clock.after(pauseMs, () => {
      void this.#serial.run(async () => {
        if (this.#launch && this.#state.phase === 'failing')
          await this.#start({ ...this.#launch, inUnison: false });
      });
    });
    this.#update({ phase: 'failing', pid: undefined, failures, lastError: reason, settingsStale: false });
  }

  /** If the settings cannot be worked out, a restart could only fail, so they do not count as stale. */
  async #isStale(process: MemberProcess): Promise<boolean> {
    const wanted = this.#launch && (await this.#settingsOf(this.#launch).catch(() => undefined));
    return wanted !== undefined && wanted.hash !== process.settingsHash;
  }

  async #settingsOf(launch: EtcdLaunch): Promise<{ version: string; settings: EtcdSettings; hash: string }> {
    const version = await this.options.binaries.actualVersion(launch.version);
    const settings = etcdSettings(launch, version);
    const lasting = etcdSettings({ ...launch, inUnison: false }, version);
    return { version, settings, hash: await settingsHash(lasting, version) };
  }

  /** The volume may be gone, and that must not keep the exit from being handled. */
  async #tidyAfterExit(): Promise<void> {
    await Promise.allSettled([this.#output.follow(), rm(this.#pidFile, { force: true })]);
  }

  #stayedUp(): boolean {
    return this.options.clock.monotonicMs() - this.#startedMs >= STABLE_AFTER_MS;
  }

  #whileWatching(process: MemberProcess, task: () => Promise<void>): void {
    void this.#serial.run(async () => {
      if (this.#process === process) await task();
    });
  }

  #unwatch(): void {
    this.#cancelTimer();
    this.#process?.unwatch();
    this.#process = undefined;
  }

  #update(change: Partial<ProcessState>): void {
    const before = toJson(this.#state);
    this.#state = { ...this.#state, ...change };
    if (toJson(this.#state) !== before) this.options.onChange();
  }
}
