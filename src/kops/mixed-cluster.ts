import path from 'node:path';
import { summarise } from '../cluster/operation.js';
import type { Handover, Outside, OutsideLeadership } from '../cluster/outside.js';
import { listOf } from '../cluster/phrases.js';
import { isMajority } from '../cluster/quorum.js';
import { voterNames } from '../cluster/record.js';
import type { Proposal } from '../cluster/verdict.js';
import type { Greeting } from '../generated/kops/peers.js';
import type { Layout } from '../member/layout.js';
import type { Member } from '../member/member.js';
import { explain, ManagerError } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import { ChangeLog } from '../runtime/log.js';
import { Wakeup } from '../runtime/wakeup.js';
import { Caretaker, type CaretakerOptions } from './caretaker.js';
import { Census } from './census.js';
import { DataOrders, type DataOrdersOptions } from './data-orders.js';
import { Follower } from './follower.js';
import { wasLeftByGo } from './footprint.js';
import { explainHold } from './hold.js';
import { HEALTHY_FOR_MS, RollCall } from './roll-call.js';
import { StoreGuard } from './store-guard.js';

export interface MixedClusterOptions
  extends
    Omit<CaretakerOptions, 'rollCall' | 'ownInfo' | 'local'>,
    Pick<DataOrdersOptions, 'binaries' | 'tuning' | 'client' | 'readAuth'> {
  layout: Layout;
  expectedNames: string[];
  member: () => Member;
  /** The hold has begun or ended, or names another leader or archivist. */
  onChange: () => void;
}

const CYCLE_MS = 5000;
/** With no Go daemon about, nothing here runs until one is met. */
const DORMANT_MS = 24 * 3_600_000;

/** Decides whether kOps' rule of leadership is in force, and plays this daemon's part while it is. */
export class MixedCluster implements Outside {
  readonly census: Census;
  readonly rollCall: RollCall;
  readonly follower: Follower;
  readonly #guard: StoreGuard;
  readonly #caretaker: Caretaker;
  readonly #wakeup: Wakeup;
  readonly #changes: ChangeLog;
  readonly #startedMs: number;
  #lastSeen = '';

  constructor(private readonly options: MixedClusterOptions) {
    const { link, layout, member, binaries, client, clock, log } = options;
    const census = new Census({
      ownName: link.self.name,
      file: path.join(layout.ownDir, 'kops.json'),
      clock,
    });
    const rollCall = new RollCall({
      ...options,
      census,
      greeting: () => this.#greeting(),
      onContact: () => this.#review(),
    });
    this.census = census;
    this.rollCall = rollCall;
    this.#guard = new StoreGuard({
      ...options,
      stake: () => this.#stake(),
      staleBeforeMs: () => Math.max(census.lastSwapMs(), member().record?.handoverMs ?? 0),
    });
    this.follower = new Follower({
      ...options,
      rollCall,
      guard: this.#guard,
      data: new DataOrders({ ...options, workDir: layout.workDir }),
      requireEtcd: (version) => binaries.find(version),
      requireHold: () => {
        if (!this.hold())
          throw new ManagerError('unavailable', 'this daemon follows its own election for now');
      },
    });
    this.#caretaker = new Caretaker({
      ...options,
      rollCall,
      ownInfo: () => this.follower.info(),
      local: () => ({ probe: member().lastProbe, client: client() }),
    });
    this.#wakeup = new Wakeup(clock);
    this.#changes = new ChangeLog(log, clock);
    this.#startedMs = clock.monotonicMs();
  }

  /** Call it once the volume has been read, and before etcd is started. */
  async open(): Promise<void> {
    const { layout, expectedNames, log } = this.options;
    const { membership, record } = this.options.member();
    const isKnown = await this.census.load().then(
      () => true,
      (error: unknown) => void log.warn(explain(error)),
    );
    if (isKnown && !(membership && (await wasLeftByGo(layout, membership, record)))) return;
    this.census.takeOver([...expectedNames, ...(membership?.nodes.map(({ name }) => name) ?? [])]);
    await this.#save();
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#wakeup.wake());
    while (!signal.aborted) {
      if (this.#mayRunGo().length > 0) await this.#cycle();
      await this.#wakeup.wait(this.#mayRunGo().length > 0 ? CYCLE_MS : DORMANT_MS);
    }
  }

  /** Call it when a peer has appeared or moved, or the local etcd has changed. */
  wake(): void {
    this.#wakeup.wake();
  }

  /** Undefined while our own election is in force. */
  hold(): OutsideLeadership | undefined {
    if (this.#mayRunGo().length === 0 || this.#isFinishing()) return undefined;
    const { objection, queued } = this.#guard;
    const leader = this.rollCall.healthy()[0] ?? '';
    return {
      leader,
      archivist: this.rollCall.servingOurs()[0] ?? '',
      ...explainHold({
        leader,
        go: this.census.named('go'),
        unseen: this.census.named('unseen'),
        answering: this.rollCall.answering(),
        queuedBackups: queued.map(({ backup }) => backup),
        objection,
      }),
    };
  }

  handover(): Handover | undefined {
    const atMs = this.census.handoverMs();
    return atMs > 1 ? { atMs, gone: this.census.named('gone') } : undefined;
  }

  /** On an operator's word. If a host does come back with a Go daemon, the hold begins again. */
  async giveUp({ names, dryRun }: { names: string[]; dryRun: boolean }): Promise<Proposal> {
    await this.rollCall.pingAll();
    const awaited = this.#mayRunGo().filter((name) => !this.rollCall.answering().includes(name));
    const other = names.find((name) => !awaited.includes(name));
    if (other !== undefined) {
      throw new ManagerError(
        'refused',
        `${JSON.stringify(other)} is not a silent host of kOps' etcd-manager`,
        {
          hint: awaited.length > 0 ? `only ${listOf(awaited)} can be given up for now` : this.hold()?.reason,
        },
      );
    }
    if (!dryRun) {
      for (const name of names) this.census.note(name, 'gone');
      await this.census.save();
      this.#review();
      await this.rollCall.pingAll();
    }
    return {
      summary: `stop waiting for kOps' etcd-manager on ${listOf(names)}`,
      steps: ["follow this daemon's own election once no other Go daemon is left"],
      warnings: [`destroy ${listOf(names)}: a Go daemon that is only cut off may still act on the store`],
    };
  }

  #mayRunGo(): string[] {
    return this.census.named('go', 'unseen');
  }

  /** Past its point of no return an operation only goes forward, for as long as our daemons can elect. */
  #isFinishing(): boolean {
    const { record } = this.options.member();
    if (!record?.operation || summarise(record.operation).cancellable) return false;
    const voters = voterNames(record);
    const isCurrent = record.operation.startedMs > this.census.handoverMs();
    return (
      isCurrent &&
      isMajority(
        voters,
        voters.filter((name) => !this.#mayRunGo().includes(name)),
      )
    );
  }

  async #cycle(): Promise<void> {
    const { name } = this.options.link.self;
    await this.rollCall.pingAll();
    this.#forgetStrangers();
    if (this.hold()) {
      await this.#guard.check();
      const isStandIn = this.#guard.objection !== undefined && this.hold()?.archivist === name;
      if (this.hold()?.leader === name) await this.#caretaker.lead();
      else if (isStandIn) await this.#caretaker.spreadAddresses();
    }
    this.#review();
  }

  /** A silent host that etcd's quorum does not list has no say, such as one that a Go leader removed. */
  #forgetStrangers(): void {
    const { clock, member } = this.options;
    const { serving, members = [] } = member().lastProbe;
    if (!serving || members.some(({ name }) => name === '')) return;
    const hasListened = clock.monotonicMs() - this.#startedMs > HEALTHY_FOR_MS;
    for (const name of this.#mayRunGo()) {
      if (members.some((listed) => listed.name === name) || this.rollCall.healthy().includes(name)) continue;
      if (hasListened || this.census.kindOf(name) === 'unseen') this.census.note(name, 'gone');
    }
  }

  #stake(): 'open-member' | 'trace' | 'none' {
    const { disk, record } = this.options.member();
    if (disk.holds === 'member' && !disk.quarantined) return 'open-member';
    return disk.holds === 'nothing' && disk.pristine && !record ? 'none' : 'trace';
  }

  /** Voters that were never seen with a Go daemon are vouched for, with a time that any news overrules. */
  #greeting(): Greeting {
    const { record, lastProbe } = this.options.member();
    const unlisted = (record ? voterNames(record) : []).filter((name) => !this.census.kindOf(name));
    return {
      serving: lastProbe.serving && this.#stake() === 'open-member',
      census: [...this.census.entries(), ...unlisted.map((name) => ({ name, kind: 'ours', sinceMs: 1 }))],
    };
  }

  #review(): void {
    const { link, member, onChange } = this.options;
    if (this.census.named('go').length > 0 && !member().record) this.census.arrive();
    const hold = this.hold();
    const seen = toJson([this.census.entries(), hold?.leader, hold?.archivist, hold?.reason]);
    if (seen === this.#lastSeen) return;
    this.#lastSeen = seen;
    if (hold) this.#changes.note('hold', 'info', hold.reason);
    else this.#changes.clear('hold', "no Go daemon is left, so this daemon's own election is in force");
    if (hold?.leader === link.self.name) this.#changes.note('lead', 'info', "leading by kOps' rule");
    else this.#changes.clear('lead');
    void this.#save();
    this.#wakeup.wake();
    onChange();
  }

  #save(): Promise<void> {
    return this.census.save().catch((error: unknown) => {
      this.#changes.note('save', 'warn', `which hosts run Go daemons was not saved: ${explain(error)}`);
    });
  }
}
