import { readdirSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import type { TestHost } from './harness/host.js';
import { until } from './harness/until.js';

/** The host must come back as a new member of the same cluster, with every acknowledged write. */
async function expectReplaced(cluster: TestCluster, host: TestHost, damage: () => unknown) {
  const writer = cluster.writer({ everyMs: 150 });
  await writer.progress();
  const before = await host.client().status();
  await damage();
  await cluster.until('the loss to show', async ({ members }) => {
    const listed = await cluster.hosts
      .find((other) => other !== host)
      .client()
      .members();
    return members.length === 3 && listed.every(({ id }) => id !== before.memberId);
  });
  await cluster.untilHealthy();
  await writer.verify();
  const after = await until('its etcd to answer', () => host.client().status());
  expect(after).to.include({ clusterId: before.clusterId, isLearner: false });
  expect(await host.client().members()).to.have.length(3);
}

async function follower(cluster: TestCluster): Promise<TestHost> {
  const leader = await cluster.leader();
  return cluster.hosts.findLast((host) => host !== leader);
}

const WHO = { leader: (cluster: TestCluster) => cluster.leader(), follower };

const DAMAGE = {
  async 'comes back with a blank disk'(host: TestHost) {
    await host.wipe();
    host.start();
  },
  "has etcd's data deleted under its daemon"({ dataDir }: TestHost) {
    rmSync(path.join(dataDir, 'data'), { recursive: true, maxRetries: 5 });
  },
  'has its whole volume emptied under its daemon'({ dataDir }: TestHost) {
    for (const name of readdirSync(dataDir))
      rmSync(path.join(dataDir, name), { recursive: true, force: true, maxRetries: 5 });
  },
};

/** kubernetes.test.ts gives each member a blank disk on 3.5. */
const STORIES: Record<string, [keyof typeof WHO, keyof typeof DAMAGE][]> = {
  '3.3': [['leader', 'comes back with a blank disk']],
  '3.4': [
    ['follower', 'comes back with a blank disk'],
    ['leader', "has etcd's data deleted under its daemon"],
    ['follower', 'has its whole volume emptied under its daemon'],
  ],
};

for (const [series, stories] of Object.entries(STORIES)) {
  describe(`three members on etcd ${series}`, function () {
    needs(`etcd ${series}`);
    this.timeout(300_000).bail(true);
    const create = useClusters({ per: 'suite' });
    let cluster: TestCluster;

    it('form a cluster', async () => {
      cluster = await (await create({ version: etcdVersion(series) })).start();
      const { members } = await cluster.status();
      expect(members.map(({ role, etcdVersion }) => `${role} ${etcdVersion.slice(0, 3)}`)).to.eql(
        Array(3).fill(`voter ${series}`),
      );
    });

    for (const [who, damage] of stories) {
      it(`replace a ${who} that ${damage}`, async () => {
        const host = await WHO[who](cluster);
        await expectReplaced(cluster, host, () => DAMAGE[damage](host));
      });
    }
  });
}
