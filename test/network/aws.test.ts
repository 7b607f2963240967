import { expect } from 'chai';
import { openPlatform } from '../../src/daemon/platform.js';
import { associateAddress } from '../../src/clouds/aws/stable-address.js';
import { sleep } from '../../src/runtime/clock.js';
import { thisInstance } from '../../src/clouds/aws/instance.js';
import { AwsBed, SELECTOR } from '../aws-bed/bed.js';
import { hurriedRuntime } from '../aws-bed/hurried-runtime.js';
import { ec2, field } from '../aws-bed/moto.js';
import { needs } from '../parts/needs.js';

const { signal } = new AbortController();

describe('addresses on AWS', () => {
  needs('moto');
  let bed, here, runtime;
  beforeEach(async () => {
    bed = await AwsBed.start();
    here = await bed.launch();
    runtime = hurriedRuntime();
  });
  afterEach(() => bed.close());

  const open = (options = {}) =>
    openPlatform(
      { ...SELECTOR, volumeProvider: 'aws', peers: [], grpcPort: 3996, env: here.env, ...options },
      runtime,
    );
  const peer = (name, host) => ({ name: `etcd-${name}`, host, port: 3996 });
  async function member(name, instance, options = {}) {
    const volume = await bed.volume(`${name}/a,b,c`, options);
    await bed.ec2.attachVolume(volume.id, instance.id, '/dev/xvdu');
    return volume;
  }

  it('refuses --containerized where there is no /rootfs, before it attaches anything', async () => {
    expect(await open({ containerized: true }).catch((error) => error.message)).to.contain('at /rootfs');
  });

  describe('discovery', () => {
    it('finds members in every zone and on every page, by IPv6 where they have it', async () => {
      await member('a', here);
      await member('b', await bed.launch({ zone: 'b', ipv6: '2001:db8::b' }), { zone: 'b' });
      await bed.volume('c/a,b,c', { zone: 'c' });
      bed.ec2.pageSize = 1;
      expect(await (await open()).discovery.discover(signal)).to.eql([
        peer('a', here.address),
        peer('b', '2001:db8::b'),
      ]);
    });

    it('follows a volume to its next instance at once', async () => {
      const [old, next] = [await bed.launch(), await bed.launch()];
      const volume = await member('a', old);
      const { discovery } = await open();
      expect(await discovery.discover(signal)).to.eql([peer('a', old.address)]);
      await bed.terminate(old);
      await bed.ec2.attachVolume(volume.id, next.id, '/dev/xvdu');
      expect(await discovery.discover(signal)).to.eql([peer('a', next.address)]);
    });

    it("gives the address of a volume's network interface once that is attached", async () => {
      const eni = await bed.networkInterface();
      await member('a', here, { tags: { 'etcd-manager/network-interface-id': eni.id } });
      const { discovery } = await open();
      expect(await discovery.discover(signal)).to.eql([]);
      await bed.ec2.attachInterface(eni.id, here.id, '1');
      expect(await discovery.discover(signal)).to.eql([peer('a', eni.address)]);
    });

    it('makes at most two calls in any idle minute, and mostly one', async () => {
      await member('a', here);
      const { discovery } = await open();
      const perMinute = [];
      for (let minute = 0; minute < 12; minute++) {
        await discovery.discover(signal);
        perMinute.push(bed.front.calls.splice(0).length);
        await sleep(runtime.clock, 60_000);
      }
      expect(perMinute.join('')).to.equal('211111111121');
    });

    it('backs off through five minutes of throttling, never answering with a shorter list', async () => {
      await member('a', here);
      const platform = await open();
      bed.front.throttled = true;
      while (runtime.clock.monotonicMs() < 5 * 60_000) {
        expect(await platform.discovery.discover(signal).catch((error) => error.code)).to.equal(
          'unavailable',
        );
        await sleep(runtime.clock, 1000);
      }
      expect(bed.front.calls.length).to.be.within(8, 15);
      expect(platform.warnings()).to.eql([
        'going on with the last known peers: AWS is throttling ec2:DescribeVolumes',
      ]);

      bed.front.throttled = false;
      await sleep(runtime.clock, 60_000);
      expect(await platform.discovery.discover(signal)).to.eql([peer('a', here.address)]);
      expect(platform.warnings()).to.eql([]);
    });

    it('warns of two volumes with one name', async () => {
      await member('a', here);
      await bed.volume('a/a,b,c');
      const platform = await open();
      await platform.discovery.discover(signal);
      expect(platform.warnings().join()).to.contain('each claim to be etcd-a');
    });
  });

  describe('Route 53', () => {
    const CHANGE = 'route53:ChangeResourceRecordSets';
    let zone, platform;
    beforeEach(async () => {
      zone = await bed.hostedZone('example.test');
      platform = await open({ route53ZoneId: zone.id, dnsSuffix: 'Internal.example.test' });
      bed.front.allowed.add('route53:ListResourceRecordSets').add(CHANGE);
    });
    const publish = (name, address, until = signal) => platform.publishName({ name }, address, until);

    it('is written only on change, and gives each name one address', async () => {
      await publish('etcd-b', '10.0.0.2');
      for (const address of ['10.0.0.1', '10.0.0.1', '10.0.0.9', '2001:db8::1', '2001:db8:0::1']) {
        await publish('etcd-a', address);
      }
      expect(bed.front.count(CHANGE)).to.equal(4);
      expect(await zone.records()).to.have.members([
        'etcd-a.internal.example.test. AAAA 2001:db8::1',
        'etcd-b.internal.example.test. A 10.0.0.2',
      ]);
    });

    it("is called in the instance's own partition where no region is set", async () => {
      for (const region of ['us-gov-west-1', 'cn-north-1']) {
        here.metadata['placement/region'] = region;
        const env = { ...here.env, AWS_REGION: undefined };
        platform = await open({ route53ZoneId: zone.id, dnsSuffix: 'example.test', env });
        await publish(region, '10.0.0.1');
        expect(bed.front.calls.splice(0).map((call) => call.region)).to.eql([region, region]);
      }
    });

    it('is retried through throttling and a lost reply', async () => {
      bed.front.refuseOnce(CHANGE, 'Throttling');
      bed.front.refuseOnce(CHANGE, 'PriorRequestNotComplete');
      bed.front.loseReply(CHANGE);
      await publish('etcd-a', '10.0.0.1');
      expect(runtime.warned[0]).to.contain(`AWS is throttling ${CHANGE}`);
      expect(await zone.records()).to.eql(['etcd-a.internal.example.test. A 10.0.0.1']);
      expect(bed.front.count(CHANGE)).to.equal(3);
      expect(platform.warnings()).to.eql([]);
    });

    it('names a missing IAM action in status, and ends quietly when stopped', async () => {
      bed.front.allowed.delete(CHANGE);
      const stop = new AbortController();
      runtime.log.warn = () => stop.abort(platform.warnings());
      await publish('etcd-a', '10.0.0.1', stop.signal);
      expect(stop.signal.reason.join()).to.match(
        /is not published in Route 53.*allow route53:ChangeResourceRecordSets/,
      );
    });
  });

  it('moves an Elastic IP from the old instance to this one', async () => {
    bed.front.allowed.add('ec2:AssociateAddress');
    const allocationId = field(await ec2('AllocateAddress', { Domain: 'vpc' }), 'allocationId');
    for (const { env, metadata } of [await bed.launch(), here]) {
      await associateAddress(await thisInstance(env)(), { allocationId, interfaceId: undefined }, signal);
      expect(
        field(await ec2('DescribeAddresses', { 'AllocationId.1': allocationId }), 'networkInterfaceId'),
      ).to.equal(metadata[`network/interfaces/macs/${metadata.mac}/interface-id`]);
    }
  });
});
