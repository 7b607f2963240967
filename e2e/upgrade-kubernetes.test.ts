import { expect } from 'chai';
import { needs } from '../test/parts/needs.js';
import { runningVersions } from './harness/changes.js';
import { useClusters } from './harness/cluster.js';
import { ApiServer } from './harness/kubernetes.js';
import { until } from './harness/until.js';

describe('kube-apiserver on etcd 3.4', function () {
  needs('kubernetes', 'etcd 3.4.23', 'etcd 3.5.16');
  this.timeout(400_000);
  const create = useClusters();

  it('serves writes and watches while a changed spec takes etcd to 3.5', async () => {
    const cluster = await (await create({ version: '3.4.23' })).start();
    const api = await new ApiServer(cluster).start();
    const writer = cluster.writer({ everyMs: 100 });
    const created: string[] = [];
    let serial = 0;
    // A create that times out may still have happened, so each try has a name of its own.
    const createOne = () =>
      until('kubectl to create an object', async () => {
        const name = `map-${++serial}`;
        await api.kubectl('create', 'configmap', name);
        return created.push(name);
      });
    await createOne();
    let watch = api.watch('configmaps');
    await until('the watch to begin', () => watch.printed.includes(created[0]));

    await cluster.ctl('configure-cluster', '--etcd-version=3.5.16');
    for (const count of [1, 2, 3]) {
      await cluster.until(
        `${count} on 3.5`,
        ({ members }) => members.filter(({ etcdVersion }) => etcdVersion === '3.5.16').length >= count,
        { everyMs: 500 },
      );
      await createOne();
    }
    await cluster.until('the upgrade', ({ lastOutcome }) => lastOutcome?.result === 'done');
    await createOne();

    expect(await runningVersions(cluster)).to.deep.equal(['3.5.16', '3.5.16', '3.5.16']);
    await until('the watch to have seen every object', () => {
      // As any client does: a starved kube-apiserver may end its watches.
      if (watch.ended) watch = api.watch('configmaps');
      return created.every((name) => watch.printed.includes(name));
    });
    await writer.verify();
  });
});
