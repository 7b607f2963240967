import { expect } from 'chai';
import { needs } from '../test/parts/needs.js';
import { useClusters } from './harness/cluster.js';
import { ApiServer } from './harness/kubernetes.js';
import { until } from './harness/until.js';

const PREFIX = '/registry/configmaps/default/';

describe('kube-apiserver on a cluster of three', function () {
  needs('kubernetes', 'etcd 3.5');
  this.timeout(400_000);
  const create = useClusters();

  it('keeps its objects through the loss of each host and its disk in turn', async () => {
    const cluster = await (await create()).start();
    const api = await new ApiServer(cluster).start();
    const created: string[] = [];
    let serial = 0;
    // A create that times out may still have happened, so each try has a name of its own.
    const createOne = () =>
      until('kubectl to create an object', async () => {
        const name = `map-${++serial}`;
        await api.kubectl('create', 'configmap', name, '--from-literal=key=value');
        return created.push(name);
      });

    const writer = cluster.writer({ everyMs: 150 });
    await createOne();
    for (const host of cluster.hosts) {
      const { clusterId, memberId } = await host.client().status();
      await host.wipe();
      await createOne();
      await cluster.start();
      expect(await until('its etcd', () => host.client().status()))
        .to.include({ clusterId })
        .and.not.include({ memberId });
    }
    await writer.verify();
    expect(await until('a list', () => api.configMaps())).to.include.members(created);
    // kube-apiserver may have answered from its cache.
    for (const host of cluster.hosts) {
      const range = { key: Buffer.from(PREFIX), range_end: Buffer.from(`${PREFIX}~`), keys_only: true };
      const { kvs } = await until('a read', () => host.client().raw.kv.range(range));
      expect(kvs.map(({ key }) => key.toString().slice(PREFIX.length))).to.include.members(created);
    }
  });
});
