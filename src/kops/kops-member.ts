import { membershipSchema } from '../cluster/membership.js';
import {
  Phase,
  type CommonRequestHeader,
  type DoBackupRequest,
  type DoBackupResponse,
  type DoRestoreRequest,
  type GetInfoResponse,
  type JoinClusterRequest,
  type ReconfigureRequest,
  type StopEtcdRequest,
  type UpdateEndpointsRequest,
} from '../generated/kops/manager.js';
import type { LeaderNotificationRequest, LeaderNotificationResponse } from '../generated/kops/peers.js';
import { EtcdState } from '../generated/kops/state.js';
import type { Member } from '../member/member.js';
import { encodeState, urlsOf } from '../member/state-file.js';
import type { Clock } from '../runtime/clock.js';
import { invalid, ManagerError, refused } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { Serial } from '../runtime/serial.js';
import type { DataOrders } from './data-orders.js';
import { addressOf, peerInfoOf, type Link } from './link.js';
import type { Pinger } from './pinger.js';
import type { StoreGuard } from './store-guard.js';

export interface KopsMemberOptions {
  clusterName: string;
  link: Link;
  pinger: Pinger;
  guard: StoreGuard;
  data: DataOrders;
  member: () => Pick<Member, 'membership' | 'disk' | 'urls' | 'lend'>;
  /** Throws if this host lacks the version. */
  requireEtcd: (version: string) => Promise<unknown>;
  /** Throws while kOps' rule of leadership is not in force here. */
  requireHold: () => void;
  clock: Clock;
  log: Log;
}

const RESERVATION_MS = 60_000;

/** This daemon as the leader of kOps' daemons sees it. */
export class KopsMember {
  readonly #orders = new Serial();
  #leadershipToken: string | undefined;
  #reservation: { token: string; untilMs: number } | undefined;

  constructor(private readonly options: KopsMemberOptions) {}

  async notified({ view }: LeaderNotificationRequest): Promise<LeaderNotificationResponse> {
    const { link, pinger, guard, requireHold } = this.options;
    if (!view?.healthy.length) throw invalid('the notification lists no peers');
    pinger.learn(view.healthy);
    const healthy = pinger.healthy();
    if (healthy.some((name) => !view.healthy.some(({ id }) => id === name))) {
      const own = { leadershipToken: '', healthy: healthy.map((name) => peerInfoOf(link, name)) };
      return { accepted: false, view: { leader: undefined, ...own } };
    }
    requireHold();
    await guard.allowLeader();
    this.#leadershipToken = view.leadershipToken;
    return { accepted: true, view: undefined };
  }

  /** The version is given as it is stored: a Go leader restarts or restores members over any difference. */
  info(): GetInfoResponse {
    const { clusterName, link } = this.options;
    const { membership, disk, urls } = this.options.member();
    return {
      clusterName,
      nodeConfiguration: {
        name: link.self.name,
        peerUrls: urls.peer,
        clientUrls: urls.client,
        quarantinedClientUrls: urls.quarantine,
        tlsEnabled: false,
      },
      etcdState: membership && EtcdState.decode(encodeState(membership)),
      diskEmpty: disk.holds === 'nothing' && disk.pristine,
    };
  }

  updateEndpoints({ memberMap }: UpdateEndpointsRequest): void {
    const addresses = (memberMap?.members ?? []).flatMap(
      ({ name, addresses }) => addressOf({ id: name, endpoints: addresses }) ?? [],
    );
    this.options.link.book.rumoured(addresses.map((address) => ({ ...address, ageMs: 0 })));
  }

  join({ header, phase, clusterToken: token, nodes, etcdVersion }: JoinClusterRequest): Promise<void> {
    const { link, member, requireEtcd, clock, log } = this.options;
    return this.#obey(header, async () => {
      const nowMs = clock.monotonicMs();
      const reserved = this.#reservation && this.#reservation.untilMs > nowMs && this.#reservation.token;
      if (phase === Phase.PHASE_CANCEL_PREPARE) {
        if (reserved === token) this.#reservation = undefined;
        return;
      }
      await requireEtcd(etcdVersion);
      await member().lend(async (local) => {
        if (local.disk.holds !== 'nothing') throw refusal('its volume is not blank');
        if (phase === Phase.PHASE_PREPARE) {
          if (reserved && reserved !== token) throw refusal('it is reserved for another cluster');
          this.#reservation = { token, untilMs: nowMs + RESERVATION_MS };
          return;
        }
        const founding = phase === Phase.PHASE_INITIAL_CLUSTER;
        if (!founding && phase !== Phase.PHASE_JOIN_EXISTING) throw refusal(`phase ${phase} is not known`);
        if (reserved !== token) throw refusal('it was not prepared for this cluster');
        if (!nodes.some(({ name }) => name === link.self.name)) throw refusal('it is not among the members');
        const members = nodes.map((node) => ({ name: node.name, urls: urlsOf(node) }));
        const membership = { token, etcdVersion, nodes: members, founding, quarantined: founding };
        await local.enter(membershipSchema.parse(membership), { staged: false });
        this.#reservation = undefined;
        log.info(`${founding ? 'founded' : 'joined'} a cluster on the Go leader's order`);
      });
    });
  }

  /** Unlike a Go daemon, it leaves etcd running if nothing changes. */
  reconfigure({ header, setEtcdVersion, quarantined, enableTls }: ReconfigureRequest): Promise<void> {
    const { member, requireEtcd, log } = this.options;
    return this.#obey(header, () =>
      member().lend(async (local) => {
        const { membership, urls } = local;
        if (!membership) throw refusal('it is not a member');
        if (enableTls && !urls.peer.some((url) => url.startsWith('https:')))
          throw refusal('it does not move a member from http to https');
        const etcdVersion = setEtcdVersion || membership.etcdVersion;
        if (etcdVersion === membership.etcdVersion && quarantined === membership.quarantined) return;
        await requireEtcd(etcdVersion);
        const clients = quarantined ? 'shut out' : 'let in';
        log.info(`restarting etcd as ${etcdVersion} with clients ${clients}, on the Go leader's order`);
        await local.passLeadership();
        await local.restart({ etcdVersion, quarantined });
      }),
    );
  }

  backUp(request: DoBackupRequest): Promise<DoBackupResponse> {
    return this.#obey(request.header, () => this.options.data.backUp(request));
  }

  restore(request: DoRestoreRequest): Promise<void> {
    return this.#obey(request.header, () => this.options.data.restore(request));
  }

  stopEtcd({ header }: StopEtcdRequest): Promise<void> {
    const { member, guard } = this.options;
    return this.#obey(header, async () => {
      if (member().disk.holds === 'nothing') return;
      await guard.allowDiscard();
      await member().lend((local) => local.setAside('the Go leader is restoring a backup'));
    });
  }

  #obey<T>(header: CommonRequestHeader | undefined, order: () => Promise<T>): Promise<T> {
    const { clusterName, requireHold } = this.options;
    return this.#orders.run(async () => {
      if (header?.clusterName !== clusterName) throw refusal(`it belongs to the cluster ${clusterName}`);
      if (header.leadershipToken !== this.#leadershipToken) throw refusal('the sender does not lead');
      requireHold();
      return order();
    });
  }
}

function refusal(why: string): ManagerError {
  return refused(`this daemon refuses the order: ${why}`);
}
