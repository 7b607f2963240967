import { minorOf } from '../../../src/cluster/spec.js';
import type { EtcdData, Entry } from './data.js';

/** Where an etcd runs. */
export interface Site {
  name: string;
  /** etcd reads its certificate at every handshake. */
  authority: { signer: string };
}

export interface Launch {
  version: string;
  peerUrl: string;
  quarantined: boolean;
  /** The CAs that it read as it started. */
  trusted: string[];
  /** Stands for all its other settings. */
  settings: number;
}

/** A running etcd: what it knows beyond its data directory. */
export class EtcdProcess {
  running = true;
  frozen = false;
  defragmenting = false;
  /** It answers clients. */
  ready = false;
  leader: EtcdProcess | undefined;
  heardMs = 0;
  /** Its election timeout. */
  patienceMs = 0;
  catchesUpAtMs = 0;
  /** Set while it takes entries into its log but has stopped applying them. */
  stuckAt: Entry | undefined;
  /** Changes that it took as the leader without a quorum. They commit if it leads one again. */
  uncommitted: ((leader: EtcdProcess) => void)[] = [];
  onExit: (why: string) => void = () => {};
  readonly minor: number;
  /** A joiner gets its log from here on, and a snapshot for the rest. */
  readonly logFrom: number;
  #linkedSinceMs = new Map<EtcdProcess, number>();

  constructor(
    readonly site: Site,
    readonly data: EtcdData,
    readonly launch: Launch,
  ) {
    this.minor = minorOf(launch.version);
    this.logFrom = data.head.snapshotAt;
  }

  get awake(): boolean {
    return this.running && !this.frozen;
  }

  get answers(): boolean {
    return this.awake && this.ready && !this.defragmenting;
  }

  get applied(): Entry {
    return this.stuckAt ?? this.data.head;
  }

  get isCurrent(): boolean {
    return this.applied === this.data.head;
  }

  get isLearner(): boolean {
    for (const { id, isLearner } of this.applied.members) if (id === this.data.memberId) return isLearner;
    return false;
  }

  lists(memberId: bigint): boolean {
    return this.data.head.members.some(({ id }) => id === memberId);
  }

  trusts({ site }: EtcdProcess): boolean {
    return this.launch.trusted.includes(site.authority.signer);
  }

  knowsAddressOf({ data, launch }: EtcdProcess): boolean {
    for (const { id, peerUrls } of this.data.head.members)
      if (id === data.memberId) return peerUrls[0] === launch.peerUrl;
    return false;
  }

  noteLinks(linked: EtcdProcess[], nowMs: number): void {
    const since = this.#linkedSinceMs;
    if (since.size === linked.length && linked.every((other) => since.has(other))) return;
    this.#linkedSinceMs = new Map(linked.map((other) => [other, since.get(other) ?? nowMs]));
  }

  /** Infinity for a member that it is not connected to. */
  linkedSinceMs(memberId: bigint): number {
    if (memberId === this.data.memberId) return -Infinity;
    for (const [other, sinceMs] of this.#linkedSinceMs)
      if (other.running && other.data.memberId === memberId) return sinceMs;
    return Infinity;
  }

  takeUncommitted(): EtcdProcess['uncommitted'] {
    return this.uncommitted.splice(0);
  }
}
