import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { open } from 'node:fs/promises';
import { createServer } from 'node:net';
import path from 'node:path';
import { expect } from 'chai';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { PORTS, TestHost } from './harness/host.js';
import { untilShown } from './harness/shown.js';
import { until } from './harness/until.js';
import type { Writer } from './harness/writer.js';

describe('three daemons and a spare', function () {
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let writer: Writer;
  const stateOf = (status, name: string) => status.members.find((member) => member.name === name).state;
  const untilThreeServe = () =>
    cluster.until('three to serve', ({ members }) => members.filter(({ healthy }) => healthy).length === 3);

  it('form a cluster of the three lowest names', async () => {
    cluster = await (await create({ hosts: 4, memberCount: 3 })).start();
    writer = cluster.writer({ everyMs: 150 });
    expect((await cluster.status()).members.map(({ role }) => role)).to.eql([
      'voter',
      'voter',
      'voter',
      'none',
    ]);
    expect(cluster.host('etcd-d').etcdPid()).to.equal(undefined);
  });

  it('start an etcd again that was killed', async () => {
    const host = cluster.host('etcd-b');
    const { memberId } = await host.client().status();
    const pid = host.etcdPid();
    process.kill(pid, 'SIGKILL');
    await until('another etcd', () => (host.etcdPid() ?? pid) !== pid);
    await cluster.untilHealthy();
    expect(await until('an answer', () => host.client().status())).to.include({ memberId });
  });

  it('adopt the running etcd after a crash', async () => {
    const host = await cluster.leader();
    const pid = host.etcdPid();
    await host.stop('SIGKILL');
    await until('its etcd to serve alone', () => host.client().linearizableRevision());
    await cluster.until(
      'a new leader',
      ({ leader, health }) => leader && leader !== host.name && health === 'degraded',
    );
    await cluster.start();
    expect(host.etcdPid()).to.equal(pid);
    expect(host.log()).to.include(`adopted the running etcd (pid ${pid})`);
  });

  it('stop etcd on SIGTERM', async () => {
    const host = cluster.host('etcd-c');
    expect(await host.stop()).to.equal(0);
    expect(host.etcdPid()).to.equal(undefined);
    await cluster.start();
  });

  it('stop the etcd that an earlier daemon left, on a SIGTERM that comes as they start', async () => {
    const host = cluster.host('etcd-c');
    expect(await host.stop('SIGUSR2')).to.equal(0);
    expect(host.etcdPid()).to.be.a('number');
    // The daemon waits on this pipe for its settings, by which time it listens for signals.
    const settings = path.join(cluster.dir, 'settings');
    execFileSync('mkfifo', [settings]);
    host.flags = [`--env-file=${settings}`];
    host.start();
    const pipe = await open(settings, 'w');
    const ended = host.stop();
    await pipe.close();
    expect([await ended, host.etcdPid()]).to.eql([0, undefined]);
    host.flags = [];
  });

  it('show the error of an etcd that keeps failing, and go on trying', async () => {
    const host = cluster.host('etcd-c');
    const squatter = createServer((socket) => socket.destroy()).listen(PORTS.client, host.address);
    try {
      await once(squatter, 'listening');
      host.start();
      await cluster.until('the error', (status) => /address already in use/.test(stateOf(status, host.name)));
      await untilShown(cluster, 3, 'address already in use');
    } finally {
      squatter.close();
    }
    await cluster.untilHealthy();
  });

  it('replace nobody while paused', async () => {
    expect((await cluster.ctl('pause')).code).to.equal(0);
    await cluster.host('etcd-c').powerOff();
    for (const host of cluster.hosts.filter(({ name }) => name !== 'etcd-c')) {
      host.flags.push('--dead-member-grace=1s');
      await host.stop('SIGUSR2');
      host.start();
    }
    await cluster.until(
      'a leader that holds still',
      ({ leader, waitingFor }) => leader && /paused/.test(waitingFor),
    );
    await writer.progress(15);
    await untilShown(cluster, 3, 'etcd-manager-ctl resume');
    const listed = await cluster.host('etcd-a').client().members();
    expect(listed.map(({ name }) => name)).to.have.members(['etcd-a', 'etcd-b', 'etcd-c']);
  });

  it('give the seat of a voter that is past its grace to the spare', async () => {
    expect((await cluster.ctl('resume')).code).to.equal(0);
    await untilThreeServe();
    const { members } = await cluster.untilHealthy();
    expect(members.map(({ role }) => role)).to.eql(['voter', 'voter', 'none', 'voter']);
  });

  it('make a spare of the replaced voter when it returns', async () => {
    cluster.host('etcd-c').start();
    await cluster.until('its data to be set aside', (status) => /blank/.test(stateOf(status, 'etcd-c')));
    // With so short a grace, a spare would take the seat of any voter that is slow to answer.
    await cluster.host('etcd-c').powerOff();
    await cluster.untilHealthy();
    await writer.verify(['etcd-a', 'etcd-b', 'etcd-d'].map((name) => cluster.host(name).client()));
  });

  it('tell all of that in the history', async () => {
    const { stdout } = await cluster.ctl('history');
    expect(stdout.replace(/\s+/g, ' ')).to.match(
      /forming a new cluster.*paused.*resumed.*removing etcd-c.*adding etcd-d as a learner.*etcd-d is a voter/,
    );
  });

  it("report a second daemon under a voter's name, and do not take its blank disk for a loss", async () => {
    const { members, leader } = await cluster.untilHealthy();
    const original = cluster.host(members.find(({ name, role }) => role === 'voter' && name !== leader).name);
    const before = await original.client().members();
    const twin = new TestHost(cluster, 'twin', cluster.newAddress());
    cluster.onClose(() => twin.powerOff());
    twin.flags = [`--name=${original.name}`];
    twin.start();

    const status = await cluster.until(
      'the clash',
      ({ health, warnings }) => health === 'healthy' && /two daemons/.test(warnings.join()),
    );
    expect(status.members.find(({ name }) => name === original.name).endpoint).to.equal(original.endpoint);
    expect(twin.log()).not.to.include('leads in term');
    expect(status.warnings.join()).to.include(original.endpoint).and.include(twin.endpoint);
    expect(await original.client().members()).to.have.deep.members(before);
  });
});
