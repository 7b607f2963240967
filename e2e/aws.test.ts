import { appendFileSync, readFileSync } from 'node:fs';
import { expect } from 'chai';
import { AwsCluster, DNS_SUFFIX, VOLUME_MIB } from '../test/aws-bed/cluster.js';
import { ec2, field } from '../test/aws-bed/moto.js';
import { untilOrExplain } from '../test/aws-bed/programs.js';
import { needs } from '../test/parts/needs.js';
import { Writer } from './harness/writer.js';

const policyActions = (name) =>
  JSON.parse(readFileSync(`systemd/${name}.json`, 'utf8')).Statement.flatMap(({ Action }) => Action);
const isWhole = ({ health, members }) => health === 'healthy' && members.length === 3;

describe('three instances on AWS', function () {
  needs('root', 'moto', 'minio', 'etcd 3.5');
  this.timeout(300_000);
  this.bail(true);
  let cluster, bed, zone, eni, allocationId, a, b, c;

  before(async () => {
    cluster = await AwsCluster.start(3);
    bed = cluster.bed;
    bed.front.allowed = new Set(['iam-policy', 'iam-policy-optional'].flatMap(policyActions));
    zone = await bed.hostedZone('example.test');
    cluster.flags = [`--route53-zone-id=${zone.id}`];
  });
  after(() => bed?.close());

  const volume = (name, tags = {}) => bed.volume(`${name}/a,b,c`, { zone: name, sizeMib: VOLUME_MIB, tags });
  const eventually = (what, probe) => untilOrExplain(what, probe, () => cluster.log, 250);
  const memberIds = () =>
    eventually('the members', async () =>
      (await cluster.etcd(a.address).members()).map(({ id }) => id).sort(),
    );
  async function doctor(instance) {
    const { exit, stdout, stderr } = await cluster.ctl(instance, 'doctor', '-o', 'json');
    expect(stdout, stderr).to.not.equal('');
    return { exit, ...Object.fromEntries(JSON.parse(stdout).checks.map((each) => [each.check, each])) };
  }

  it('says what it waits for while there is no volume', async () => {
    a = await cluster.launch('a');
    const status = await cluster.statusWhen(a, 'a reason', ({ waitingFor }) =>
      /no volume in us-east-1a/.test(waitingFor),
    );
    expect(status.health).to.equal('unavailable');
    const asked = await cluster.ctl(a, 'status');
    expect([asked.exit, asked.stderr]).to.eql([4, '']);
    expect(asked.stdout).to.contain('no volume in us-east-1a');
    const report = await doctor(a);
    expect(report.tags).to.include({ result: 'failed', fix: 'create and tag one, or correct --volume-tag' });
    expect([report.exit, report.mount.result, report.store.result]).to.eql([1, 'skipped', 'ok']);
  });

  it('forms from tags alone, with a network interface on one member and an Elastic IP on another', async () => {
    eni = await bed.networkInterface();
    allocationId = field(await ec2('AllocateAddress', { Domain: 'vpc' }), 'allocationId');
    await volume('a');
    await volume('b', { 'etcd-manager/network-interface-id': eni.id });
    await volume('c', { 'etcd-manager/eip-allocation-id': allocationId });
    [b, c] = [await cluster.launch('b'), await cluster.launch('c')];
    const { members } = await cluster.statusWhen(a, 'a healthy cluster', isWhole);
    expect(members.map(({ name, zone, endpoint }) => `${name} ${zone} ${endpoint}`)).to.eql([
      `etcd-a us-east-1a ${a.address}:3996`,
      `etcd-b us-east-1b ${eni.address}:3996`,
      `etcd-c us-east-1c ${c.address}:3996`,
    ]);
    // etcd checks a peer's source address, which for etcd-b is not the address that it listens on.
    const etcdLog = await a.machine.run('sh', '-c', 'cat $(find /mnt -name etcd.log)');
    expect(etcdLog.split('\n').filter((line) => /rejected connection.*does not match/.test(line))).to.eql([]);
    await eventually('three records', async () => (await zone.records()).length === 3);
  });

  it("passes doctor's checks", async () => {
    // These depend on the machine that runs the test.
    const ofTheMachine = ['disk-sync', 'memory', 'load'];
    const isFault = ({ check, result }) => result !== 'ok' && !ofTheMachine.includes(check);
    const { exit, ...checks } = await eventually('a clean report', async () => {
      const { exit, ...checks } = await doctor(b);
      expect(
        Object.values(checks)
          .filter(isFault)
          .map(({ detail }) => detail)
          .join('; '),
      ).to.equal('');
      return { exit, ...checks };
    });
    expect(checks['disk-sync'].detail).to.match(/^99% of \d+ syncs took/);
    expect(Object.keys(checks)).to.have.length(20);
    expect(exit).to.equal(ofTheMachine.every((check) => checks[check].result === 'ok') ? 0 : 3);
  });

  it('loses no write and changes no member when an instance is destroyed and replaced', async () => {
    const [ids, client, old] = [await memberIds(), cluster.etcd(a.address), c];
    const writer = new Writer(() => [client], { everyMs: 100 });
    bed.onClose(() => writer.stop());
    await writer.progress();
    await old.machine.destroy();
    c = await cluster.launch('c');
    await cluster.statusWhen(c, 'the old holder', ({ waitingFor }) =>
      waitingFor.includes(`is attached to ${old.id}`),
    );
    await writer.progress();
    await bed.terminate(old);
    await cluster.statusWhen(c, 'the cluster to be whole', isWhole);
    await writer.verify([client, cluster.etcd(c.address)]);
    expect(await memberIds()).to.eql(ids);

    await eventually("the new address in etcd-a's hosts file", () =>
      expect(readFileSync(a.machine.path('/etc/hosts'), 'utf8'))
        .to.contain(`${c.address}\tetcd-c.`)
        .and.not.contain(old.address),
    );
    await eventually('the new record', async () =>
      (await zone.records()).includes(`etcd-c.${DNS_SUFFIX}. A ${c.address}`),
    );
    const holder = async () =>
      field(await ec2('DescribeAddresses', { 'AllocationId.1': allocationId }), 'networkInterfaceId');
    const wanted = c.metadata[`network/interfaces/macs/${c.metadata.mac}/interface-id`];
    await eventually('the Elastic IP', async () => (await holder()) === wanted);
  });

  it('keeps its peers and members when every daemon restarts while AWS throttles', async () => {
    const ids = await memberIds();
    bed.front.throttled = true;
    await Promise.all([a, b, c].map(({ daemon }) => daemon.kill()));
    for (const instance of [a, b, c]) instance.daemon = cluster.startDaemon(instance);
    await cluster.statusWhen(
      b,
      'a leader, three serving members and a warning',
      ({ leader, members, warnings }) =>
        leader &&
        members.filter(({ healthy }) => healthy).length === 3 &&
        warnings.join().includes('AWS is throttling ec2:DescribeVolumes'),
    );
    expect(await memberIds()).to.eql(ids);
    bed.front.throttled = false;
  });

  it('has doctor name a missing IAM action, a stale name and a peer that is down', async () => {
    bed.front.allowed.delete('ec2:DescribeVolumes');
    await c.machine.destroy();
    appendFileSync(a.machine.path('/etc/hosts'), `192.0.2.1 etcd-a.${DNS_SUFFIX}\n`);
    await eventually("doctor's findings", async () => {
      const { exit, stdout } = await cluster.ctl(a, 'doctor');
      expect(stdout.replace(/\s+/g, ' '))
        .to.contain(
          "failed tags AWS refused ec2:DescribeVolumes Fix: allow ec2:DescribeVolumes in the instance's IAM role",
        )
        .and.match(/failed peers .*etcd-c: /)
        .and.match(/failed names etcd-a\S+ gives .*192\.0\.2\.1/);
      return expect(exit).to.equal(1);
    });
  });
});
