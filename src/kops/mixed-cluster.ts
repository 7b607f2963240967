import path from 'node:path';
import { runningIn } from '../cluster/operations/table.js';
import type { Handover, Outside, OutsideLeadership } from '../cluster/outside.js';
import { listOf } from '../cluster/phrases.js';
import { isMajority } from '../cluster/quorum.js';
import { voterNames } from '../cluster/record.js';
import type { Proposal } from '../cluster/verdict.js';
import type { Greeting } from '../generated/kops/peers.js';
import type { Layout } from '../member/layout.js';
import type { Member } from '../member/member.js';
import { explain, ManagerError, refused } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import { ChangeLog } from '../runtime/log.js';
import { Wakeup } from '../runtime/wakeup.js';
import { KopsLeader, type KopsLeaderOptions } from './kops-leader.js';
import { KnownDaemons } from './known-daemons.js';
import { DataOrders, type DataOrdersOptions } from './data-orders.js';
import { KopsMember } from './kops-member.js';
import { wasLeftByGo } from './footprint.js';
import { explainHold } from './hold.js';
import { HEALTHY_FOR_MS, Pinger } from './pinger.js';
import { StoreGuard } from './store-guard.js';

export interface MixedClusterOptions
  extends
    Omit<KopsLeaderOptions, 'pinger' | 'ownInfo' | 'local'>,
    Pick<DataOrdersOptions, 'binaries' | 'tuning' | 'client' | 'readAuth'> {
  archive: DataOrdersOptions['store'];
  layout: Layout;
  /** Undefined until the cloud has listed the members' volumes, where no tag names them. */
  expectedNames: () => string[] | undefined;
  member: () => Member;
  /** The hold has begun or ended, or names another leader or backup daemon. */
  onChange: () => void;
}

const CYCLE_MS = 5000;
/** With no Go daemon about, nothing here runs until one is met. */
const DORMANT_MS = 24 * 3_600_000;

/** Decides whether kOps' rule of leadership is in force, and plays this daemon's part while it is. */
export class MixedCluster implements Outside {
  readonly known: KnownDaemons;
  readonly pinger: Pinger;
  readonly kopsMember: KopsMember;
  readonly #guard: StoreGuard;
  readonly #leader: KopsLeader;
  readonly #wakeup: Wakeup;
  readonly #changes: ChangeLog;
  readonly #startedMs: number;
  #lastSeen = '';
  #isTakingOver = false;

  constructor(private readonly options: MixedClusterOptions) {
    const { clusterName, link, layout, member, store, backupIntervalMs, clock, random, log } = options;
    const { binaries, tuning, client, readAuth } = options;
    const known = new KnownDaemons({
      ownName: link.self.name,
      file: path.join(layout.ownDir, 'kops.json'),
      clock,
    });
    const pinger = new Pinger({
      link,
      clock,
      known,
      greeting: () => this.#greeting(),
      onContact: () => this.#review(),
    });
    this.known = known;
    this.pinger = pinger;
    this.#guard = new StoreGuard({
      store,
      clock,
      log,
      stake: () => this.#stake(),
      staleBeforeMs: () => Math.max(known.lastSwapMs(), member().record?.handoverMs ?? 0),
    });
    this.kopsMember = new KopsMember({
      clusterName,
      link,
      member,
      clock,
      log,
      pinger,
      guard: this.#guard,
      data: new DataOrders({
        store: options.archive,
        binaries,
        tuning,
        client,
        readAuth,
        member,
        log,
        workDir: layout.workDir,
      }),
      requireEtcd: (version) => binaries.find(version),
      requireHold: () => {
        if (!this.hold())
          throw new ManagerError('unavailable', 'this daemon follows its own election for now');
      },
    });
    this.#leader = new KopsLeader({
      clusterName,
      link,
      store,
      backupIntervalMs,
      clock,
      random,
      log,
      pinger,
      ownInfo: () => this.kopsMember.info(),
      local: () => ({ probe: member().lastProbe, client: client() }),
    });
    this.#wakeup = new Wakeup(clock);
    this.#changes = new ChangeLog(log, clock);
    this.#startedMs = clock.monotonicMs();
  }

  /** Call it once the volume has been read, and before etcd is started. */
  async open(): Promise<void> {
    const { layout, log } = this.options;
    const { membership, record } = this.options.member();
    const isKnown = await this.known.load().then(
      () => true,
      (error: unknown) => void log.warn(explain(error)),
    );
    if (isKnown && !(membership && (await wasLeftByGo(layout, membership, record)))) return;
    this.known.takeOver(membership?.nodes.map(({ name }) => name) ?? []);
    this.#isTakingOver = true;
    this.#suspectExpected();
    await this.#save();
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#wakeup.wake());
    while (!signal.aborted) {
      if (this.#mayRunGo().length > 0) await this.#cycle();
      await this.#wakeup.wait(this.#mayRunGo().length > 0 ? CYCLE_MS : DORMANT_MS);
    }
  }

  /** Undefined while our own election is in force. */
  hold(): OutsideLeadership | undefined {
    if (this.#mayRunGo().length === 0 || this.#isFinishing()) return undefined;
    const { objection, queued } = this.#guard;
    const leader = this.pinger.healthy()[0] ?? '';
    return {
      leader,
      backupDaemon: this.pinger.servingOurs()[0] ?? '',
      ...explainHold({
        leader,
        go: this.known.named('go'),
        unseen: this.known.named('unseen'),
        answering: this.pinger.answering(),
        queuedBackups: queued.map(({ backup }) => backup),
        objection,
      }),
    };
  }

  handover(): Handover | undefined {
    const atMs = this.known.handoverMs();
    return atMs > 1 ? { atMs, gone: this.known.named('gone') } : undefined;
  }

  /** On an operator's word. If a host does come back with a Go daemon, the hold begins again. */
  async giveUp({ names, dryRun }: { names: string[]; dryRun: boolean }): Promise<Proposal> {
    await this.pinger.pingAll();
    const awaited = this.#mayRunGo().filter((name) => !this.pinger.answering().includes(name));
    const other = names.find((name) => !awaited.includes(name));
    if (other !== undefined) {
      throw refused(
        `${JSON.stringify(other)} is not a silent host of kOps' etcd-manager`,
        awaited.length > 0 ? `only ${listOf(awaited)} can be given up for now` : this.hold()?.reason,
      );
    }
    if (!dryRun) {
      for (const name of names) this.known.note(name, 'gone');
      await this.known.save();
      this.#review();
      await this.pinger.pingAll();
    }
    return {
      summary: `stop waiting for kOps' etcd-manager on ${listOf(names)}`,
      steps: ["follow this daemon's own election once no other Go daemon is left"],
      warnings: [`destroy ${listOf(names)}: a Go daemon that is only cut off may still act on the store`],
    };
  }

  /** A Go daemon's volume lists only the members of the day that it joined. Any that came later may run Go too. */
  #suspectExpected(): void {
    const names = this.#isTakingOver ? this.options.expectedNames() : undefined;
    if (!names) return;
    this.#isTakingOver = false;
    this.known.expect(names);
    this.#wakeup.wake();
  }

  #mayRunGo(): string[] {
    this.#suspectExpected();
    return this.known.named('go', 'unseen');
  }

  /** Past its point of no return an operation only goes forward, for as long as our daemons can elect. */
  #isFinishing(): boolean {
    const { record } = this.options.member();
    const running = runningIn({ record, daemons: [] }).find(({ state }) => state.exclusive);
    if (!record || !running || running.cancellable) return false;
    const voters = voterNames(record);
    const isCurrent = running.state.startedMs > this.known.handoverMs();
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
    await this.pinger.pingAll();
    this.#forgetStrangers();
    if (this.hold()) {
      await this.#guard.check();
      const isStandIn = this.#guard.objection !== undefined && this.hold()?.backupDaemon === name;
      if (this.hold()?.leader === name) await this.#leader.lead();
      else if (isStandIn) await this.#leader.spreadAddresses();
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
      if (members.some((listed) => listed.name === name) || this.pinger.healthy().includes(name)) continue;
      if (hasListened || this.known.kindOf(name) === 'unseen') this.known.note(name, 'gone');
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
    const unlisted = (record ? voterNames(record) : []).filter((name) => !this.known.kindOf(name));
    return {
      serving: lastProbe.serving && this.#stake() === 'open-member',
      census: [...this.known.entries(), ...unlisted.map((name) => ({ name, kind: 'ours', sinceMs: 1 }))],
    };
  }

  #review(): void {
    const { link, member, onChange } = this.options;
    if (this.known.named('go').length > 0 && !member().record) this.known.arrive();
    const hold = this.hold();
    const seen = toJson([this.known.entries(), hold?.leader, hold?.backupDaemon, hold?.reason]);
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
    return this.known.save().catch((error: unknown) => {
      this.#changes.note('save', 'warn', `which hosts run Go daemons was not saved: ${explain(error)}`);
    });
  }
}
