import { isIP } from 'node:net';
import { sameUrls } from '../cluster/membership.js';
import type { Probe } from '../cluster/report.js';
import { EtcdManagerServiceService as MANAGER, type GetInfoResponse } from '../generated/kops/manager.js';
import {
  ClusterServiceService as PEERS,
  type LeaderNotificationResponse,
  type PeerInfo,
} from '../generated/kops/peers.js';
import type { MemberClient } from '../member/local-etcd.js';
import { explain } from '../runtime/errors.js';
import { ChangeLog } from '../runtime/log.js';
import { readSpec } from '../store/control-files.js';
import type { ObjectStore } from '../store/object-store.js';
import type { Runtime } from '../volumes/keep-trying.js';
import { CALL_MS, peerInfoOf, type Link } from './link.js';
import type { Pinger } from './pinger.js';

export interface KopsLeaderOptions extends Runtime {
  clusterName: string;
  link: Link;
  pinger: Pinger;
  ownInfo: () => GetInfoResponse;
  local: () => { probe: Probe; client: MemberClient | undefined };
  store: ObjectStore;
  backupIntervalMs: number;
}

type Infos = Map<string, GetInfoResponse>;

const BACKUP_LIMIT_MS = 30 * 60_000;

/**
 * What Go daemons need from a leader: addresses and backups. It begins no change that takes several
 * steps, since a Go daemon may lead a minute later and would not know how to finish it.
 */
export class KopsLeader {
  readonly #token: string;
  readonly #changes: ChangeLog;
  /** When a daemon of ours was last able to take the backups, or a Go daemon was last made to. */
  #coveredMs: number;
  #backingUp = false;

  constructor(private readonly options: KopsLeaderOptions) {
    this.#token = options.random.token();
    this.#changes = new ChangeLog(options.log, options.clock);
    this.#coveredMs = options.clock.monotonicMs();
  }

  /** One cycle as the leader. The notification is repeated, because a daemon that restarts forgets it. */
  async lead(): Promise<void> {
    const { pinger } = this.options;
    await Promise.allSettled(this.#others().map((name) => this.#notify(name, pinger.healthy())));
    const infos = await this.spreadAddresses();
    await this.#followMovedMembers(infos);
    void this.#coverBackups(infos);
  }

  /** What a Go daemon was last told beats its own discovery for ever, so someone must keep telling it. */
  async spreadAddresses(): Promise<Infos> {
    const { link, ownInfo } = this.options;
    const infos: Infos = new Map([[link.self.name, ownInfo()]]);
    await Promise.allSettled(
      this.#others().map(async (name) =>
        infos.set(name, await link.call(name, MANAGER.getInfo, {}, CALL_MS)),
      ),
    );
    const members = [...infos].flatMap(([name, { etcdState, nodeConfiguration }]) => {
      const dns = /\/\/\[?(.*?)\]?:\d+/.exec(nodeConfiguration?.peerUrls[0] ?? '')?.[1] ?? '';
      const addresses = peerInfoOf(link, name).endpoints;
      return etcdState?.cluster ? [{ name, dns: isIP(dns) ? '' : dns, addresses }] : [];
    });
    await Promise.allSettled(
      this.#others().map((name) =>
        link.call(name, MANAGER.updateEndpoints, { memberMap: { members } }, CALL_MS),
      ),
    );
    return infos;
  }

  #others(): string[] {
    const { pinger, link } = this.options;
    return pinger.answering().filter((name) => name !== link.self.name);
  }

  /** A daemon rejects a view that lacks a peer which it takes for healthy, and says which. */
  async #notify(name: string, names: string[]): Promise<void> {
    const { link, pinger } = this.options;
    const leader = peerInfoOf(link, link.self.name);
    const send = (healthy: PeerInfo[]): Promise<LeaderNotificationResponse> =>
      link.call(
        name,
        PEERS.leaderNotification,
        { view: { leader, leadershipToken: this.#token, healthy } },
        CALL_MS,
      );
    const own = names.map((each) => peerInfoOf(link, each));
    const { accepted, view } = await send(own);
    if (accepted || !view) return;
    pinger.learn(view.healthy);
    await send([...own, ...view.healthy.filter(({ id }) => !names.includes(id))]);
  }

  /** Only peer URLs that hold an address change when a member moves. */
  async #followMovedMembers(infos: Infos): Promise<void> {
    const { local, ownInfo, log } = this.options;
    const { probe, client } = local();
    const token = ownInfo().etcdState?.cluster?.clusterToken;
    for (const { id, name, peerUrls, isLearner } of (probe.serving && probe.members) || []) {
      const info = infos.get(name);
      const wanted = info?.nodeConfiguration?.peerUrls;
      if (!client || !wanted || isLearner || info.etcdState?.cluster?.clusterToken !== token) continue;
      // Going from http to https takes a restart as well, which is a Go leader's business.
      if (sameUrls(peerUrls, wanted) || peerUrls[0]?.split(':')[0] !== wanted[0]?.split(':')[0]) continue;
      await client.updateMember(id, wanted, { timeoutMs: CALL_MS }).then(
        () => log.info(`${name} has moved to ${wanted.join(', ')}`),
        (error: unknown) => this.#changes.note('move', 'warn', `${name} has moved: ${explain(error)}`),
      );
    }
  }

  /** Where no member of ours serves, a Go daemon is asked for the backup. */
  async #coverBackups(infos: Infos): Promise<void> {
    const { clusterName, link, pinger, store, backupIntervalMs, clock, log } = this.options;
    if (pinger.servingOurs().length > 0) this.#coveredMs = clock.monotonicMs();
    if (this.#backingUp || clock.monotonicMs() - this.#coveredMs < backupIntervalMs) return;
    this.#backingUp = true;
    const header = { clusterName, leadershipToken: this.#token };
    for (const [name, { etcdState }] of infos) {
      if (name === link.self.name || !etcdState?.cluster || etcdState.quarantined) continue;
      try {
        const info = { etcdVersion: '', timestamp: 0n, clusterSpec: await readSpec(store) };
        const backup = await link.call(
          name,
          MANAGER.doBackup,
          { header, storage: store.url, info },
          BACKUP_LIMIT_MS,
        );
        log.info(`${name} stored backup ${backup.name}`);
        this.#coveredMs = clock.monotonicMs();
        this.#changes.clear('backup');
        break;
      } catch (error) {
        this.#changes.note('backup', 'error', `a Go daemon could not take the backup: ${explain(error)}`);
      }
    }
    this.#backingUp = false;
  }
}
