import { reportsOf, type Observation } from '../cluster/observation.js';
import type { Fence } from '../cluster/order.js';
import { namesOf } from '../cluster/phrases.js';
import { plan, weigh, type Asking } from '../cluster/planner.js';
import { rosterOf } from '../cluster/roster.js';
import { wrongMembers } from '../cluster/repair/finding.js';
import { type Proposal, type Verdict } from '../cluster/verdict.js';
import type { Election } from '../election/election.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { explain, ManagerError } from '../runtime/errors.js';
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

/** The cause of a refusal that came before the request was weighed, so that it is safe to repeat. */
export const UNTRIED = Symbol('untried');

/** While this daemon holds the lease: observe, plan, do one step, and observe again. */
export class Leader {
  readonly #turns = new Serial();
  readonly #wakeup: Wakeup;
  readonly #changes: ChangeLog;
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
  propose(decide: (cluster: Observation) => Proposal, asking: Asking): Promise<Proposal> {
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
    const { actor, onPass } = this.options;
    const seen = await this.#observe();
    if (!seen) return IDLE_MS;
    const { cluster, fence } = seen;
    const verdict = plan(cluster);
    this.#appointBackupDaemon(cluster);
    onPass(cluster, verdict);
    const lastedMs = this.#lastedMs(verdict);
    const againMs = Math.min(
      cluster.record?.operation ? LONGEST_IN_OPERATION_MS : IDLE_MS,
      SOONEST_MS + lastedMs * PATIENCE,
    );
    if (verdict.kind === 'act')
      return (await this.#act(cluster, fence, verdict)) && lastedMs === 0 ? 0 : againMs;
    // A wait that comes with advice may never end without an operator.
    if (verdict.kind === 'wait')
      this.#changes.note('wait', verdict.advice.length > 0 ? 'warn' : 'info', `waiting: ${verdict.reason}`);
    else this.#changes.clear('wait', 'nothing is left to wait for');
    if (await actor.spread(cluster)) return SOONEST_MS;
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

  /** The duty stays where it is for as long as that member is healthy, and its data is not known to be wrong. */
  #appointBackupDaemon(cluster: Observation): void {
    const { election, name } = this.options;
    const roster = cluster.record && rosterOf(cluster, cluster.record.token);
    const wrong = wrongMembers(cluster.record);
    const able = namesOf(roster?.voters.filter(({ report }) => report?.probe.serving) ?? []).filter(
      (voter) => !wrong.includes(voter),
    );
    const chosen = [election.leader()?.backupDaemon, name, ...able].find(
      (candidate) => candidate && able.includes(candidate),
    );
    if (chosen) election.appoint(chosen);
  }
}

function movesData(cluster: Observation): boolean {
  const jobs = cluster.record?.operation ? reportsOf(cluster).flatMap((report) => report.jobs) : [];
  return jobs.some(({ state, totalBytes }) => state === 'running' && totalBytes > 0);
}
