import { expect } from 'chai';
import { writeSpec } from '../src/store/control-files.js';
import { commandsOf } from '../test/docs/code-blocks.js';
import { readStore } from '../test/kops/double/strict.js';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { change } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { until } from './harness/until.js';
import { Doubles } from './kops/doubles.js';
import { memberIdsOf, put, setAsideOn, valueOn } from './kops/readings.js';

describe("giving a cluster back to kOps' daemons, and taking it again", function () {
  needs('etcd 3.4', 'etcd 3.5');
  this.timeout(240_000);
  this.bail(true);
  const createCluster = useClusters({ per: 'suite' });
  const version = etcdVersion('3.5');
  let cluster: TestCluster, doubles: Doubles, a, b, c, backup;

  async function ctl(...args: string[]) {
    const { code, stderr } = await cluster.ctl(...args);
    expect(code, stderr).to.equal(0);
  }

  before(async () => {
    cluster = await createCluster({ version: etcdVersion('3.4') });
    doubles = new Doubles(cluster);
    [a, b, c] = cluster.hosts;
    await cluster.start();
  });

  it('leaves volumes and a store that a Go daemon takes as they are, after a restore and an upgrade', async () => {
    await put(a, '/probe', 'backed up');
    await ctl('backup', 'create');
    backup = readStore(cluster.storeDir).backups.at(-1).name;
    await ctl('restore', backup, '--yes');
    await change(cluster, ['upgrade', version]);
    await cluster.untilHealthy();
    for (const check of commandsOf('kops.md', "Go back to kOps' etcd-manager"))
      await until(`${check} to pass`, () => ctl(...check).then(() => true));
    const ids = await memberIdsOf(a);
    const { leader } = await doubles.toGo(a);
    await doubles.untilQuiet(a);
    expect([leader.changes, await valueOn(a, '/probe'), await memberIdsOf(a)]).to.eql([[], 'backed up', ids]);
  });

  it('follows a Go leader through a restore that an operator queues', async () => {
    await put(a, '/probe', 'later');
    await ctl('restore-backup', backup);
    const { leader } = await doubles.toGo(a);
    await doubles.untilQuiet(a);
    expect(leader.changes).to.eql(['restore', 'open']);
    for (const host of cluster.hosts) expect(await valueOn(host, '/probe')).to.equal('backed up');
  });

  it('takes over what the Go leader restored, with nothing set aside', async () => {
    await doubles.toGo(c);
    await doubles.untilQuiet(a);
    const before = [await memberIdsOf(a), cluster.hosts.map(setAsideOn)];
    await put(a, '/probe', 'under Go');
    for (const host of [c, a]) await doubles.toOurs(host);
    expect((await cluster.untilHealthy()).epoch).to.equal(3);
    expect([await memberIdsOf(a), cluster.hosts.map(setAsideOn)]).to.eql(before);
    expect(await valueOn(b, '/probe')).to.equal('under Go');
  });

  it('takes over what Go daemons shrank to one member, though the record names three voters', async () => {
    for (const host of [c, b]) await doubles.toGo(host);
    await doubles.stop(a);
    await writeSpec(cluster.store, { memberCount: 1, etcdVersion: version });
    await doubles.toGo(a);
    await doubles.untilQuiet(a);
    const before = [await memberIdsOf(a), setAsideOn(a)];
    expect(before[0]).to.have.length(1);
    // The double kills etcd, which forgets the last removal unless an entry has followed it.
    await a.client().alarms();
    for (const host of [b, c]) await doubles.stop(host);
    await doubles.toOurs(a);
    await cluster.untilHealthy();
    expect([await memberIdsOf(a), setAsideOn(a)]).to.eql(before);
    expect(await valueOn(a, '/probe')).to.equal('under Go');
    doubles.expectNoCrash();
  });
});
