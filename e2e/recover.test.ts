import { renameSync } from 'node:fs';
import { expect } from 'chai';
import { commandsOf } from '../test/docs/code-blocks.js';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import type { TestHost } from './harness/host.js';
import { backUp, ctlJson, put, recordOf, valuesOn } from './harness/restoring.js';
import { until } from './harness/until.js';

/** Safety rule 1: only a daemon that has asked for two seconds in vain may start etcd on the old data. */
async function expectSetAsideUnstarted(host: TestHost, epoch: number) {
  await until('its old data to be set aside', () => host.log().includes(`moved on to epoch ${epoch}`));
  const lines = host.log().split('\n');
  const [listens, ...later] = lines.slice(lines.findLastIndex((line) => line.includes('listens on')));
  const timeOf = (line: string) => Date.parse(line.split(' ')[0]);
  for (const line of later.filter((each) => each.includes('started etcd')))
    expect(timeOf(line) - timeOf(listens), line).to.be.at.least(2000);
}

describe('a cluster that loses most of its hosts', function () {
  needs('etcd 3.4');
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;

  it('waits for them, says so, and lets the recover be cancelled or overtaken by their return', async () => {
    cluster = await (await create({ version: etcdVersion('3.4'), flags: ['--journal-interval=0'] })).start();
    const [, b, c] = cluster.hosts;
    expect((await cluster.ctl('recover', '--yes')).stderr).to.include('the cluster has a quorum');
    await Promise.all([b.powerOff(), c.powerOff()]);
    await cluster.until('advice', ({ advice }) => advice.join().includes('--lost'));
    const waitsForThem = ({ waitingFor }) => waitingFor.startsWith('etcd-b and etcd-c could still serve');

    const cancelled = cluster.ctl('recover', '--yes');
    await cluster.until('the wait', waitsForThem);
    await ctlJson(cluster, 'cancel', '--yes');
    expect((await cancelled).code).to.equal(1);
    expect((await recordOf(cluster)).voters).to.have.length(3);

    const overtaken = cluster.ctl('recover', '--yes');
    await cluster.until('the wait', waitsForThem);
    await cluster.start();
    expect((await overtaken).stdout).to.include('cancelled: enough members are back');
    expect(await recordOf(cluster)).to.include({ epoch: 1 });
  });

  it('recovers every write that its survivor acknowledged, and takes the old members back as new ones', async () => {
    const [a, b, c] = cluster.hosts;
    const writer = cluster.writer({ everyMs: 5 });
    await writer.progress(20);
    await writer.stop();
    expect(await writer.lostOn(a.client())).to.eql([]);
    await Promise.all(cluster.hosts.map((host) => host.powerOff()));
    a.start();
    await cluster.until('its daemon', ({ members }) => members[0]?.state.includes('quorum'));
    const [recover] = commandsOf('disasters.md', 'Most hosts are lost');
    const { plan, outcome } = await ctlJson(cluster, ...recover, '--yes');
    expect(plan.warnings.join()).to.include('destroy etcd-b and etcd-c');
    expect(outcome.message).to.include('from etcd-a');
    expect(await writer.lostOn(a.client())).to.eql([]);
    await put(a, 'state', 'new');

    // They cannot reach the store, so only the new member tells them of the new epoch.
    renameSync(cluster.storeDir, `${cluster.storeDir}.away`);
    for (const host of [b, c]) host.start();
    for (const host of [b, c]) await expectSetAsideUnstarted(host, 2);
    renameSync(`${cluster.storeDir}.away`, cluster.storeDir);
    await cluster.untilHealthy();
    expect(await valuesOn(cluster.hosts, 'state')).to.eql(['new', 'new', 'new']);
  });

  it('restores on one host once the others are declared lost, and they learn of it from the store alone', async () => {
    const [a, b, c] = cluster.hosts;
    const name = await backUp(cluster);
    await put(a, 'state', 'newer');
    await Promise.all([b.powerOff(), c.powerOff()]);
    await cluster.until('no leader', ({ leader }) => !leader);
    const restoring = cluster.ctl('restore', name, '--yes');
    await cluster.until('the wait', ({ waitingFor }) => waitingFor.includes('could still serve'));
    expect((await cluster.ctl('member', 'lost', 'etcd-x', '--yes')).stderr).to.include(
      '"etcd-x" is not a voter',
    );
    const [declare] = commandsOf('disasters.md', 'A restore waits for hosts that are gone');
    await ctlJson(cluster, ...declare, '--yes');
    expect((await restoring).code).to.equal(0);

    await a.powerOff();
    for (const host of [b, c]) host.start();
    for (const host of [b, c]) await expectSetAsideUnstarted(host, 3);
    await cluster.start();
    expect(await valuesOn(cluster.hosts, 'state')).to.eql(['new', 'new', 'new']);
  });

  it('restores without waiting for the hosts that --lost names, and serves without them', async () => {
    const [a, b, c] = cluster.hosts;
    const name = await backUp(cluster);
    await put(a, 'state', 'newer');
    await Promise.all([b.powerOff(), c.powerOff()]);
    await cluster.until('no leader', ({ leader }) => !leader);
    const { plan } = await ctlJson(cluster, 'restore', name, '--lost', 'etcd-b,etcd-c', '--yes');
    expect(plan.warnings.join()).to.include('destroy etcd-b and etcd-c');
    expect(await valuesOn([a], 'state')).to.eql(['new']);
    await put(a, 'state', 'alone');
    expect(await recordOf(cluster)).to.include({ epoch: 4 });
  });
});
