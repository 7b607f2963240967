// The stories as a mocha file, for run.ts to start once for each of them.
import { useClusters } from '../harness/cluster.js';
import { CheckedCluster } from './checked-cluster.js';
import { storiesFor } from './stories.js';

const { folder, versions } = JSON.parse(process.env.VERSION_MATRIX);

describe('etcd', function () {
  this.timeout(0);
  const create = useClusters();
  const flags = [`--etcd-bin-dir=${folder}`];
  for (const { title, play } of storiesFor(versions))
    it(title, () =>
      play(async (options) => new CheckedCluster(await (await create({ ...options, flags })).start())),
    );
});
