import { expect } from 'chai';
import { commandsOf } from '../test/docs/code-blocks.js';
import { needs } from '../test/parts/needs.js';
import { change, historyOf, refusalOf, runningVersions } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { EtcdFolder } from './harness/etcd-folder.js';
import { ctlJson } from './harness/restoring.js';
import { untilShown } from './harness/shown.js';
import { until } from './harness/until.js';
import type { Writer } from './harness/writer.js';

const [OLD, MIDDLE, NEW] = ['3.3.15', '3.4.23', '3.5.16'];

describe('three members on etcd 3.3, under a writer', function () {
  needs('etcd 3.3.15', 'etcd 3.4.23', 'etcd 3.5.16');
  this.timeout(300_000);
  this.bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let folders: EtcdFolder[];
  let writer: Writer;
  const pids = () => cluster.hosts.map((host) => host.etcdPid());

  before(async () => {
    cluster = await create({ version: OLD });
    folders = cluster.hosts.map((host) => new EtcdFolder(host, [OLD, MIDDLE, NEW]));
    await cluster.start();
  });
  beforeEach(() => void (writer = cluster.writer({ everyMs: 100 })));
  afterEach(() => writer.stop());

  it('stop nothing while a host lacks a binary, or has the wrong one', async () => {
    const before = pids();
    expect(await refusalOf(cluster, ['upgrade', '3.6.5'])).to.include('3.3.15 → 3.4.23 → 3.5.26 → 3.6.5');
    folders[1].remove(NEW);
    expect(await refusalOf(cluster, ['upgrade', NEW])).to.include('etcd 3.5.16 is not installed on etcd-b');
    folders[1].install(NEW, { actually: MIDDLE });
    folders[2].remove(OLD);
    expect(await refusalOf(cluster, ['upgrade', NEW])).to.include(
      'etcd 3.3.15 is no longer installed on etcd-c',
    );
    folders[2].install(OLD);
    const { outcome } = await change(cluster, ['upgrade', NEW], 'failed');
    expect(outcome.message).to.include('on etcd-b, the binary in etcd-v3.5.16/ is etcd 3.4.23');
    folders[1].install(NEW);
    expect(pids()).to.deep.equal(before);
    await writer.verify();
  });

  it('take back a member that fails on the new version, and the others on request', async () => {
    folders[2].installFailing(MIDDLE);
    const { outcome } = await change(cluster, ['upgrade', MIDDLE], 'failed');
    expect(outcome.message).to.match(
      /etcd-c failed on etcd 3.4.23 \(.*out of luck.*\), and is back on 3.3.15/,
    );
    await untilShown(cluster, 0, '`etcd-manager-ctl upgrade 3.3.15` goes back');
    folders[2].install(MIDDLE);
    await change(cluster, ['upgrade', OLD]);
    expect(await runningVersions(cluster)).to.deep.equal([OLD, OLD, OLD]);
    await writer.verify();
  });

  it('reach 3.5 in one request, although the leader is killed after the first member', async () => {
    const [dryRun, upgrade] = commandsOf('upgrades.md', 'Upgrade etcd', { '3.5.30': NEW });
    expect((await until('the plan', () => ctlJson(cluster, ...dryRun))).outcome).to.equal(null);
    const earlier = (await historyOf(cluster)).length;
    const logged = cluster.hosts.map((host) => host.log().length);
    const followed = change(cluster, upgrade);
    const leader = await until(
      'a first member on 3.4',
      () => cluster.hosts.find((host, index) => host.log().includes('serves on etcd 3.4.23', logged[index])),
      { everyMs: 50 },
    );
    await leader.stop('SIGKILL');
    await cluster.until('another leader', (status) => status.leader && status.leader !== leader.name);
    leader.start();
    const { plan, outcome } = await followed;
    expect(plan.steps.join('\n')).to.match(/backup[^]*on etcd 3.4.23[^]*rise to 3.4[^]*on etcd 3.5.16/);
    expect(outcome.advice.join()).to.include('etcd 3.5.16 has known faults');

    expect(await runningVersions(cluster)).to.deep.equal([NEW, NEW, NEW]);
    expect(await until('the version', () => leader.client().clusterVersion())).to.equal('3.5.0');
    const history = (await historyOf(cluster)).slice(earlier).join('\n');
    const backup = /the backup before the upgrade is (\S+)\n[^]*restarting/.exec(history)[1];
    expect((await cluster.ctl('list-backups')).stdout).to.include(backup);
    await writer.verify();
  });
});
