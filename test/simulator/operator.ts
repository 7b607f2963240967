import { backupKey } from '../../src/backup/names.js';
import { proposeAbort, proposeCutover, proposeImport } from '../../src/cluster/import/request.js';
import { isGivenUp, isPastReturn, type Import } from '../../src/cluster/import/state.js';
import type { Observation } from '../../src/cluster/observation.js';
import type { ClusterRecord } from '../../src/cluster/record.js';
import { proposeRecover, proposeRestore } from '../../src/cluster/restore/request.js';
import { proposeUpgrade } from '../../src/cluster/rolling/upgrade-request.js';
import { minorOf, type ClusterSpec } from '../../src/cluster/spec.js';
import { proposeFinish } from '../../src/cluster/upkeep/certificate-requests.js';
import type { Proposal } from '../../src/cluster/verdict.js';
import { explain } from '../../src/runtime/errors.js';
import { queueRestore } from '../../src/store/commands.js';
import { SPEC_KEY, writeSpec } from '../../src/store/control-files.js';
import { isQuorumLost } from './checks/convergence.js';
import type { Host } from './host.js';
import { START_OF_TIME_MS } from './seams/life.js';
import type { World } from './world.js';

/** How long they watch a cluster that waits for them, before they do as its status says. */
const PATIENCE_MS = 4000;

/** The person at the terminal. */
export class Operator {
  actedMs = 0;
  healedMs = 0;
  /** The host that they are logged in to, where that matters. */
  seat: Host | undefined;
  /** How many times they have asked for a restore or a recovery. */
  timesGoneBack = 0;
  hasGivenUp = false;
  #written: ClusterSpec;
  #triedInVain = false;

  constructor(private readonly world: World) {}

  /** As the store or the last leader had it. */
  get record(): ClusterRecord | undefined {
    return this.world.leadership.stored ?? this.world.lastPass?.cluster.record;
  }

  get spec(): ClusterSpec {
    return this.record?.spec ?? this.#written;
  }

  /** The names of those in the store, oldest first. */
  get backups(): string[] {
    const { backups, bucket } = this.world;
    return [...backups.keys()].filter((name) => bucket.objects.has(backupKey(name, 'meta')));
  }

  /** Writes the spec into the store, as kOps does. */
  configure(change: Partial<ClusterSpec>): void {
    this.#written = { ...this.spec, ...change };
    this.#note(`the spec is ${JSON.stringify(this.#written)}`);
    void writeSpec(this.world.bucket, this.#written);
  }

  /** Puts a request to any daemon, which passes it on as the front desk does. It may be refused, or get no answer. */
  ask(decide: (cluster: Observation) => Proposal, { withoutLeader = false } = {}): void {
    const { world } = this;
    const asked = (this.seat ?? world.chance.pick(world.hosts.filter(({ daemon }) => daemon?.answers)))
      ?.daemon;
    const leader = asked?.node.election.leader()?.name;
    const daemon = leader ? world.hosts.find(({ name }) => name === leader).daemon : asked;
    this.actedMs = world.scheduler.nowMs;
    if (!daemon?.answers || !(leader || withoutLeader)) return world.trace('OPERATOR', 'finds no leader');
    const { node, life } = daemon;
    const request = { dryRun: false };
    life
      .later(1, () =>
        leader ? node.leader.propose(decide, request) : node.proposeWithoutLeader(decide, request),
      )
      .then((proposal) => proposal && !leader && world.seen.add('request without a leader'))
      .catch((error) => world.trace('OPERATOR', `is told: ${explain(world.expected(error))}`))
      .finally(() => (this.actedMs = world.scheduler.nowMs));
  }

  /** They declare lost only the hosts that really are. */
  goBack(decide: (cluster: Observation, lost: string[]) => Proposal): void {
    const { hosts, setting } = this.world;
    this.timesGoneBack += 1;
    const lostOf = ({ record }: Observation) => {
      const old = record?.operation?.kind === 'restore' ? record.operation.oldVoters : [];
      const voters = record ? [...record.voters, ...old].map(({ name }) => name) : setting.expectedNames;
      return hosts
        .filter(({ name, destroyed }) => destroyed && voters.includes(name))
        .map(({ name }) => name);
    };
    this.ask((cluster) => decide(cluster, lostOf(cluster)), { withoutLeader: true });
  }

  restore(base: string | undefined): void {
    if (!base) return;
    const plan = { base, fallbacks: [], revision: 0n, timeMs: START_OF_TIME_MS, exact: false, notes: [] };
    this.goBack((cluster, lost) =>
      proposeRestore(cluster, { source: { plan, label: `backup ${base}` }, lost }),
    );
  }

  queueRestore(backup: string | undefined): void {
    if (!backup) return;
    const { bucket, scheduler } = this.world;
    this.timesGoneBack += 1;
    this.#note(`${backup} is queued`);
    void queueRestore(bucket, { backup, spec: this.spec, wallMs: START_OF_TIME_MS + scheduler.nowMs });
  }

  recover(): void {
    this.goBack((cluster, lost) => proposeRecover(cluster, { lost }));
  }

  finishRotation(): void {
    this.ask((cluster) => proposeFinish(cluster, { force: false }));
  }

  startImport(): void {
    const { legacy, chance } = this.world;
    const request = {
      description: '',
      warnings: [],
      prefix: chance.pick(['', '', '/registry']),
      replace: true,
    };
    this.ask((cluster) => proposeImport(cluster, { ...request, legacy: legacy.address, keyCount: 1 }));
  }

  /** Once the faults are over: does what only an operator can. */
  attend(): void {
    const { world } = this;
    const { bucket, scheduler, leadership } = world;
    if (!bucket.objects.has(SPEC_KEY)) this.configure({});
    if (scheduler.nowMs - this.actedMs < PATIENCE_MS) return;
    const { operation, failedUpgrade, rotation } = this.record ?? {};
    const isRestoring = operation?.kind === 'restore' && (operation.phase !== 'opening' || this.#isOpening());
    const isLost = leadership.hasStored && !isRestoring && isQuorumLost(world);
    if (this.record?.import && this.#seeToImport(this.record.import, isLost)) return;
    if (isLost && !this.#triedInVain) return this.#rescue();
    this.#triedInVain = false;
    if (this.#replaceDestroyedHosts() || this.#copyAuthority() || this.#deleteDivergedData()) return;
    if (isLost) this.#rescue();
    else if (rotation?.stage === 'hold') this.finishRotation();
    else if (failedUpgrade) this.ask((cluster) => proposeUpgrade(cluster, this.spec.etcdVersion));
  }

  #seeToImport(state: Import, isLost: boolean): boolean {
    if (isLost && (isGivenUp(state) || isPastReturn(state, this.record.token))) return false;
    if (this.#replaceDestroyedHosts()) return true;
    const cutover = { freeze: true, quietMs: 0, limitMs: this.world.chance.pick([1500, 120_000]) };
    if (state.phase === 'abandoned') this.startImport();
    else if (state.phase !== 'following' && !isLost) return false;
    else if (isLost || this.world.chance.odds(0.15)) this.ask(proposeAbort);
    else this.ask((cluster) => proposeCutover(cluster, cutover));
    return true;
  }

  #isOpening(): boolean {
    return !this.world.lastPass?.verdict['advice']?.some((line) => /recover|restore/.test(line));
  }

  #rescue(): void {
    const { hosts, backups, ledger } = this.world;
    const token = this.record?.token ?? ledger.token;
    const fits = (minor: number) => minor <= Math.max(5, minorOf(this.spec.etcdVersion));
    const survivors = hosts.flatMap(({ disk: { data } }) => (data && data.token === token ? data : []));
    const backup = this.backups.findLast((name) => fits(backups.get(name).entry.minor));
    this.#triedInVain = true;
    this.world.trace('OPERATOR', 'sees that quorum is lost');
    if (survivors.length > 0 && survivors.every(({ head }) => fits(head.minor))) this.recover();
    else if (backup) this.restore(backup);
    else this.hasGivenUp = true;
  }

  #replaceDestroyedHosts(): boolean {
    const destroyed = this.world.hosts.filter((host) => host.destroyed);
    for (const host of destroyed) {
      this.#note(`a blank host takes the name ${host.name}`);
      host.destroyed = false;
      host.start();
    }
    return destroyed.length > 0;
  }

  /** A host that was away for a rotation needs the new CA's files. */
  #copyAuthority(): boolean {
    const { hosts, lastPass } = this.world;
    const authority = lastPass?.cluster.daemons.flatMap(({ name, report }) =>
      report?.disk.holds === 'member' ? hosts.find((host) => host.name === name).authority : [],
    )[0];
    if (!authority || this.record?.rotation) return false;
    const behind = hosts.filter((host) => host.authority.trusted.join() !== authority.trusted.join());
    for (const host of behind) {
      this.#note(`copies the CA's files to ${host.name}`);
      host.authority = authority;
      host.powerOff();
      host.start();
      this.world.upset();
    }
    return behind.length > 0;
  }

  /** Where no majority shows who is right, the manager leaves the choice to them. */
  #deleteDivergedData(): boolean {
    const { hosts, scheduler, seen } = this.world;
    const host = hosts.find(({ disk }) => disk.data?.damage);
    if (!host || scheduler.nowMs - this.healedMs < 6 * PATIENCE_MS) return false;
    this.#note(`deletes the diverged data of ${host.name}`);
    seen.add('diverged data deleted by hand');
    host.killEtcd('its files are gone');
    host.disk.data = undefined;
    this.world.upset();
    return true;
  }

  #note(text: string): void {
    this.actedMs = this.world.scheduler.nowMs;
    this.world.trace('OPERATOR', text);
    this.world.leaderOrAny().daemon?.node.nudgeLeader();
  }
}
