import { compareVersions } from '../../../src/cluster/etcd-versions.js';
import { joinIn } from '../../../src/cluster/operations/join/state.js';
import { replacementIn } from '../../../src/cluster/operations/replace/state.js';
import { resizeIn } from '../../../src/cluster/operations/resize/steps.js';
import type { ClusterRecord } from '../../../src/cluster/record.js';
import { minorOf } from '../../../src/cluster/spec.js';
import { majorityOf, votersOf, type Entry } from '../etcd/data.js';
import type { EtcdProcess } from '../etcd/process.js';
import type { Daemon, Host } from '../host.js';
import { LONG_GRACE_MS } from '../setting.js';
import type { World } from '../world.js';

/** Rule 1's two seconds, on a slow clock, and a moment to read the volume. */
const START_LIMIT_MS = 2400;
const CAUGHT_UP_ENTRIES = 1000;
const DAY_MS = 24 * 3_600_000;

/** Safety rules 1, 2 and 5: what the manager may do to members and their data, judged by what is really so. */
export class Stewardship {
  readonly #removed = new Set<bigint>();
  readonly #versions = new Map<bigint, string>();
  /** By the epoch and the disk: the last member that was replaced unasked for its damaged files, and when. */
  readonly #healed = new Map<string, { memberId: bigint; atMs: number }>();
  #highestMinor = 0;

  constructor(private readonly world: World) {}

  watch(host: Host, daemon: Daemon): void {
    const { world } = this;
    const { disk } = host;
    const { data } = disk;
    const { diskFailures } = host;
    if (!data || disk.cloned || host.diskFails) return;
    const check = () => {
      const isUndisturbed =
        host.diskFailures === diskFailures && daemon.life.pausedUntilMs === 0 && !daemon.stopping;
      if (
        isUndisturbed &&
        !world.forger.hasForged &&
        disk.data === data &&
        !daemon.etcd.wasRun &&
        !world.epochs.mayStop(data.token)
      )
        world.fail('rule 1', `${host.name} has data and has not started etcd`);
    };
    world.scheduler.after(START_LIMIT_MS, check, daemon.life);
  }

  /** etcd takes one minor version at a time, and some steps only from a late enough patch. */
  starting({ name, disk: { data } }: Host, version: string): void {
    const minor = minorOf(version);
    const before = this.#versions.get(data.memberId) ?? version;
    const floor = { 6: '3.5.26', 7: '3.6.11' }[minor];
    this.#versions.set(data.memberId, version);
    if (minor > data.head.minor + 1)
      this.world.fail('upgrade path', `${name} starts ${version} in a cluster of 3.${data.head.minor}`);
    if (minor >= 6 && data.misstored?.length)
      this.world.fail(
        'upgrade path',
        `${name} starts ${version} on a database that lists its members wrongly`,
      );
    if (minor >= 7 && data.head.v2RequestAt > data.head.snapshotAt)
      this.world.fail('upgrade path', `${name} starts ${version} on a log with a v2 request`);
    this.#highestMinor = Math.max(this.#highestMinor, data.head.minor);
    if (minor <= minorOf(before) || !floor || minor <= this.#highestMinor) return;
    this.#highestMinor = minor;
    const old = data.head.members
      .map(({ id }) => this.#versions.get(id))
      .find((each) => each && compareVersions(each, floor) < 0);
    if (old ?? compareVersions(before, floor) < 0)
      this.world.fail('upgrade path', `${name} starts ${version} while a member is on ${old ?? before}`);
  }

  authorityChanged({ name, etcd }: Host): void {
    const { raft } = this.world;
    if (!etcd?.running || !etcd.lists(etcd.data.memberId) || this.#removed.has(etcd.data.memberId)) return;
    const voters = votersOf(etcd.data.head).flatMap(({ id }) =>
      this.#removed.has(id) ? [] : (raft.processOf(id) ?? []),
    );
    const wary = voters.find((voter) => raft.serves(voter) && !voter.trusts(etcd));
    if (wary) this.world.fail('rule 5', `${name} shows a certificate that ${wary.site.name} does not trust`);
  }

  defragmenting({ site, data }: EtcdProcess): void {
    const down = this.#notServing(data.head, data.memberId);
    const { upsetMs } = this.world;
    if (down.length > 0 && upsetMs < this.world.leadership.lastOrderMs.get(site as Host))
      this.world.fail('rule 5', `${site.name} is defragmented while ${down.join(', ')} is down`);
  }

  stoppingEtcd(host: Host): void {
    const { world } = this;
    const { etcd } = host;
    if (host.daemon.stopping) return world.upset();
    if (world.epochs.mayStop(etcd.data.token) || etcd.launch.quarantined) return world.upset();
    if (!world.raft.serves(etcd)) return;
    const [order] = world.leadership.orders.get(host);
    // Under a later epoch, a member that has started or been without a quorum is held stopped.
    if (!order && world.forger.hasForged) return world.upset();
    if (!order) return world.fail('rule 5', `${host.name} stops its serving etcd with no order`);
    // It cannot know that its etcd has begun to serve since it looked.
    if (order.order.kind === 'restart' && order.order.onlyIfDown && !order.foundServing) return world.upset();
    // The receiver of a restart looks at the others again.
    if (world.upsetMs >= (order.order.kind === 'restart' ? order.arrivedMs : order.observedMs)) return;
    const down = this.#notServing(etcd.data.head, etcd.data.memberId);
    if (down.length > 0) world.fail('rule 5', `${host.name} is stopped while ${down.join(', ')} is down`);
  }

  reconfiguring(leader: EtcdProcess, next: Entry, via: EtcdProcess): void {
    const { world } = this;
    const { head } = leader.data;
    for (const id of next.removed) this.#removed.add(id);
    const [order] = world.leadership.orders.get(via.site as Host);
    const isInformed = order !== undefined && world.upsetMs < order.observedMs;
    const [before, after] = [votersOf(head), votersOf(next)];
    const added = after.find(({ id }) => !before.some((voter) => voter.id === id));
    const gone = before.find(({ id }) => !after.some((voter) => voter.id === id));
    // A cluster has learners once none of its members runs 3.3.
    if (added && !leader.lists(added.id) && head.minor > 3)
      return world.fail('rule 5', 'a joiner is added as a voter, not as a learner');
    if (added && leader.lists(added.id)) {
      const learner = world.raft.processOf(added.id);
      if (isInformed && !(head.index - learner?.applied.index <= CAUGHT_UP_ENTRIES))
        world.fail('rule 5', `${added.name} becomes a voter before it has caught up`);
    }
    if (!gone) return;
    const down = this.#notServing(head, gone.id);
    const isAlive = world.raft.serves(world.raft.processOf(gone.id));
    if (isInformed && after.length - down.length < majorityOf(after.length))
      world.fail('rule 5', `removing ${gone.name} leaves no quorum`);
    const host = world.hosts.find(({ disk }) => disk.data?.memberId === gone.id && !disk.cloned);
    const { record } = (via.site as Host).disk;
    const [replacement, resize] = [replacementIn(record), resizeIn(record)];
    // A change that commits late was judged by what stood when it was sent.
    if (!host || !order || joinIn(record) || !gone.name) return;
    if (host.disk.data.broken) {
      // A spare takes the place of any voter that is missed for the grace.
      if (!replacement && !resize && world.setting.graceMs === LONG_GRACE_MS) this.#healing(host, record);
      return;
    }
    if (replacement?.suspect && replacement.memberId === gone.id && !host.disk.data.damage && isAlive)
      world.fail('rule 2', `${gone.name} is replaced for divergence, though its data is sound`);
    if (!replacement && !resize && world.setting.graceMs === LONG_GRACE_MS)
      world.fail('rule 2', `${gone.name} is removed, though it has its data`);
    if (host.disk.data.damage) return;
    const isReachable = world.setting.graceMs === LONG_GRACE_MS && !host.daemon?.life.paused;
    if (
      isInformed &&
      isAlive &&
      isReachable &&
      world.network.cuts.length === 0 &&
      host.daemon &&
      down.length > 0
    )
      world.fail('rule 5', `${gone.name} is removed alive while ${down.join(', ')} is down`);
  }

  settingAside(host: Host): void {
    const { world } = this;
    const { data, cloned } = host.disk;
    if (host.etcd?.running) return world.fail('rule 2', `${host.name} sets data aside under a running etcd`);
    if (cloned || this.#removed.has(data.memberId) || world.epochs.isRetired(data.token)) return;
    world.fail(
      'rule 2',
      `${host.name} sets aside the data of member ${data.memberId}, which is still listed`,
    );
  }

  /** The leader's clock may have jumped, so the day is counted by the times that it noted. */
  #healing({ name, disk }: Host, record: ClusterRecord): void {
    const { world } = this;
    const { memberId } = disk.data;
    const noted = record.hashes?.healed?.find((each) => each.memberId === memberId);
    if (!noted) return;
    world.seen.add('a damaged member is replaced unasked');
    const key = `${record.epoch} ${disk.id}`;
    const before = this.#healed.get(key);
    if (before && before.memberId !== memberId && Math.abs(noted.atMs - before.atMs) < DAY_MS)
      world.fail('rule 6', `${name} is replaced unasked twice in a day on one disk`);
    this.#healed.set(key, noted);
  }

  #notServing(head: Entry, besides: bigint): string[] {
    const { raft } = this.world;
    return votersOf(head)
      .filter(({ id }) => id !== besides && !raft.serves(raft.processOf(id)))
      .map(({ name }) => name);
  }
}
