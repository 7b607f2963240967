import { expect } from 'chai';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { useClusters, type ClusterOptions, type TestCluster } from './harness/cluster.js';
import { PrivateNetwork } from './harness/private-network.js';
import { until } from './harness/until.js';
import type { Writer } from './harness/writer.js';

const NAMES = { urlHost: '__name__', flags: ['--dns-suffix=internal.test'] };

const SETTINGS: [string, 'IPv4' | 'IPv6', string, ClusterOptions][] = [
  ['names', 'IPv4', '3.4', NAMES],
  ['addresses', 'IPv6', '3.5', {}],
];

for (const [known, family, series, options] of SETTINGS) {
  describe(`members on etcd ${series} with ${family} only, known by their ${known},`, function () {
    needs('root', 'nftables', `etcd ${series}`);
    this.timeout(300_000).bail(true);
    const create = useClusters({ per: 'suite' });
    let network: PrivateNetwork;
    let cluster: TestCluster;
    let writer: Writer;
    after(() => network?.close());

    async function expectEachAtItsAddress() {
      await cluster.untilHealthy();
      await writer.progress();
      const hostOf = ({ name, clientUrl }) =>
        known === 'names' ? `${name}.internal.test` : new URL(clientUrl).hostname;
      const listed = await until('the member list', () => cluster.hosts[0].client().members());
      expect(listed.flatMap(({ peerUrls }) => peerUrls)).to.have.members(
        cluster.hosts.map((host) => `https://${hostOf(host)}:2380`),
      );
      for (const host of cluster.hosts) expect(await writer.lostOn(host.client())).to.eql([]);
      if (known !== 'names') return;
      const lines = cluster.hosts.map((host) => `${host.address}\t${hostOf(host)}`).sort();
      await until('one address for each name in every hosts file', () =>
        cluster.hosts.every(
          (host) =>
            network
              .hostsOf(host)
              .match(/^.*internal\.test$/gm)
              .join() === lines.join(),
        ),
      );
    }

    it('form a cluster', async () => {
      network = await PrivateNetwork.start(family);
      const addresses = Array.from({ length: 3 }, () => network.newAddress());
      cluster = await create({ ...options, addresses, version: etcdVersion(series) });
      for (const host of cluster.hosts) await network.place(host);
      await cluster.start();
      writer = cluster.writer({ everyMs: 150 });
      await expectEachAtItsAddress();
    });

    it('follow one that moves with no quorum, while its old address accepts connections and never answers', async () => {
      const [, b, c] = cluster.hosts;
      await c.powerOff();
      await network.move(b);
      await cluster.until('the outage', ({ health }) => health === 'unavailable');
      b.start();
      await writer.progress();
      c.start();
      await expectEachAtItsAddress();
    });

    if (known !== 'names') return;

    it('all move at once', async () => {
      for (const host of cluster.hosts) await host.powerOff();
      for (const host of cluster.hosts) await network.move(host);
      cluster.peers = cluster.hosts.map(({ name, endpoint }) => `${name}=${endpoint}`).join();
      for (const host of cluster.hosts) host.start();
      await expectEachAtItsAddress();
    });
  });
}
