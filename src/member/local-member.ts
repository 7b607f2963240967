import { sameUrls, type Membership, type MemberUrls } from '../cluster/membership.js';
import type { Peers } from '../cluster/peer.js';
import type { Disk, Probe } from '../cluster/report.js';
import { syncsBeforeAnswering } from '../cluster/etcd-versions.js';
import type { Clock } from '../runtime/clock.js';
import { explain } from '../runtime/errors.js';
import { ChangeLog, type Log } from '../runtime/log.js';
import type { LocalEtcd } from './local-etcd.js';
import { currentUrls, nextPeerUrls, storedPeerUrls, withUrls } from './peer-urls.js';
import { probeEtcd } from './probe.js';
import type { MemberVolume, VolumeContent } from './volume.js';

export interface LocalMemberOptions {
  name: string;
  /** As the flags give them. */
  urls: MemberUrls;
  volume: MemberVolume;
  etcd: LocalEtcd;
  peers: Peers;
  /** Safety rule 1: this member runs on another host, of which this one is a copy. */
  isCopy?: () => boolean;
  clock: Clock;
  log: Log;
}

/** 3.5 drains its clients' watches for 8 s, while they would be better off moving to another member. */
const STOP_GRACE_MS = 1000;
const MOVE_LEADER = { timeoutMs: 2000 };

/** Keeps the local etcd in line with what the volume holds. Its callers take turns. */
export class LocalMember {
  readonly #changes: ChangeLog;
  #content: VolumeContent | undefined;
  #fault = 'its volume has not been read yet';
  /** What etcd was last told to run; null once it was told to stop. */
  #running: string | null | undefined;

  constructor(
    private readonly options: LocalMemberOptions,
    private readonly isSealed: (token: string) => boolean,
  ) {
    this.#changes = new ChangeLog(options.log, options.clock);
  }

  get membership(): Membership | undefined {
    return this.#content?.membership;
  }

  get urls(): MemberUrls {
    return currentUrls(this.options.urls, this.membership, this.options.name);
  }

  get nextPeerUrls(): string[] | undefined {
    return nextPeerUrls(this.options.urls, this.membership, this.options.name);
  }

  get hasMoved(): boolean {
    const { membership, urls } = this;
    return membership !== undefined && !sameUrls(urls.peer, storedPeerUrls(membership, this.options.name));
  }

  get disk(): Disk {
    if (!this.#content) return { holds: 'unknown', reason: this.#fault };
    const { diskId, membership, pristine, cloned, damage, isDatabaseSound } = this.#content;
    if (!membership) return { holds: 'nothing', diskId, pristine };
    const { token, etcdVersion, quarantined } = membership;
    return {
      holds: 'member',
      diskId,
      token,
      etcdVersion,
      quarantined,
      cloned,
      ...(damage && { damage, isDatabaseSound }),
    };
  }

  /** Reads the volume. A failure makes the disk unknown, and leaves a running etcd alone. */
  async inspect(): Promise<void> {
    try {
      this.#content = await this.options.volume.read();
      this.#changes.clear('volume', 'the volume can be read again');
    } catch (error) {
      this.#content = undefined;
      this.#fault = explain(error);
      this.#changes.note('volume', 'error', this.#fault);
    }
  }

  /** Safety rule 1: what the volume holds is all that it takes to run etcd. */
  async settle(how: { inUnison?: boolean } = {}): Promise<void> {
    await this.inspect();
    if (!this.#content) return;
    const membership = this.#content.cloned || this.#content.damage ? undefined : this.membership;
    if (!membership || this.isSealed(membership.token) || this.options.isCopy?.())
      return this.#running === null ? undefined : this.stop();
    const wanted = JSON.stringify([
      membership.token,
      membership.etcdVersion,
      membership.quarantined,
      this.nextPeerUrls,
    ]);
    if (this.#running === wanted) return;
    await this.options.etcd.run(membership, how);
    this.#running = wanted;
  }

  async enter(membership: Membership, { staged }: { staged: boolean }): Promise<void> {
    await this.options.volume[staged ? 'enterStaged' : 'enter'](membership);
    await this.settle({ inUnison: staged });
  }

  /** Restarts etcd with the settings, which are on the volume first so that a crash cannot lose them. */
  async restart(
    change: Partial<Pick<Membership, 'etcdVersion' | 'quarantined'>>,
    how: { inUnison?: boolean } = {},
  ): Promise<void> {
    if (this.membership) await this.options.volume.update({ ...this.membership, ...change });
    await this.stop();
    await this.settle(how);
  }

  async setAside(reason: string): Promise<void> {
    // Any client's watch makes etcd use up its grace while a restore keeps clients out, so it gets none if a kill is safe.
    const version = this.membership?.etcdVersion;
    await this.stop(version && syncsBeforeAnswering(version) ? 0 : STOP_GRACE_MS);
    await this.options.volume.setAside();
    this.options.log.info(`set this member's data aside: ${reason}`);
    await this.inspect();
  }

  async stop(graceMs = STOP_GRACE_MS): Promise<void> {
    this.#running = undefined;
    await this.options.etcd.stop(graceMs);
    this.#running = null;
  }

  /** If this is the etcd leader, passes that on, so that stopping it costs no election. */
  async passLeadership(): Promise<void> {
    const { etcd, peers, name, log } = this.options;
    const { status, members = [], serving } = await probeEtcd(etcd);
    if (!serving || status?.leaderId !== status?.memberId) return;
    const heirs = members.filter((member) => member.name !== name && !member.isLearner);
    try {
      const heir = await Promise.any(
        heirs.map(async (member) =>
          (await peers.get(member.name).report()).probe.serving ? member : Promise.reject(new Error()),
        ),
      );
      await etcd.client()?.moveLeader(heir.id, MOVE_LEADER);
    } catch (error) {
      log.debug(`no member took over as the etcd leader: ${explain(error)}`);
    }
  }

  /** Once etcd's member list has this member's new URLs, the state file gets them too. */
  async noteListedUrls({ status, members, serving }: Probe): Promise<void> {
    const { name, volume, urls } = this.options;
    const listed = members?.find(({ id }) => id === status?.memberId)?.peerUrls;
    const { membership } = this;
    if (!serving || !listed || !membership || !sameUrls(listed, urls.peer)) return;
    if (sameUrls(listed, storedPeerUrls(membership, name))) return;
    await volume.update(withUrls(membership, name, urls));
    await this.settle();
  }
}
