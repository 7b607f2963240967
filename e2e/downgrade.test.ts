import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { setDowngrade } from '../src/member/versions.js';
import { commandsOf } from '../test/docs/code-blocks.js';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { change, runningVersions } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { untilShown } from './harness/shown.js';
import { until } from './harness/until.js';
import type { Writer } from './harness/writer.js';

describe('three members on the newest etcd 3.5, under a writer', function () {
  needs('etcd 3.4.23', 'etcd 3.5.16', 'etcd >3.5.16 <3.6', 'etcdutl');
  this.timeout(300_000);
  this.bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let writer: Writer;

  before(async () => void (cluster = await (await create({ version: etcdVersion('3.5') })).start()));
  beforeEach(() => void (writer = cluster.writer({ everyMs: 100 })));

  it('hold new settings and an older patch while one is down, and roll both out when it is back', async () => {
    const [a, b, c] = cluster.hosts;
    const pids = [a.etcdPid(), b.etcdPid()];
    await until(
      'leave to stop',
      async () => (await cluster.ctl('status', '--can-stop', 'etcd-c')).code === 0,
    );
    await c.powerOff();
    for (const host of cluster.hosts) host.env.ETCD_SNAPSHOT_COUNT = '12345';
    await a.stop('SIGUSR2');
    a.start();
    await cluster.ctl('configure-cluster', '--etcd-version=3.5.16');
    const { pending } = await cluster.until(
      'both changes to wait for etcd-c',
      (status) =>
        status.leader && status.pending.filter(({ reason }) => reason.includes('etcd-c')).length >= 2,
    );
    expect(pending.map(({ kind }) => kind)).to.include.members(['upgrade', 'settings']);
    await untilShown(cluster, 3, 'downgrade to etcd 3.5.16: no other voter may stop; etcd-c');
    expect((await cluster.ctl('status', '--can-stop', 'etcd-b')).code).to.equal(1);
    await writer.progress();
    expect([a.etcdPid(), b.etcdPid()]).to.deep.equal(pids);

    c.start();
    await cluster.until('the downgrade', ({ lastOutcome }) => lastOutcome?.result === 'done');
    expect(await runningVersions(cluster)).to.deep.equal(['3.5.16', '3.5.16', '3.5.16']);
    await writer.verify();
  });

  it('restart only the member whose settings have changed', async () => {
    const [a, b, c] = cluster.hosts;
    const pids = [a.etcdPid(), c.etcdPid()];
    const hasSetting = () => readFileSync(`/proc/${b.etcdPid()}/environ`, 'utf8').includes('COUNT=12345');
    expect(hasSetting()).to.equal(false);
    await b.stop('SIGUSR2');
    b.start();
    await until('etcd to restart with the setting', hasSetting);
    await cluster.untilHealthy();
    expect([a.etcdPid(), c.etcdPid()]).to.deep.equal(pids);
    await writer.verify();
  });

  it('replace a lost disk while etcd has a downgrade enabled, which keeps every joiner out', async () => {
    const [a, , c] = cluster.hosts;
    const { memberId } = await c.client().status();
    await until('the downgrade', () => setDowngrade(a.client(), '3.4.0').then(() => true));
    await c.wipe();
    c.start();
    await until('etcd-c to serve again', () => c.client().linearizableRevision());
    await cluster.untilHealthy();
    expect((await c.client().status()).memberId).not.to.equal(memberId);
    await writer.verify();
  });

  it('go back to 3.4 by a copy that keeps keys and leases, at a higher revision', async () => {
    const client = cluster.hosts[0].client();
    const key = Buffer.from('/leased');
    const { ID } = await until('a lease', () => client.raw.leaseClient.leaseGrant({ TTL: 3600 }));
    const { header } = await until('a write', () => client.raw.kv.put({ key, lease: ID }));
    const { plan } = await change(cluster, commandsOf('upgrades.md', 'Downgrade etcd')[0]);
    expect(plan.warnings.join()).to.include('clients are not served during the copy');
    await cluster.untilHealthy();
    expect(await runningVersions(cluster)).to.deep.equal(['3.4.23', '3.4.23', '3.4.23']);
    const read = await until('a read', () => client.raw.kv.range({ key }));
    expect(read.kvs[0].lease).to.equal(ID);
    expect(Number(read.header.revision)).to.be.above(Number(header.revision) + 1e9);
    expect(Number((await client.raw.leaseClient.leaseTimeToLive({ ID })).TTL)).to.be.above(0);
    await writer.verify();
  });
});
