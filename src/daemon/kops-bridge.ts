import type { ServedDaemon } from '../api/request-router.js';
import { valueOf } from '../cluster/known.js';
import type { Peers } from '../cluster/peer.js';
import type { Binaries } from '../etcd/binaries.js';
import { reportOfGoDaemon } from '../kops/go-report.js';
import type { Link } from '../kops/link.js';
import { MixedCluster } from '../kops/mixed-cluster.js';
import { isUnimplemented } from '../api/grpc-errors.js';
import type { HostVolume } from '../volumes/provider.js';
import type { DaemonContext } from './context.js';

interface DaemonParts extends ServedDaemon {
  context: DaemonContext;
  hostVolume: HostVolume;
  binaries: Binaries;
}

/**
 * The daemon's node is not made yet, and is used only later. `peers` is the mesh as the node should see it: it
 * notices Go daemons, and reports on their behalf.
 */
export function bridgeToKops(daemon: DaemonParts): { mixed: MixedCluster; peers: Peers } {
  const { context, self, mesh } = daemon;
  const { options, platform, certificates, store, clock, random, log } = context;
  const link: Link = {
    self,
    book: daemon.discovery.book,
    heard: (address) => mesh.heard(address),
    call: (...call) => mesh.call(...call),
  };
  const mixed = new MixedCluster({
    clusterName: options.clusterName,
    backupIntervalMs: options.backupIntervalMs,
    tuning: options.tuning,
    store,
    archive: context.archive,
    clock,
    random,
    log,
    link,
    layout: daemon.volume.layout,
    binaries: daemon.binaries,
    expectedNames: () => valueOf(platform.expected(daemon.hostVolume)),
    member: () => daemon.node.member,
    client: () => daemon.etcd.client(),
    readAuth: () => daemon.etcd.auth(),
    onChange: () => daemon.node.outsideChanged(),
  });

  /** The calls that our daemons make anyway show up a Go daemon, so none is made to look for one. */
  async function noticing<T>(name: string, call: Promise<T>): Promise<T> {
    try {
      return await call;
    } catch (error) {
      if (isUnimplemented(error) && mixed.known.kindOf(name) !== 'go') await mixed.pinger.ping(name);
      throw error;
    }
  }

  const peers: Peers = {
    names: () => mesh.names(),
    get(name) {
      const peer = mesh.get(name);
      return {
        ...peer,
        lease: (request) => noticing(name, peer.lease(request)),
        fetchRecord: (have) => noticing(name, peer.fetchRecord(have)),
        // An observation with a fence is one that our leader will act on, and only our daemons obey it.
        report: (fence) =>
          !fence && mixed.known.kindOf(name) === 'go'
            ? reportOfGoDaemon(name, { link, clock, etcdCredentials: () => certificates.etcdClient() })
            : noticing(name, peer.report(fence)),
      };
    },
  };
  return { mixed, peers };
}
