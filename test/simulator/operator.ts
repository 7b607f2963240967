import { IMPORT } from '../../src/cluster/operations/import/kind.js';
import { proposeAbort, proposeCutover } from '../../src/cluster/operations/import/request.js';
import { importIn, isGivenUp, isPastReturn, type Import } from '../../src/cluster/operations/import/state.js';
import type { MomentPlan } from '../../src/cluster/moment-plan.js';
import type { Observation } from '../../src/cluster/observation.js';
import { REPLACE } from '../../src/cluster/operations/replace/steps.js';
import { restoreIn, type RestoreOperation } from '../../src/cluster/operations/restore/state.js';
import { rotationIn } from '../../src/cluster/operations/rotate-ca/state.js';
import { propose } from '../../src/cluster/operations/table.js';
import { STILL_WATCHING } from '../../src/cluster/ownership.js';
import type { ClusterRecord } from '../../src/cluster/record.js';
import { UPGRADE } from '../../src/cluster/operations/upgrade/request.js';
import { type ClusterSpec } from '../../src/cluster/spec.js';
import { proposeReclaim } from '../../src/cluster/store-dispute.js';
import { ROTATE_CA } from '../../src/cluster/operations/rotate-ca/request.js';
import type { Proposal } from '../../src/cluster/verdict.js';
import { explain } from '../../src/runtime/errors.js';
import { queueRestore } from '../../src/store/commands.js';
import { SPEC_KEY, writePause, writeSpec } from '../../src/store/control-files.js';
import { isQuorumLost } from './checks/convergence.js';
import type { Daemon, Host } from './host.js';
import type { Life } from './seams/life.js';
import { prepareCall, type Decide } from './seams/restore-calls.js';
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
  readonly #asked: Life[] = [];
  /** The last outcome that they had seen when they stopped the source's clients. */
  #stoppedAfter: string | undefined;
  #lastOutcome: string | undefined;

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
    return this.world.archive.backups.map(({ name }) => name);
  }

  get isAsking(): boolean {
    return this.#asked.some(({ dead }) => !dead);
  }

  /** Writes the spec into the store, as kOps does. */
  configure(change: Partial<ClusterSpec>): void {
    this.#written = { ...this.spec, ...change };
    this.#note(`the spec is ${JSON.stringify(this.#written)}`);
    void writeSpec(this.world.bucket, this.#written);
  }

  /** Puts a request to any daemon. It may be refused, or get no answer. */
  ask(decide: Decide): void {
    this.#request(async () => decide, { withoutLeader: false });
  }

  /** `check` gets the plan of a restore from the store. */
  restore(
    target: { name: string } | { toRevision: bigint } | { toTime: string },
    check?: (plan: MomentPlan) => void,
    { declaresLost = true } = {},
  ): void {
    this.timesGoneBack += 1;
    const prepare = async (daemon: Daemon): Promise<Decide> => {
      const lost = declaresLost ? this.#lostBy(daemon) : [];
      const decide = await prepareCall(daemon, 'restore', { name: '', ...target, lost });
      return (cluster) => {
        const proposal = decide(cluster);
        const { source } = proposal.action.operations.restore as RestoreOperation;
        if (source.kind === 'stored') check?.(source.plan);
        return proposal;
      };
    };
    this.#request(prepare, { withoutLeader: true });
  }

  restoreLatest(): void {
    this.restore({ name: 'latest' }, this.world.archive.expectLatest());
  }

  declareLost(): void {
    const prepare = (daemon: Daemon) => prepareCall(daemon, 'declareLost', { names: this.#lostBy(daemon) });
    this.#request(prepare, { withoutLeader: true });
  }

  queueRestore(backup: string | undefined, isSigned = this.world.chance.odds(0.7)): void {
    if (!backup) return;
    const { bucket, wallMs, setting } = this.world;
    const { clusterUid = '', epoch = 0 } = this.record ?? {};
    const sign = (text: string) => ({ certificate: '', signature: text });
    const signer = isSigned ? { clusterUid, epoch, sha256: '', sign } : undefined;

    if (signer || setting.trustsStore) this.timesGoneBack += 1;

    this.#note(`${backup} is queued${signer ? '' : ', unsigned'}`);
    void queueRestore(bucket, { backup, spec: this.spec, wallMs, signer });
  }

  recover(from = ''): void {
    this.timesGoneBack += 1;
    const prepare = (daemon: Daemon) => prepareCall(daemon, 'recover', { from, lost: this.#lostBy(daemon) });
    this.#request(prepare, { withoutLeader: true });
  }

  finishRotation(): void {
    this.ask((cluster) => propose(ROTATE_CA, cluster, { force: false }));
  }

  startImport(): void {
    const { legacy, chance } = this.world;
    const request = {
      description: '',
      warnings: [],
      prefix: chance.pick(['', '', '/registry']),
      replace: true,
    };
    this.ask((cluster) => propose(IMPORT, cluster, { ...request, legacy: legacy.address, keyCount: 1 }));
  }

  /** Puts a release on the host, and has its daemon pass etcd on to the new one. */
  async install(host: Host, level: number): Promise<void> {
    this.#note(`installs level ${level} on ${host.name}`);
    host.level = level;
    if (!host.daemon) return;
    await host.stopDaemon('leave-etcd');
    if (host.powered) host.start();
  }

  /** They are told to let the source's clients go on once a cut-over is off. */
  sees({ record }: Observation): void {
    const { legacy, scheduler } = this.world;
    const outcome = record?.outcomes.findLast(({ isStep }) => !isStep);
    this.#lastOutcome = outcome?.id;
    if (legacy.clientsRun || outcome?.kind !== 'import' || outcome.result === 'done') return;
    if (outcome.id === this.#stoppedAfter || importIn(record)?.cutover) return;
    this.world.trace('OPERATOR', "starts the source's clients again");
    legacy.clientsRun = true;
    legacy.write(scheduler.nowMs);
  }

  /** Once the faults are over: does what only an operator can. */
  attend(): void {
    const { world } = this;
    const { bucket, scheduler, leadership } = world;
    if (!bucket.objects.has(SPEC_KEY)) this.configure({});
    if (this.isAsking || scheduler.nowMs - this.actedMs < PATIENCE_MS) return;
    if (this.#finishUpdate() || this.#undoMistake()) return;
    const [operation, rotation, importing] = [
      restoreIn(this.record),
      rotationIn(this.record),
      importIn(this.record),
    ];
    const { failedUpgrade } = this.record ?? {};
    const said = world.lastPass?.verdict['advice']?.join() ?? '';
    const toReplace = /(?:again, |^)run `etcd-manager-ctl member replace (\S+)`/.exec(said)?.[1];
    const isOrphaned = /^quorum is lost|again without a quorum$/.test(
      world.lastPass?.verdict['reason'] ?? '',
    );
    const isRestoring = operation && !isOrphaned && (operation.phase !== 'opening' || this.#isOpening());
    // A member that was down when another moved still calls the old address, whatever the freshest log says.
    const areApart =
      scheduler.nowMs - this.healedMs > 10 * PATIENCE_MS &&
      world.lastPass?.verdict['reason']?.includes('every member has moved');
    const isLost = leadership.hasStored && !isRestoring && (isQuorumLost(world) || areApart);
    if (importing && this.#seeToImport(importing, isLost)) return;
    if (isLost && !this.#triedInVain) return this.#rescue();
    this.#triedInVain = false;
    if (this.#replaceDestroyedHosts() || this.#copyAuthority() || this.#deleteDivergedData()) return;
    if (isLost) this.#rescue();
    else if (toReplace) this.ask((cluster) => propose(REPLACE, cluster, toReplace));
    else if (rotation?.stage === 'hold') this.finishRotation();
    else if (failedUpgrade) this.ask((cluster) => propose(UPGRADE, cluster, this.spec.etcdVersion));
  }

  /** The daemon passes it on as the request router does. */
  #request(
    prepare: (daemon: Daemon) => Promise<Decide>,
    { withoutLeader }: { withoutLeader: boolean },
  ): void {
    const { world } = this;
    const asked = (this.seat ?? world.chance.pick(world.hosts.filter(({ daemon }) => daemon?.answers)))
      ?.daemon;
    const leader = asked?.node.election.leader()?.name;
    const daemon = leader ? world.hosts.find(({ name }) => name === leader).daemon : asked;
    this.actedMs = world.scheduler.nowMs;
    if (!daemon?.answers || !(leader || withoutLeader)) return world.trace('OPERATOR', 'finds no leader');
    const { node, life } = daemon;
    const request = { dryRun: false, askedMs: life.wallMs() };
    const attempt = (): Promise<Proposal | undefined> =>
      life
        .later(1, () => prepare(daemon))
        .then((decide) =>
          leader ? node.leader.propose(decide, request) : node.proposeWithoutLeader(decide, request),
        )
        .catch((error) => {
          if (error.cause !== STILL_WATCHING || (tries += 1) > 25) throw error;
          return life.later(1000, attempt);
        });
    let tries = 0;
    this.#asked.push(life);
    attempt()
      .then((proposal) => proposal && !leader && world.seen.add('request without a leader'))
      .catch((error) => world.trace('OPERATOR', `is told: ${explain(world.expected(error))}`))
      .finally(() => {
        this.#asked.splice(this.#asked.indexOf(life), 1);
        this.actedMs = world.scheduler.nowMs;
      });
  }

  /** They declare lost only the voters that really are. */
  #lostBy({
    node: {
      member: { record },
    },
  }: Daemon): string[] {
    const { hosts, setting } = this.world;
    const old = restoreIn(record)?.oldVoters ?? [];
    const voters = record ? [...record.voters, ...old].map(({ name }) => name) : setting.expectedNames;
    return hosts.filter(({ name, destroyed }) => destroyed && voters.includes(name)).map(({ name }) => name);
  }

  #seeToImport(state: Import, isLost: boolean): boolean {
    if (isLost && (isGivenUp(state) || isPastReturn(state, this.record.token))) return false;
    if (this.#replaceDestroyedHosts()) return true;
    if (state.phase === 'abandoned') this.startImport();
    else if (state.phase !== 'following' && !isLost) return false;
    else if (isLost || this.world.chance.odds(0.15)) this.ask(proposeAbort);
    else this.#cutOver(state);
    return true;
  }

  #cutOver({ unattended }: Import): void {
    const { chance, legacy } = this.world;
    const freeze = chance.odds(unattended ? 0.2 : 0.5) && legacy.clientsRun;
    if (!freeze && legacy.clientsRun && chance.odds(0.8)) {
      legacy.clientsRun = false;
      this.#stoppedAfter = this.#lastOutcome;
      this.world.trace('OPERATOR', "stops the source's clients");
    }
    // With --import-from the daemons cut over by themselves, once the source is quiet.
    if (unattended && !freeze) return this.#note('waits for the cut-over');
    const limitMs = chance.pick([1500, freeze ? 120_000 : 4000]);
    this.ask((cluster) => proposeCutover(cluster, { freeze, quietMs: 1000, limitMs }));
  }

  /** Only after a mistake with the store. Otherwise the members that are behind must learn from the rest. */
  #undoMistake(): boolean {
    const { lastPass, forger, epochs, bucket } = this.world;
    const advice = lastPass?.atMs >= this.actedMs ? String(lastPass.verdict['advice']) : '';
    if (epochs.recordWasDeleted && advice.includes('resume')) void writePause(bucket, false);
    if (!advice.includes('reclaim-store') || !(forger.hasForged || epochs.wasRecordLost)) return false;
    this.world.seen.add('the store is reclaimed');
    for (const { disk } of this.world.hosts) if (disk.data) epochs.reclaimedTokens.add(disk.data.token);
    this.#request(async () => proposeReclaim, { withoutLeader: true });
    return true;
  }

  #finishUpdate(): boolean {
    const { hosts, seen } = this.world;
    const level = Math.max(this.record?.writerLevel ?? 0, ...hosts.map((host) => host.level));
    const older = hosts.filter((host) => host.level < level);
    if (older.length > 0) seen.add('an update is finished late');
    for (const host of older) void this.install(host, level);
    return older.length > 0;
  }

  #isOpening(): boolean {
    return !this.world.lastPass?.verdict['advice']?.some((line) => /recover|restore/.test(line));
  }

  #rescue(): void {
    const { hosts, archive, ledger, chance } = this.world;
    const token = this.record?.token ?? ledger.token;
    const survivors = hosts.flatMap(({ disk: { data } }) =>
      data && data.token === token && !data.broken ? data : [],
    );
    const backup = archive.backups.findLast(({ name }) => !archive.isMarked(name));
    this.#triedInVain = true;
    this.world.trace('OPERATOR', 'sees that quorum is lost');
    // Without a record the store's spec counts, and it may name the target of a downgrade that never ran.
    if (!this.world.leadership.stored) this.configure({});
    if (survivors.length > 0) this.recover(chance.odds(0.15) ? chance.pick(hosts).name : '');
    else if (!backup) this.hasGivenUp = true;
    else if (chance.odds(0.5)) this.restoreLatest();
    else this.restore({ name: backup.name });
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
    if (!authority || rotationIn(this.record)) return false;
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
