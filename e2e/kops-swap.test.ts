import { existsSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { queueRestore } from '../src/store/commands.js';
import { RECORD_KEY } from '../src/store/record-object.js';
import { commandsOf } from '../test/docs/code-blocks.js';
import { readStore } from '../test/kops/double/strict.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { until } from './harness/until.js';
import { Doubles } from './kops/doubles.js';
import { memberIdsOf, setAsideOn } from './kops/readings.js';

const messageOf = (call: Promise<unknown>) =>
  call.then(() => 'it was obeyed').catch(({ message }) => message);

describe("taking over from kOps' daemons, one host at a time", function () {
  this.timeout(240_000);
  this.bail(true);
  const createCluster = useClusters({ per: 'suite' });
  let cluster: TestCluster, doubles: Doubles, a, b, c, writer, ids, backup;

  const stored = () => readStore(cluster.storeDir);
  const queue = () => queueRestore(cluster.store, { backup, spec: stored().spec, wallMs: Date.now() });
  const untilHeld = (pattern: RegExp) =>
    cluster.until('the hold', ({ waitingFor }) => pattern.test(waitingFor));
  const movingIn = () =>
    commandsOf('kops.md', 'Move in', {
      's3://STATE-STORE/CLUSTER/backups/etcd/main': cluster.storeUrl,
      '2026-03-01T10:15:00Z-000042': backup,
    });
  const ignored = ({ warnings }) => warnings.filter((text) => text.includes('will never run'));

  before(async () => {
    cluster = await createCluster({ flags: ['--backup-interval=5s'] });
    doubles = new Doubles(cluster);
    [a, b, c] = cluster.hosts;
    for (const host of [c, b, a]) await doubles.toGo(host);
    await doubles.untilQuiet(a);
    backup = (await doubles.on(a).leader.backUp(a.name)).name;
    ids = await memberIdsOf(a);
    writer = cluster.writer({ everyMs: 100 });
    await writer.progress();
  });

  it('keeps a new Go leader from running a restore that was queued before the swap', async () => {
    await queue();
    await doubles.toOurs(c);
    const { leader } = await doubles.toGo(a);
    await until('the refusal', () => leader.failure.includes('has been queued'));
    const { advice } = await untilHeld(/has been queued/);
    expect(advice[0]).to.contain(`delete-command ${backup}`);
    const [list, remove] = movingIn();
    expect((await cluster.ctl(...list)).stdout).to.include(backup);
    expect((await cluster.ctl(...remove)).code).to.equal(0);
    await doubles.untilQuiet(a);
    expect(leader.changes).to.eql([]);
  });

  it('follows the Go leader, takes its backups, and shows its members', async () => {
    const { name } = await doubles.on(a).leader.backUp(c.name);
    expect(stored().backups.find((each) => each.name === name).clusterSpec).to.eql(stored().spec);
    const status = await cluster.until('three healthy members', ({ health }) => health === 'healthy');
    expect(status.leader).to.equal('etcd-a');
    expect(status.waitingFor).to.match(
      /^etcd-a and etcd-b still run kOps' etcd-manager, so restores.* are held/,
    );
    expect(status.members.map(({ daemonVersion }) => daemonVersion === 'kops')).to.eql([true, true, false]);
  });

  it("refuses an operator's changes, with the reason", async () => {
    for (const request of [
      ['resize', '1'],
      ['restore', backup],
      ['restore', backup, '--prefix=/ledger'],
    ]) {
      const { code, stderr } = await cluster.ctl(...request, '--yes');
      expect([code, stderr.replace(/\s+/g, ' ').includes("still run kOps' etcd-manager")], stderr).to.eql([
        1,
        true,
      ]);
    }
    expect(stored().spec.memberCount).to.equal(3);
  });

  it('discards nothing for a missing marker, and puts it back before the Go leader can see', async () => {
    const double = doubles.on(a);
    await double.betweenCycles(async () => {
      expect(await messageOf(double.leader.order(c.name, 'StopEtcd'))).to.contain('no restore is queued');
      rmSync(path.join(cluster.storeDir, 'control/etcd-cluster-created'));
      expect(await messageOf(double.leader.order(c.name, 'StopEtcd'))).to.contain(
        'no reason to discard data',
      );
      rmSync(path.join(cluster.storeDir, 'control/etcd-cluster-created'));
    });
    await doubles.untilQuiet(a);
    expect([stored().created, double.leader.changes]).to.eql([true, []]);
  });

  it("refuses an order without the leader's token", async () => {
    const header = { cluster_name: 'etcd', leadership_token: 'another' };
    const order = doubles.on(a).call(c.name, 'Reconfigure', { header, quarantined: true });
    expect(await messageOf(order)).to.contain('the sender does not lead');
  });

  it('leads the Go daemons once it has the lowest id, with addresses and backups', async () => {
    await doubles.toOurs(a);
    const follower = doubles.on(b);
    follower.view = follower.memberMap = undefined;
    await until('a cycle of ours', () => follower.view && follower.memberMap?.members.length === 3);
    expect(follower.view.leader.id).to.equal('etcd-a');
    expect(
      follower.memberMap.members
        .map(({ name, addresses }) => `${name}=${addresses}`)
        .sort()
        .join(),
    ).to.equal(cluster.peers);
    const count = stored().backups.length;
    await until('a backup', () => stored().backups.length > count);
    expect(existsSync(path.join(cluster.storeDir, RECORD_KEY))).to.equal(false);
  });

  it('writes its record and elects once all are ours, and never runs what was queued until then', async () => {
    await queue();
    await doubles.toOurs(b);
    const status = await cluster.untilHealthy();
    expect([status.epoch, ignored(status).length]).to.eql([1, 1]);
    const [, , show, history] = movingIn();
    await until('the status', async () =>
      expect((await cluster.ctl(...show)).stdout).to.include('is healthy'),
    );
    expect((await cluster.ctl(...history)).stdout.replace(/\s+/g, ' ')).to.include(
      'taking over the running cluster',
    );
  });

  it('falls back when a Go daemon returns, and ignores what was queued meanwhile as well', async () => {
    const follower = await doubles.toGo(b);
    await untilHeld(/etcd-b still runs/);
    await until('a cycle of ours', () => follower.view?.leader.id === 'etcd-a');
    await queue();
    await doubles.toOurs(b);
    const status = await cluster.untilHealthy();
    expect([status.epoch, ignored(status).length]).to.eql([1, 2]);
  });

  it('has lost no write, changed no member and set nothing aside', async () => {
    await writer.verify();
    expect(await memberIdsOf(a)).to.eql(ids);
    expect(cluster.hosts.flatMap(setAsideOn)).to.eql([]);
    doubles.expectNoCrash();
  });
});
