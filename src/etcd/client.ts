import type {
  Etcd3,
  IAlarmResponse,
  IHashKVResponse,
  IMemberAddResponse,
  IMemberListResponse,
  IRangeResponse,
  IStatusResponse,
} from 'etcd3';
import * as z from 'zod';
import type { EtcdAlarm, EtcdMember, EtcdStatus } from '../cluster/etcd-facts.js';
import { withDeadline } from '../runtime/deadline.js';
import { ignoring, messageOf } from '../runtime/errors.js';
import { parseJson } from '../runtime/json.js';
import {
  callEtcd,
  DEFAULT_TIMEOUT_MS,
  etcdError,
  streamSnapshot,
  type CallOptions,
  type SnapshotOptions,
} from './calls.js';
import { connect, httpGet, type EtcdEndpoint } from './connection.js';
import { toAlarms, toMember, toStatus } from './responses.js';

export interface KvHash {
  hash: number;
  /** Hashes compare only where this and `revision` are equal. -1 if nothing was ever compacted. */
  compactRevision: bigint;
  /** The revision that was hashed. */
  revision: bigint;
}

/** For calls that go through the whole database. */
const LONG_TIMEOUT_MS = 10 * 60_000;
const FIRST_KEY = Buffer.from([0]);
const ALARM_NAMES = { NOSPACE: 'Nospace', CORRUPT: 'Corrupt' } as const;
const DOWNGRADE_NAMES = { validate: 'Validate', enable: 'Enable', cancel: 'Cancel' } as const;
const versionPage = z.object({ etcdcluster: z.string(), storage: z.string().optional() });

/**
 * One etcd endpoint. No call is retried, and after an `unavailable` error its outcome is unknown.
 * Before 3.6, even a healthy etcd may drop a change of members that closely follows another, which then times out.
 */
export class EtcdClient {
  /** For KV and lease calls. Its errors are the library's. */
  readonly raw: Etcd3;
  readonly url: string;

  constructor(readonly endpoint: EtcdEndpoint) {
    this.url = endpoint.url;
    this.raw = connect(endpoint);
  }

  async status(options?: CallOptions): Promise<EtcdStatus> {
    return toStatus(await callEtcd<IStatusResponse>(this, 'Maintenance.Status', {}, options));
  }

  /** The proof of quorum. Fails at once on a member that knows of no etcd leader. */
  async linearizableRevision(options?: CallOptions): Promise<bigint> {
    const request = { key: FIRST_KEY, count_only: true };
    const response = await callEtcd<IRangeResponse>(this, 'KV.Range', request, {
      ...options,
      needsLeader: true,
    });
    return BigInt(response.header.revision);
  }

  async countKeys(options?: CallOptions): Promise<number> {
    const request = { key: FIRST_KEY, range_end: FIRST_KEY, count_only: true };
    return Number((await callEtcd<IRangeResponse>(this, 'KV.Range', request, long(options))).count);
  }

  /** This member's own view, which may be behind. */
  async members(options?: CallOptions): Promise<EtcdMember[]> {
    const response = await callEtcd<IMemberListResponse>(this, 'Cluster.MemberList', {}, options);
    return response.members.map(toMember);
  }

  /** The new member, or the one that already has these URLs. 3.3 ignores `learner` and adds a voter. */
  async addMember(
    { peerUrls, learner }: { peerUrls: string[]; learner: boolean },
    options?: CallOptions,
  ): Promise<EtcdMember> {
    try {
      const request = { peerURLs: peerUrls, isLearner: learner };
      const response = await callEtcd<IMemberAddResponse>(this, 'Cluster.MemberAdd', request, options);
      return toMember(response.member);
    } catch (error) {
      const holder = await this.#holderAfter(error, peerUrls, options);
      if (!holder) throw error;
      return holder;
    }
  }

  async removeMember(id: bigint, options?: CallOptions): Promise<void> {
    await callEtcd(this, 'Cluster.MemberRemove', { ID: String(id) }, options).catch(ignoring('not-found'));
  }

  async promoteMember(id: bigint, options?: CallOptions): Promise<void> {
    // The refusal of a learner that is behind starts with the same words.
    const isVoter = /can only promote a learner member$/;
    await callEtcd(this, 'Cluster.MemberPromote', { ID: String(id) }, options).catch(ignoring(isVoter));
  }

  async updateMember(id: bigint, peerUrls: string[], options?: CallOptions): Promise<void> {
    try {
      await callEtcd(this, 'Cluster.MemberUpdate', { ID: String(id), peerURLs: peerUrls }, options);
    } catch (error) {
      if ((await this.#holderAfter(error, peerUrls, options))?.id !== id) throw error;
    }
  }

  /** Only the etcd leader takes this call. */
  async moveLeader(id: bigint, options?: CallOptions): Promise<void> {
    await callEtcd(this, 'Maintenance.MoveLeader', { targetID: String(id) }, options);
  }

  async alarms(options?: CallOptions): Promise<EtcdAlarm[]> {
    return toAlarms(await callEtcd<IAlarmResponse>(this, 'Maintenance.Alarm', { action: 'Get' }, options));
  }

  raiseAlarm(alarm: EtcdAlarm, options?: CallOptions): Promise<void> {
    return this.#setAlarm('Activate', alarm, options);
  }

  disarm(alarm: EtcdAlarm, options?: CallOptions): Promise<void> {
    return this.#setAlarm('Deactivate', alarm, options);
  }

  /** The member answers nothing meanwhile, and goes on after a timeout. */
  async defragment(options?: CallOptions): Promise<void> {
    await callEtcd(this, 'Maintenance.Defragment', {}, long(options));
  }

  /** Returns once the old revisions are gone from this member's database. */
  async compact(revision: bigint, options?: CallOptions): Promise<void> {
    await callEtcd(this, 'KV.Compact', { revision: String(revision), physical: true }, long(options));
  }

  /** Revision 0 means the newest. */
  async hashKv(revision: bigint, options?: CallOptions): Promise<KvHash> {
    const request = { revision: String(revision) };
    const response = await callEtcd<IHashKVResponse>(this, 'Maintenance.HashKV', request, long(options));
    return {
      hash: Number(response.hash),
      compactRevision: BigInt(response.compact_revision),
      revision: revision || BigInt(response.header.revision),
    };
  }

  async downgrade(
    action: keyof typeof DOWNGRADE_NAMES,
    version: string,
    options?: CallOptions,
  ): Promise<void> {
    await callEtcd(this, 'Maintenance.Downgrade', { action: DOWNGRADE_NAMES[action], version }, options);
  }

  /** Such as `3.5.0`: the lowest minor among the members. `not_decided` in a cluster's first moments. */
  async clusterVersion(options?: CallOptions): Promise<string> {
    return (await this.versions(options)).cluster;
  }

  /** The cluster version and, from 3.6, the version that this member's data is laid out for. */
  versions(options?: CallOptions): Promise<{ cluster: string; storage?: string | undefined }> {
    return this.#readPage('/version', options, (page) => {
      const { etcdcluster: cluster, storage } = parseJson(versionPage, page, 'its /version page');
      return { cluster, storage };
    });
  }

  /** A gauge without labels. Undefined if this release lacks it. */
  async metric(name: string, options?: CallOptions): Promise<number | undefined> {
    const lines = await this.#readPage('/metrics', options, (page) => page.split('\n'));
    const line = lines.find((each) => each.startsWith(`${name} `));
    return line === undefined ? undefined : Number(line.slice(name.length));
  }

  /** The database and then its SHA-256, no faster than the reader takes them. */
  snapshot(options: SnapshotOptions = {}): AsyncIterable<Buffer> {
    return streamSnapshot(this, options);
  }

  close(): void {
    this.raw.close();
  }

  #readPage<T>(path: string, options: CallOptions | undefined, parse: (page: string) => T): Promise<T> {
    const { timeoutMs = DEFAULT_TIMEOUT_MS, signal } = options ?? {};
    return withDeadline(timeoutMs, signal, (bounded) => httpGet(this.endpoint, path, bounded))
      .then(parse)
      .catch((error: unknown) => Promise.reject(etcdError(this.url, error)));
  }

  async #setAlarm(action: string, { memberId, type }: EtcdAlarm, options?: CallOptions): Promise<void> {
    const request = { action, memberID: String(memberId), alarm: ALARM_NAMES[type] };
    await callEtcd(this, 'Maintenance.Alarm', request, options);
  }

  /** A repeated change is refused in several wordings, so the list says whether it was made before. */
  async #holderAfter(error: unknown, urls: string[], options?: CallOptions): Promise<EtcdMember | undefined> {
    if (!messageOf(error).includes('etcdserver:')) return undefined;
    const members = await this.members(options).catch(() => []);
    return members.find(({ peerUrls }) => peerUrls.toSorted().join() === urls.toSorted().join());
  }
}

function long(options: CallOptions | undefined): CallOptions {
  return { ...options, timeoutMs: options?.timeoutMs ?? LONG_TIMEOUT_MS };
}
