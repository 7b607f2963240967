import type { EtcdMember } from '../../../src/cluster/etcd-facts.js';
import { minorOf } from '../../../src/cluster/spec.js';
import { firstEntry, type Entry, type EtcdData } from './data.js';
import { EtcdProcess, type Launch, type Site } from './process.js';
import type { Raft } from './raft.js';

/** The `ETCD_INITIAL_*` settings, which matter only to an empty data directory. */
export interface Initial {
  token: string;
  state: 'new' | 'existing';
  nodes: { name: string; peerUrl: string }[];
}

/** Starts etcd processes, or throws what etcd would die of. */
export class Boot {
  readonly #ids = new Map<string, bigint>();
  readonly #firstEntries = new Map<string, Entry>();

  constructor(private readonly raft: Raft) {}

  /** Like etcd's hashes, equal for equal inputs. */
  idOf(text: string): bigint {
    if (!this.#ids.has(text)) this.#ids.set(text, BigInt(this.#ids.size + 1));
    return this.#ids.get(text);
  }

  /** The same token and peer URLs give the same member ids and the same cluster id. */
  found(
    site: Site,
    { token, nodes }: Initial,
    first: (members: EtcdMember[]) => Entry,
    content = '',
  ): EtcdData {
    const members = nodes.map(({ name, peerUrl }) => ({
      id: this.idOf(`${token} ${peerUrl}`),
      name,
      peerUrls: [peerUrl],
      isLearner: false,
    }));
    const clusterId = this.idOf(members.map(({ id }) => id).join('+') + ' cluster');
    const key = `${clusterId} ${content}`;
    if (!this.#firstEntries.has(key)) this.#firstEntries.set(key, first(members));
    const memberId = members.find(({ name }) => name === site.name).id;
    return { token, clusterId, memberId, term: 0, head: this.#firstEntries.get(key) };
  }

  makeData(site: Site, launch: Launch, initial: Initial): EtcdData {
    const minor = minorOf(launch.version);
    const remote = this.raft.processes.find(
      (other) =>
        other.awake &&
        other.data.head.index > 0 &&
        this.raft.options.carries(site, other.site) &&
        initial.nodes.some(({ peerUrl }) => peerUrl === other.launch.peerUrl),
    );
    if (initial.state === 'new') return this.found(site, initial, (members) => firstEntry(members, minor));
    if (!remote) throw new Error('cannot fetch cluster info from peer urls');
    const { members, minor: clusterMinor, downgradeTo, loweredAt } = remote.applied;
    if (members.length !== initial.nodes.length) throw new Error('member count is unequal');
    if (!members.every(({ peerUrls }) => initial.nodes.some(({ peerUrl }) => peerUrl === peerUrls[0])))
      throw new Error('PeerURLs: no match found for existing member');
    if (clusterMinor > minor || downgradeTo !== undefined)
      throw new Error('incompatible with current running cluster');
    if (minor === clusterMinor && remote.leader?.minor > minor && loweredAt > remote.leader.logFrom)
      throw new Error('invalid downgrade; server version is lower than determined cluster version');
    const memberId = members.find(({ peerUrls }) => peerUrls[0] === launch.peerUrl).id;
    const head = { ...firstEntry(members, clusterMinor), index: 0 };
    return { token: initial.token, clusterId: remote.data.clusterId, memberId, term: 0, head };
  }

  start(site: Site, data: EtcdData, launch: Launch): EtcdProcess {
    const { scheduler, chance, trace } = this.raft.options;
    const process = new EtcdProcess(site, data, launch);
    if (process.minor < data.head.minor) throw new Error('cluster cannot be downgraded');
    const differs = (other: EtcdProcess) =>
      other.answers && other.data.damage !== data.damage && this.raft.linked(process, other);
    if (process.minor >= 5 && data.head.index > 1 && this.raft.processes.some(differs))
      throw new Error('found data inconsistency with peers');
    // A starting member skips most of its first election timeout.
    process.patienceMs = chance.between(1000, 1600);
    process.heardMs = scheduler.nowMs - process.patienceMs + chance.between(100, 400);
    process.catchesUpAtMs = scheduler.nowMs + chance.spread(20, data.head.index === 0 ? 2500 : 500);
    trace(site.name, `etcd ${launch.version} starts as member ${data.memberId} of ${data.token}`);
    this.raft.stir();
    this.raft.processes = [...this.raft.processes, process];
    return process;
  }
}
