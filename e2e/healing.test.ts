import { expect } from 'chai';
import { useClusters } from './harness/cluster.js';

describe('a cluster of three', function () {
  this.timeout(300_000);
  const create = useClusters();

  it('replaces a member whose disk came back blank', async () => {
    const cluster = await (await create()).start();
    const writer = cluster.writer();
    await writer.progress();
    const host = await cluster.leader();
    const before = await host.client().status();
    await host.wipe();
    await cluster.start();
    await writer.verify();
    const after = await host.client().status();
    expect(after.clusterId).to.equal(before.clusterId);
    expect(after.memberId).not.to.equal(before.memberId);
  });
});
