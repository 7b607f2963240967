import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'chai';
import { gce, googleError } from '../cloud-bed/gce.js';
import { fails } from '../store/contract.js';
import { keepsTheDiskContract, signal, useAccount, useMachines } from './contract.js';

describe('disks on GCE', () => {
  keepsTheDiskContract(gce, {
    name: ({ role, member }) => (role === 'main' ? `etcd-${member}` : `etcd-events-${member}`),
    mount: ({ role, member }) => `master-us-test1-a-${member}-etcd-${role}-test-k8s-local`,
    tellsWait: true,
  });

  describe('on a host', () => {
    const world = useMachines(gce);

    it('takes its disk while another zone is down, by the device name that the instance gives it', async () => {
      const { bed } = world;
      const [volume, impostor] = [bed.volume('a'), bed.volume('x', { cluster: 'other' })];
      const host = await bed.launch();
      bed.attach(volume, host, 'persistent-disk-1');
      bed.attach(impostor, host, 'a-etcd-main-test-k8s-local');
      const blank = impostor.loop.digest();
      bed.intercept = ({ url }, answer) => (url.pathname.includes('us-test1-b') ? [503, 'down'] : answer());
      // The disk's own id, since a copy from a snapshot can have its name.
      expect(await world.acquire(host).volume()).to.include({
        name: 'etcd-a',
        volumeId: `900${volume.number}`,
      });
      expect(volume.loop.apply('blkid', '-p')).to.contain('ext4');
      expect(impostor.loop.digest()).to.equal(blank);
    });

    it("waits for a slow API after a reboot, and so knows a copy that has taken its disk's name", async () => {
      const { bed } = world;
      const volume = bed.volume('a');
      const host = await bed.launch();
      const daemon = world.acquire(host);
      const { baseDir } = await daemon.volume();
      await daemon.kill();
      await host.machine.run('umount', baseDir);

      volume.fields = { id: '777' };
      bed.intercept = ({ url }, answer) =>
        url.pathname.endsWith('/zones') ? delay(2500).then(answer) : answer();
      expect(await world.acquire(host, 'main', { clockSpeed: 1 }).volume()).to.include({ volumeId: '777' });
    });
  });

  describe('in a listing', () => {
    const world = useAccount(gce);

    it("reads kOps' labels, where `a/a` does not list the members", async () => {
      const cloud = await world.cloud();
      const names = (label) =>
        cloud.namesOf({ volumeId: 'us-test1-a/disk', tags: { 'k8s-io-etcd-main': label } });
      const mountName = 'master-us-test1-a-disk';
      expect(names('a-2fa')).to.eql({ name: 'etcd-a', expectedNames: undefined, mountName });
      expect(names('us-2db-2fa-2cus-2db')).to.eql({
        name: 'etcd-us-b',
        expectedNames: ['etcd-a', 'etcd-us-b'],
        mountName,
      });
      expect(names('')).to.eql({ name: 'disk', expectedNames: undefined, mountName });
    });

    it('does not know the members while a zone has never answered, and names a missing permission', async () => {
      const { bed, here } = world;
      bed.attach(bed.volume('a'), here, 'a');
      bed.volume('b', { zone: 'b' });
      const denied = googleError(403, 'forbidden', "Required 'compute.disks.list' permission");
      bed.intercept = ({ url }, answer) => (url.pathname.includes('us-test1-b') ? denied : answer());
      const platform = await world.platform();
      expect(await platform.discovery.discover(signal)).to.have.length(1);
      expect(platform.expected({ name: 'etcd-a' }).reason).to.contain(
        'give the service account compute.disks.list',
      );
      expect(platform.warnings().join()).to.contain("another zone's volumes are unknown");
      await fails((await world.cloud()).listDisks(signal), 'denied');
    });

    it('offers no disk that is not ready or that two hosts could write', async () => {
      const { bed } = world;
      bed.volume('a', { fields: { status: 'RESTORING' } });
      bed.volume('b', { fields: { accessMode: 'READ_WRITE_MANY' } });
      bed.volume('c', { fields: { status: 'DELETING' } });
      const disks = await (await world.cloud()).listDisks(signal);
      expect(disks.map(({ state, unfit }) => [state, /READ_WRITE_MANY/.test(unfit)])).to.eql([
        ['restoring', false],
        ['available', true],
      ]);
    });
  });
});
