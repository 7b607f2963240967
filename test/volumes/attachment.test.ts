import { expect } from 'chai';
import { awsCloud } from '../../src/clouds/aws/cloud.js';
import { thisInstance } from '../../src/clouds/aws/instance.js';
import { Attacher } from '../../src/volumes/attachment.js';
import { CLOUD_PACE } from '../../src/volumes/cloud-provider.js';
import { readNameTag } from '../../src/volumes/disks.js';
import { HostSystem } from '../../src/volumes/host-system.js';
import { keepTrying } from '../../src/volumes/keep-trying.js';
import { AwsBed, NAME_TAG, SELECTOR } from '../aws-bed/bed.js';
import { hurriedRuntime } from '../aws-bed/hurried-runtime.js';
import { needs } from '../parts/needs.js';

describe('attaching an EBS volume', () => {
  needs('moto');
  let bed, here;
  beforeEach(async () => {
    bed = await AwsBed.start();
    here = await bed.launch();
  });
  afterEach(() => bed.close());

  /** Resolves to the names attached. `onWaiting` may change the world, or return true to give up with its reason. */
  async function attach({
    on = here,
    selector = SELECTOR,
    runtime = hurriedRuntime(),
    onWaiting = () => {},
  } = {}) {
    const attacher = new Attacher(awsCloud(selector, new HostSystem(false), on.env), selector, runtime);
    const stop = new AbortController();
    const acquisition = {
      signal: stop.signal,
      onWaiting: (why) => onWaiting(why) === true && stop.abort(why),
    };
    return keepTrying(runtime, acquisition, CLOUD_PACE, (each) => attacher.attach(each)).then(
      (volumes) => volumes.map(({ name }) => name).join(),
      (reason) => reason,
    );
  }
  const reason = () => attach({ onWaiting: () => true });
  const heldBy = ({ id }) => [...bed.ec2.volumes.values()].filter(({ holder }) => holder?.instanceId === id);

  it('takes the one in its zone that has every tag, on whichever page it is', async () => {
    const ours = await bed.volume('c/a,b,c');
    await bed.volume('a/a,b,c', { zone: 'b' });
    await bed.volume('b/a,b,c', { zone: 'c' });
    await bed.volume('a/a', { tags: { 'kubernetes.io/cluster/test': 'shared' } });
    await bed.volume('b/b', { tags: { [NAME_TAG]: undefined } });
    bed.ec2.pageSize = 1;
    expect(await attach()).to.equal('etcd-c');
    expect(heldBy(here)).to.eql([ours]);
    expect(ours.holder.device).to.equal('/dev/xvdu');
  });

  it('reads a star in a tag as a star', async () => {
    await bed.volume('a/a');
    const selector = { ...SELECTOR, volumeTags: ['kubernetes.io/cluster/test=own*'] };
    expect(await attach({ selector, onWaiting: () => true })).to.match(
      /^no volume in us-east-1a has the tags/,
    );
  });

  it('keeps the one that is attached already, and never takes its root volume for one', async () => {
    await bed.ec2.attachVolume((await bed.volume('a/a,b,c')).id, here.id, '/dev/xvda');
    await bed.volume('b/a,b,c');
    await bed.ec2.attachVolume((await bed.volume('c/a,b,c')).id, here.id, '/dev/sdf');
    expect(await attach()).to.equal('etcd-c');
    expect(bed.front.count('ec2:AttachVolume')).to.equal(0);
  });

  it('gives three instances that race one volume each', async () => {
    for (const name of 'abc') await bed.volume(`${name}/a,b,c`);
    const instances = [here, await bed.launch(), await bed.launch()];
    expect(await Promise.all(instances.map((on) => attach({ on })))).to.have.members([
      'etcd-a',
      'etcd-b',
      'etcd-c',
    ]);
  });

  it('moves on when another instance wins', async () => {
    const [first, rival] = [await bed.volume('a/a,b'), await bed.launch()];
    await bed.volume('b/a,b');
    bed.front.precede('ec2:AttachVolume', () => bed.ec2.attachVolume(first.id, rival.id, '/dev/xvdu'));
    expect(await attach()).to.equal('etcd-b');
  });

  it("takes the next device name when the host's other daemon wins the first", async () => {
    const main = await bed.volume('a/a');
    const events = await bed.volume('', { tags: { 'k8s.io/etcd/events': 'a/a' } });
    bed.front.precede('ec2:AttachVolume', () => bed.ec2.attachVolume(events.id, here.id, '/dev/xvdu'));
    expect(await attach()).to.equal('etcd-a');
    expect(main.holder.device).to.equal('/dev/xvdv');
  });

  it('does not take a second volume after a lost reply, even while listings lag', async () => {
    const first = await bed.volume('a/a,b');
    await bed.volume('b/a,b');
    first.staleListings = 3;
    bed.front.loseReply('ec2:AttachVolume');
    expect(await attach()).to.equal('etcd-a');
    expect(heldBy(here)).to.eql([first]);
  });

  it('does not take a second volume while the first is missing from listings', async () => {
    const first = await bed.volume('a/a,b');
    await bed.volume('b/a,b');
    bed.ec2.onVolumeAttached = async () => bed.ec2.volumes.delete(first.id);
    bed.front.loseReply('ec2:AttachVolume');
    const onWaiting = (why) => /is not listed as attached/.test(why) && bed.ec2.volumes.set(first.id, first);
    expect(await attach({ onWaiting })).to.equal('etcd-a');
    expect(heldBy(here)).to.eql([first]);
  });

  it('waits for a dying instance to let go, and forces nothing', async () => {
    const [volume, dying] = [await bed.volume('a/a'), await bed.launch()];
    await bed.ec2.attachVolume(volume.id, dying.id, '/dev/xvdu');
    const reasons = [];
    const onWaiting = (why) => {
      reasons.push(why);
      volume.holder = reasons.length === 1 ? { ...volume.holder, state: 'detaching' } : undefined;
    };
    expect(await attach({ onWaiting })).to.equal('etcd-a');
    expect(reasons[0]).to.contain(`${volume.id} (etcd-a) is attached to ${dying.id}`);
    expect(reasons[0]).to.contain('a stopped instance keeps its volume');
    expect(reasons[1]).to.contain(`is detaching from ${dying.id}`);
    expect(bed.front.count('ec2:Detach')).to.equal(0);
  });

  it('says so at once while an attachment is stuck, and asks less and less often', async () => {
    const volume = await bed.volume('a/a');
    const runtime = hurriedRuntime();
    bed.ec2.attachesAs = 'attaching';
    bed.ec2.onVolumeAttached = async () => {
      const state = () => (runtime.clock.monotonicMs() < 120_000 ? 'attaching' : 'attached');
      Object.defineProperty(volume.holder, 'state', { get: state });
    };
    const reasons = [];
    const onWaiting = (why) => reasons.push([why, bed.front.calls.length]);
    expect(await attach({ runtime, onWaiting })).to.equal('etcd-a');
    expect(reasons).to.eql([[`${volume.id} (etcd-a) is attaching to ${here.id}`, 3]]);
    expect(bed.front.count('ec2:AttachVolume')).to.equal(1);
    expect(bed.front.calls.length).to.be.below(70);
  });

  it('backs off through five minutes of throttling', async () => {
    await bed.volume('a/a');
    const runtime = hurriedRuntime();
    Object.defineProperty(bed.front, 'throttled', { get: () => runtime.clock.monotonicMs() < 5 * 60_000 });
    const reasons = [];
    expect(await attach({ runtime, onWaiting: (why) => reasons.push(why) })).to.equal('etcd-a');
    expect(reasons).to.eql(['AWS is throttling ec2:DescribeVolumes']);
    expect(bed.front.calls.length).to.be.within(20, 50);
  });

  it('names the IAM action that is missing', async () => {
    await bed.volume('a/a');
    bed.front.allowed.delete('ec2:AttachVolume');
    expect(await reason()).to.contain("allow ec2:AttachVolume in the instance's IAM role");
  });

  it('tries the next volume when one is refused for good', async () => {
    for (const name of 'ab') await bed.volume(`${name}/a,b`);
    bed.front.refuseOnce('ec2:AttachVolume', 'UnauthorizedOperation', 403);
    expect(await attach()).to.equal('etcd-b');
  });

  it('names the zones that do have volumes', async () => {
    await bed.volume('a/a', { zone: 'c' });
    expect(await reason()).to.match(/no volume in us-east-1a has the tags .*those that do are in us-east-1c/);
  });

  it('leaves alone clones, shared volumes and names that are not names', async () => {
    await bed.volume('a/a,b,c');
    await bed.volume('a/a,b,c', { zone: 'b' });
    await bed.volume('b/a,b,c', { multiAttach: true });
    await bed.volume('c d/a,b,c');
    expect(await reason()).to.match(
      /each claim to be etcd-a.*Multi-Attach.*gives the member name "etcd-c d"/,
    );
    expect(heldBy(here)).to.eql([]);
  });

  it("takes the member's name from the name tag, or else from the volume", () => {
    const names = (tags) => readNameTag({ volumeId: 'vol-1', tags }, SELECTOR);
    expect(names({ [NAME_TAG]: ' b / a, b,' })).to.eql({
      name: 'etcd-b',
      expectedNames: ['etcd-a', 'etcd-b'],
    });
    expect(names({ [NAME_TAG]: 'b' })).to.eql({ name: 'etcd-b', expectedNames: undefined });
    expect(names({})).to.eql({ name: 'vol-1', expectedNames: undefined });
  });

  it('asks the metadata service again after a failure, and prefers IPv6', async () => {
    const instance = thisInstance(here.env);
    Object.assign(here.metadata, { 'instance-id': undefined, ipv6: '2001:db8::7' });
    expect(await instance().catch((error) => error.message)).to.equal(
      'the instance metadata has no instance-id',
    );
    here.metadata['instance-id'] = here.id;
    expect(await instance()).to.include({ id: here.id, zone: 'us-east-1a', address: '2001:db8::7' });
  });
});
