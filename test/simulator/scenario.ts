import { setImmediate as nextTurn } from 'node:timers/promises';
import { systemRandom } from '../../src/runtime/random.js';
import { CREATED_MARKER_KEY } from '../../src/store/control-files.js';
import { RECORD_KEY } from '../../src/store/record-object.js';
import { unjournalled, unsettled } from './checks/convergence.js';
import type { Write } from './checks/ledger.js';
import { ARCHIVE_FAULTS, FAULTS, type Strike } from './faults.js';
import type { Host } from './host.js';
import { MISTAKES } from './mistakes.js';
import { chooseOpening, choosePlot, type Plot } from './plot.js';
import { ARCHIVE_REQUESTS, REQUESTS } from './requests.js';
import { World, type Failure } from './world.js';

export interface Outcome {
  failure: Failure | undefined;
  seen: string[];
  simulatedMs: number;
  writes: number;
}

/** Enough for a join to be given up and, after its rest, tried again. */
const CONVERGENCE_LIMIT_MS = 10 * 60_000;
const CLIENT_PACE_MS = 400;
const POLL_MS = 500;

/** One run: start the hosts, strike them with faults and requests, heal everything, and see it converge. */
class Scenario {
  readonly #unmended = new Set<() => void>();
  readonly #faults: string[];
  #opening: string | undefined;

  constructor(
    private readonly world: World,
    { faults, opening }: Plot,
  ) {
    this.#faults = faults;
    this.#opening = opening;
  }

  async play(): Promise<void> {
    const { world } = this;
    const { scheduler, chance, setting } = world;
    world.operator.configure(setting.spec);
    for (const host of world.hosts) scheduler.after(chance.between(0, 300), () => host.start());
    const visit = () => {
      world.ledger.visit();
      scheduler.after(chance.between(1, 2 * CLIENT_PACE_MS), visit);
    };
    visit();
    await scheduler.sleep(chance.odds(0.2) ? chance.between(300, 1200) : chance.between(3000, 7000));
    if (setting.archives) await this.#age();
    else if (chance.odds(0.8)) REQUESTS['takes a backup'](this.#aim(''));
    await this.#act(chance.odds(0.2) ? 2 : 1);
    // What has been restored, rotated or upgraded once must also bear what comes next.
    if (!world.operator.hasGivenUp && chance.odds(world.operator.record?.epoch > 1 ? 0.4 : 0.05))
      await this.#act(1);
    if (!world.operator.hasGivenUp && chance.odds(0.03)) await world.rehearsal.run({ isCalm: true });
    world.seen.add(world.operator.hasGivenUp ? 'end: no data and no backup are left' : 'end: converged');
  }

  /** Fills the store with a past for retention to work on. */
  async #age(): Promise<void> {
    const { chance, scheduler } = this.world;
    for (let times = chance.between(0, 3); times > 0; times -= 1) {
      if (chance.odds(0.3)) this.#request(chance.pick(['takes a backup', 'uploads an old snapshot']));
      await scheduler.sleep(chance.between(1000, 2500));
      this.#strike('hours or days pass');
    }
  }

  async #act(rounds: number): Promise<void> {
    for (let round = 0; round < rounds; round += 1) await this.#round();
    this.#heal();
    await this.#converge();
  }

  /** Gives the manager work to do, and strikes while it is at it. */
  async #round(): Promise<void> {
    const { world } = this;
    const { chance, scheduler } = world;
    const canUndo = world.operator.record?.epoch > 1 && chance.odds(0.4);
    const opening = canUndo
      ? 'restores data that was set aside'
      : (this.#opening ?? chooseOpening(chance, world.setting, this.#faults));
    this.#opening = undefined;
    if (opening in REQUESTS || opening in ARCHIVE_REQUESTS) this.#request(opening);
    else this.#strike(opening);
    for (let faults = chance.between(1, 4); faults > 0; faults -= 1) {
      if (chance.odds(0.5)) this.#setTrap();
      else this.#strike(chance.pick(this.#faults));
      await scheduler.sleep(chance.spread(100, 5000));
      if (chance.odds(0.08)) this.#request('cancels');
    }
  }

  /** It will strike between two effects, mostly on the host that is at work. */
  #setTrap(): void {
    const { world } = this;
    const { chance } = world;
    // A leader that stalls between checking its lease and sending an order is the very case that fences are for.
    const stallsOrder = chance.odds(0.1);
    const spring = (host: Host, what: string) => {
      world.trace(host.name, `is about to be ${what}`);
      if (stallsOrder) this.#strike('the daemon is paused', host);
      else this.#strike(chance.pick(this.#faults), chance.odds(0.7) ? host : undefined);
    };
    const effectsLeft = chance.spread(1, stallsOrder ? 6 : 80) - 1;
    world.traps.push({ effectsLeft, only: stallsOrder ? 'sending' : '', spring });
  }

  #strike(name: string, host?: Host): void {
    const { world } = this;
    const strike = this.#aim(name, host);
    world.trace('FAULT', `${strike.host.name}: ${name} (${strike.forMs} ms)`);
    world.upset();
    (FAULTS[name] ?? ARCHIVE_FAULTS[name] ?? MISTAKES[name])(strike);
    this.#endIfErased();
  }

  #request(name: string): void {
    this.world.trace('OPERATOR', name);
    (REQUESTS[name] ?? ARCHIVE_REQUESTS[name])(this.#aim(name));
  }

  #aim(name: string, target?: Host): Strike {
    const { world } = this;
    const { chance } = world;
    const host = target ?? (chance.odds(0.35) ? world.leaderOrAny() : chance.pick(world.hosts));
    const forMs = chance.spread(200, 9000);
    const mend = (undo: () => void) => {
      const once = () => {
        if (!this.#unmended.delete(once)) return;
        world.trace('MENDED', `${host.name}: ${name}`);
        world.upset();
        undo();
        this.#endIfErased();
      };
      this.#unmended.add(once);
      world.scheduler.after(forMs, once);
    };
    return { world, host, forMs, mend };
  }

  /** With every trace of the cluster gone, forming a new one is right, and there is nothing left to check. */
  #endIfErased(): void {
    const { bucket, hosts, setting, leadership, archive, scheduler, seen } = this.world;
    if (!leadership.hasStored || bucket.objects.has(RECORD_KEY) || bucket.objects.has(CREATED_MARKER_KEY))
      return;
    const expected = hosts.filter(({ name }) => setting.expectedNames.includes(name));
    if (archive.backups.length > 0 || expected.some(({ disk }) => disk.record || disk.data)) return;
    seen.add('end: every trace of the cluster was erased');
    scheduler.halt();
  }

  #heal(): void {
    const { world } = this;
    world.trace('HEALED', 'no more faults');
    world.traps = [];
    world.operator.actedMs = world.operator.healedMs = world.scheduler.nowMs;
    for (const mend of [...this.#unmended]) mend();
  }

  async #converge(): Promise<void> {
    const { world } = this;
    const { scheduler, operator, chance } = world;
    let aftershocks = chance.pick([0, 1, 2]);
    let unstored: Write | undefined;
    for (;;) {
      const { actedMs } = operator;
      operator.attend();
      if (operator.hasGivenUp) return;
      // Otherwise a recovery, which only a healed cluster is seen to need, would never meet a fault.
      if (operator.actedMs !== actedMs) for (; aftershocks > 0; aftershocks -= 1) this.#setTrap();
      await scheduler.sleep(POLL_MS);
      let problem = this.#unmended.size > 0 ? 'a fault lasts' : unsettled(world);
      unstored = problem ? undefined : (unstored ?? world.ledger.writes.at(-1));
      if (!problem && this.#keepsJournal()) problem = unjournalled(world, unstored);
      if (!problem && world.setting.archives) problem = await world.archive.unmended(unstored);
      if (!problem) break;
      if (scheduler.nowMs - operator.healedMs > CONVERGENCE_LIMIT_MS)
        return world.fail('convergence', problem);
    }
    world.traps = [];
    world.ledger.visit();
    // With the record and every disk gone, no daemon knows of the source any more.
    const isGivenUp = !world.epochs.wasRecordLost && !world.legacy.mayStayFrozen;
    if (world.legacy.frozen && !world.legacy.retired && isGivenUp)
      world.fail('convergence', 'the source of an import that was given up stays frozen');
    if (this.#keepsJournal()) await world.archive.audit();
    world.trace('SETTLED', `with all ${world.ledger.writes.length} acknowledged writes accounted for`);
  }

  /** What a fault deletes is noticed only at the next survey, minutes later. */
  #keepsJournal(): boolean {
    return this.world.setting.archives && !this.world.archive.wasTamperedWith;
  }
}

/**
 * The same seed always gives the same run. `print` gets its trace.
 * The seed is skipped unless the first line of that trace holds each text in `only`.
 */
export async function simulate(
  seed: number,
  only: string[],
  print?: (line: string) => void,
): Promise<Outcome | undefined> {
  const world = new World(seed, print);
  const plot = choosePlot(world.chance, world.setting);
  const outline = JSON.stringify({ ...world.setting, ...plot }).replaceAll('"', '');
  if (!only.every((text) => outline.includes(text))) return undefined;
  world.trace('setting', outline);
  systemRandom.fraction = () => world.chance.fraction();
  const crashed = (error: unknown) => world.crashed(error);
  process.on('unhandledRejection', crashed);
  await world.scheduler.run(() => new Scenario(world, plot).play()).catch(crashed);
  // Node reports rejections that nobody handled only between turns of its event loop.
  await nextTurn();
  process.off('unhandledRejection', crashed);
  const { failure, seen, scheduler, ledger } = world;
  return { failure, seen: [...seen], simulatedMs: scheduler.nowMs, writes: ledger.writes.length };
}
