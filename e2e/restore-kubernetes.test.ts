import { expect } from 'chai';
import { needs } from '../test/parts/needs.js';
import { useClusters } from './harness/cluster.js';
import { ApiServer } from './harness/kubernetes.js';
import { backUp, ctlJson } from './harness/restoring.js';
import { until } from './harness/until.js';

describe('a kube-apiserver that runs throughout', function () {
  needs('kubernetes');
  this.timeout(300_000);
  const create = useClusters();

  it('shows deleted objects back: to a running watch after a prefix restore, and to the next one after a whole restore', async () => {
    const cluster = await (await create({ hosts: 1 })).start();
    const api = await new ApiServer(cluster).start();
    const watchShop = () =>
      api.watch(
        'configmaps',
        '-n',
        'shop',
        '--output-watch-events',
        '-o',
        'jsonpath={.type} {.object.metadata.name};',
      );
    const add = (name) => api.create('configmap', name, '-n', 'shop');
    const deleteAll = () => api.kubectl('delete', '--raw=/api/v1/namespaces/shop/configmaps');
    await api.kubectl('create', 'namespace', 'shop');
    await add('prices');
    const backup = await backUp(cluster);
    const watch = watchShop();
    await until('the watch', () => watch.printed === 'ADDED prices;');

    await deleteAll();
    await ctlJson(cluster, 'restore', backup, '--prefix=/registry/configmaps/shop/', '--yes');
    await until(
      'the same watch to see it',
      () => watch.printed === 'ADDED prices;DELETED prices;ADDED prices;',
    );

    await deleteAll();
    await add('mistake');
    await until('the mistake', () => watch.printed.endsWith('ADDED mistake;'));
    await ctlJson(cluster, 'restore', backup, '--yes');
    // The API server ends every watch before it lists again, and kubectl never opens a second one.
    await until('the old watch to be ended', () => watch.ended);
    expect(watch.printed.split('ADDED mistake;')[1]).not.to.include('prices');
    let next = watchShop();
    const sees = (event) => () => (next = next.ended ? watchShop() : next).printed.includes(event);
    await until('the restored object', sees('ADDED prices;'));
    await add('later');
    await until('a new event', sees('ADDED later;'));
    expect(next.printed).not.to.include('mistake');
  });
});
