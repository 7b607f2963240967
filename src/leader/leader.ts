import { chooseBackupDaemon } from '../cluster/backup-duty.js';
import { valueOf } from '../cluster/known.js';
import { reportsOf, type Observation } from '../cluster/observation.js';
import { exclusiveIn } from '../cluster/operations/entry.js';
import { KINDS, propose } from '../cluster/operations/table.js';
import type { Fence } from '../cluster/order.js';
import type { Ask } from '../cluster/peer.js';
import { plan, weigh, type Asking, type Decide } from '../cluster/planner.js';
import { type Proposal, type Verdict } from '../cluster/verdict.js';
import type { Election } from '../election/election.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { explain, ManagerError } from '../runtime/errors.js';
import { notUnderstood, parseExactly } from '../runtime/json.js';
import { ChangeLog, type Log } from '../runtime/log.js';
import { Serial } from '../runtime/serial.js';
import { Wakeup } from '../runtime/wakeup.js';
import type { Actor } from './actor.js';
import type { Observer } from './observer.js';

export interface LeaderOptions {
  name: string;
  observer: Observer;
  actor: Actor;
  election: Election;
  clock: Clock;
  log: Log;
  /** Gets every observation that this daemon makes as the leader, with what it made of it. */
  onPass: (cluster: Observation, verdict: Verdict) => void;
}

/** The safety net, and how soon a command in the store is noticed. Exits, peers and requests wake the leader at once. */
const IDLE_MS = 8000;
const SOONEST_MS = 50;
/** Looking again takes this share of the time that a wait has lasted, so short waits end promptly and long ones are cheap. */
const PATIENCE = 0.1;
const LONGEST_IN_OPERATION_MS = 1000;
/** A job's end wakes the leader, so until then a look only moves the progress bar, and takes CPU from the job. */
const WHILE_DATA_MOVES_MS = 700;

const MOST_NOTES = 20;

/** The cause of a refusal that came before the request was weighed, so that it is safe to repeat. */
export const UNTRIED = Symbol('untried');

/** While this daemon holds the lease: observe, plan, do one step, and observe again. */
export class Leader {
  readonly #turns = new Serial();
  readonly #wakeup: Wakeup;
  readonly #changes: ChangeLog;
  /** Lines for the history that come from outside the planner, such as a drill's result. */
  readonly #notes: { text: string; by: string | undefined }[] = [];
  #step = 0;
  #streak = { shape: '', sinceMs: 0 };
  #failure: { reason: string; error: string } | undefined;

  constructor(private readonly options: LeaderOptions) {
    this.#wakeup = new Wakeup(options.clock);
    this.#changes = new ChangeLog(options.log, options.clock);
  }

  wake(): void {
    this.#wakeup.wake();
  }

  /** Resolves with the id of the operation that it begins. A note is only queued. */
  async ask(ask: Ask): Promise<string> {
    if ('note' in ask) {
      if (this.#notes.push({ text: ask.note, by: ask.by }) > MOST_NOTES) this.#notes.shift();
      this.wake();
      return '';
    }
    const row = KINDS.find(({ kind }) => kind === ask.kind);
    if (!row?.request) throw notUnderstood(`the request for a ${ask.kind}`);
    const request = parseExactly(row.request, ask.request, `the request for a ${ask.kind}`) as never;
    const asking = { dryRun: false, askedMs: this.options.clock.wallMs(), by: ask.by };
    return (await this.propose((cluster) => propose(row, cluster, request), asking)).operationId ?? '';
  }

  /** Why the step with this reason did not work when it was last tried. */
  failureOf(reason: string): string | undefined {
    return this.#failure?.reason === reason ? this.#failure.error : undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.wake());
    while (!signal.aborted) {
      const delayMs = await this.#turns.run(() => this.#pass());
      if (delayMs === 0) continue;
      // However many wake-ups come, passes do not run back to back.
      await sleep(this.options.clock, SOONEST_MS / 2);
      await this.#wakeup.wait(delayMs);
    }
  }

  /** Weighs an operator's request against a fresh observation and, unless this is a dry run, starts it. */
  propose(decide: Decide, asking: Asking): Promise<Proposal> {
    return this.#turns.run(async () => {
      const { name, actor, log } = this.options;
      const seen = await this.#observe();
      if (!seen)
        throw new ManagerError('unavailable', `${name} does not lead`, { hint: 'try again', cause: UNTRIED });
      const proposal = weigh(seen.cluster, decide, asking);
      if (!proposal.action) return proposal;
      const reason = `an operator asked: ${proposal.summary}`;
      await actor.perform(seen.cluster, seen.fence, proposal.action, reason).finally(() => this.wake());
      log.info(reason);
      return proposal;
    });
  }

  /** Undefined if this daemon does not lead, or has just found that it must not. */
  async #observe(): Promise<{ cluster: Observation; fence: Fence } | undefined> {
    const { name, observer, election } = this.options;
    const term = election.leadingTerm();
    if (term === undefined) return undefined;
    const fence = { term, step: this.#nextStep() };
    const cluster = await observer.observe(fence);
    const { record } = cluster;
    // Daemons that restarted have forgotten their votes, and may have given this term twice.
    const isTaken = record !== undefined && record.term === term && record.leader !== name;
    election.observeTerm(isTaken ? term + 1 : (record?.term ?? 0));
    if (election.leadingTerm() === term) return { cluster, fence };
    election.wake();
    return undefined;
  }

  /** Returns how long to wait for the next pass. */
  async #pass(): Promise<number> {
    const { actor, election, onPass } = this.options;
    const seen = await this.#observe();
    if (!seen) return IDLE_MS;
    const { cluster, fence } = seen;
    const verdict = plan(cluster);
    const backupDaemon = chooseBackupDaemon(cluster, election.leader()?.backupDaemon);
    if (backupDaemon) election.appoint(backupDaemon);
    onPass(cluster, verdict);
    const lastedMs = this.#lastedMs(verdict);
    const againMs = Math.min(
      exclusiveIn(cluster.record) ? LONGEST_IN_OPERATION_MS : IDLE_MS,
      SOONEST_MS + lastedMs * PATIENCE,
    );
    if (verdict.kind === 'act')
      return (await this.#act(cluster, fence, verdict)) && lastedMs === 0 ? 0 : againMs;
    // A wait that comes with advice may never end without an operator.
    if (verdict.kind === 'wait')
      this.#changes.note('wait', verdict.advice.length > 0 ? 'warn' : 'info', `waiting: ${verdict.reason}`);
    else this.#changes.clear('wait', 'nothing is left to wait for');
    if ((await this.#writeNote(cluster, fence)) || (await actor.spread(cluster))) return SOONEST_MS;
    if (verdict.kind !== 'wait') return IDLE_MS;
    return movesData(cluster) ? WHILE_DATA_MOVES_MS : againMs;
  }

  async #act(
    cluster: Observation,
    fence: Fence,
    { action, reason }: Verdict & { kind: 'act' },
  ): Promise<boolean> {
    this.#changes.note('step', action.quiet ? 'debug' : 'info', reason);
    try {
      await this.options.actor.perform(cluster, fence, action, reason);
      this.#failure = undefined;
      this.#changes.clear('failure');
      this.#changes.clear('step');
      return true;
    } catch (error) {
      this.#failure = { reason, error: explain(error) };
      this.#changes.note('failure', 'warn', `${reason}: ${this.#failure.error}; trying again`);
      return false;
    }
  }

  /** Only on top of a version that this leader wrote itself, so that a note never stands in for a decision. */
  async #writeNote(cluster: Observation, fence: Fence): Promise<boolean> {
    const stored = valueOf(cluster.store.record);
    const isOwn =
      cluster.record?.term === fence.term &&
      stored?.record.nonce === cluster.record.nonce &&
      !stored.unsigned;
    const note = isOwn && this.#notes.shift();
    if (!note) return false;
    const { actor, log } = this.options;
    await actor
      .perform(cluster, fence, { by: note.by }, note.text)
      .catch((error: unknown) => log.warn(`the history may lack "${note.text}": ${explain(error)}`));
    return true;
  }

  /** The wall clock keeps the steps of a restarted daemon ahead of those it gave before. */
  #nextStep(): number {
    this.#step = Math.max(this.#step + 1, Math.floor(this.options.clock.wallMs()));
    return this.#step;
  }

  /** How long the planner has been saying this. */
  #lastedMs(verdict: Verdict): number {
    const nowMs = this.options.clock.monotonicMs();
    const shape = verdict.kind === 'pass' ? '' : verdict.reason.replace(/\b\d+/g, '#');
    if (shape === this.#streak.shape) return Math.max(1, nowMs - this.#streak.sinceMs);
    this.#streak = { shape, sinceMs: nowMs };
    return 0;
  }
}

function movesData(cluster: Observation): boolean {
  const jobs = exclusiveIn(cluster.record) ? reportsOf(cluster).flatMap((report) => report.jobs) : [];
  return jobs.some(({ state, totalBytes }) => state === 'running' && totalBytes > 0);
}
