import { yes } from '../../src/cluster/known.js';
import type { Peer } from '../../src/cluster/peer.js';
import { isMajority } from '../../src/cluster/quorum.js';
import { voterNames } from '../../src/cluster/record.js';
import { ClusterNode } from '../../src/node/cluster-node.js';
import { explain, ManagerError } from '../../src/runtime/errors.js';
import { silentLog } from '../../src/runtime/log.js';
import { RECORD_KEY } from '../../src/store/record-object.js';
import { Life } from './seams/life.js';
import { VERSIONS } from './setting.js';
import type { World } from './world.js';

const LASTS_MS = 22_000;

/** Blank hosts with the cluster's names and store, at other addresses, as someone who rehearses a restore sets up. */
export class Rehearsal {
  /** When a heartbeat last reached the store. */
  lastBeatMs = -Infinity;
  #isRunning = false;

  constructor(private readonly world: World) {}

  /** `isCalm` says that the cluster is healthy, and stays so. */
  async run({ isCalm }: { isCalm: boolean }): Promise<void> {
    const { world } = this;
    const { scheduler, chance, setting, bucket } = world;
    if (this.#isRunning || !bucket.objects.has(RECORD_KEY) || setting.importsFrom) return;
    this.#isRunning = true;
    const life = new Life(scheduler, { rate: 1, wallOffsetMs: 0 });
    const nodes = new Map<string, ClusterNode>();
    const hasCas = chance.odds(0.5);
    for (const name of setting.expectedNames) nodes.set(name, this.#node(name, life, nodes, hasCas));
    for (const node of nodes.values())
      node
        .open()
        .then(() => node.run())
        .catch((error) => world.crashed(error));

    const asking = { dryRun: true, askedMs: life.wallMs() };
    const leader = () => [...nodes.values()].find(({ election }) => election.leadingTerm() !== undefined);
    let answer = 'nothing';
    for (const endMs = scheduler.nowMs + LASTS_MS; scheduler.nowMs < endMs && !life.dead;) {
      await scheduler.sleep(2000);
      answer = await (leader()
        ?.leader.propose(() => ({ summary: '', steps: [], warnings: [] }), asking)
        .then(
          () => 'a plan',
          (error) => explain(world.expected(error)),
        ) ?? 'nothing');
      if (answer === 'a plan' && scheduler.nowMs - this.lastBeatMs < 10_000 && !world.archive.wasTamperedWith)
        world.fail('rule 8', 'a second set of hosts may restore while the cluster shows that it lives');
      if (isCalm && answer.includes('living cluster')) break;
    }
    // A fault that was set for later may have struck meanwhile.
    isCalm &&= world.upsetMs < life.bornMs && world.hosts.every(({ daemon }) => daemon);
    // Hosts with too few of the voters' names elect no leader to ask.
    isCalm &&= isMajority(voterNames(world.operator.record), setting.expectedNames);
    if (isCalm && !answer.includes('living cluster'))
      world.fail('rule 8', `a second set of hosts asks to restore a healthy cluster, and gets ${answer}`);
    if (isCalm) world.seen.add('a rehearsal is refused');
    life.dead = true;
    this.#isRunning = false;
  }

  #node(name: string, life: Life, nodes: Map<string, ClusterNode>, hasCas: boolean): ClusterNode {
    const { world } = this;
    const { bucket, chance, setting } = world;
    const write = (key: unknown) => {
      // With the record gone before they saw it, or a restore queued for a cluster that is down, writing is right.
      const isAsked = [...bucket.objects.keys()].some((each) => each.endsWith('_command.json'));
      if (!life.dead && node.member.record && !isAsked)
        world.fail('rule 4', `a second set of hosts writes ${key} unasked`);
      life.dead = true;
      return new Promise<never>(() => {});
    };
    const store = Object.assign(Object.create(null), {
      url: bucket.url,
      get: (key) => life.later(5, () => bucket.objects.get(key)),
      listFolders: (prefix) => life.later(5, () => bucket.listFolders(prefix, {})),
      list: (prefix, options) => bucket.list(prefix, options),
      checkConditionalWrites: async () => {},
      put: write,
      delete: write,
    });
    const at = `https://rehearsal.${name}`;
    const content = { diskId: chance.token(), membership: undefined, pristine: true, cloned: false };
    const peer = (other: string): Peer =>
      new Proxy({} as Peer, {
        get:
          (_peer, call) =>
          (...args) =>
            life.later(2, () => nodes.get(other).self[call](...args)),
      });
    const facts = {
      endpoint: at,
      daemonVersion: '0.0.0',
      etcdVersions: VERSIONS,
      certificates: [],
      warnings: [],
    };
    const node: ClusterNode = new ClusterNode({
      level: Math.max(...world.hosts.map(({ level }) => level)),
      name,
      clusterName: 'etcd',
      endpoint: at,
      urls: { peer: [`${at}:2380`], client: [`${at}:2379`], quarantine: [`${at}:3994`] },
      expected: () => yes(setting.expectedNames),
      deadMemberGraceMs: setting.graceMs,
      trustsStore: setting.trustsStore,
      clock: life,
      random: chance,
      log: silentLog,
      peers: {
        names: () => [...nodes.keys()].filter((other) => other !== name),
        get: (other) =>
          nodes.has(other)
            ? peer(other)
            : new Proxy({} as Peer, { get: () => () => Promise.reject(UNKNOWN) }),
      },
      volume: {
        read: async () => content,
        readRecord: async () => undefined,
        writeRecord: () => write('its volume'),
      },
      etcd: {
        state: () => STOPPED,
        client: () => undefined,
        stop: async () => {},
        refuseNewSettings: async () => {},
      },
      work: { restore: { tidy: async () => {} } },
      store,
      verifyCommand: () => undefined,
      servesAt: (host, clusterId) => life.later(5, () => hasCas && world.servesAt(host, clusterId)),
      hostFacts: async () => facts,
      onStoreLoss() {},
      onChange() {},
    } as never);
    return node;
  }
}

const UNKNOWN = new ManagerError('unavailable', 'its address is not known');
const STOPPED = { phase: 'stopped', failures: 0, removed: false, settingsStale: false };
