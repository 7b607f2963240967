import { once } from 'node:events';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statfsSync,
  writeFileSync,
} from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { until } from '../../e2e/harness/until.js';
import { grow } from '../../src/volumes/file-system.js';
import { HostSystem } from '../../src/volumes/host-system.js';
import { AwsBed } from '../aws-bed/bed.js';
import { bundle, startAcquirer } from '../aws-bed/programs.js';
import { needs } from '../parts/needs.js';

/** A root of its own, with the host under /rootfs and no mount propagation, as in kOps' pod. */
const CONTAINER = [
  ...['unshare', '--mount', '--propagation=private', 'sh', '-ec'],
  `mkdir -p /run/pod; mount -t tmpfs tmpfs /run/pod; cd /run/pod; mount --make-unbindable .
   for name in $(ls / | grep -vx -e mnt -e run -e rootfs); do
     if [ -d /$name ]; then mkdir $name; mount --rbind /$name $name; fi
   done
   mkdir rootfs; mount --rbind / rootfs; mount --make-private .; exec chroot . "$@"`,
  'container',
];

describe('the EBS volume on a host', function () {
  needs('root', 'moto', 'xfs');
  this.timeout(120_000);
  let programs, program, bed, instance, machine, volume, disk, mountPoint;
  before(
    async () =>
      (program = await bundle('acquirer', (programs = mkdtempSync(path.join(tmpdir(), 'programs-'))))),
  );
  after(() => rmSync(programs, { recursive: true }));
  beforeEach(async () => (bed = await AwsBed.start({ machines: true })));
  afterEach(() => bed.close());

  async function given({ presents = 'nvme', ...volumeOptions } = {}) {
    volume = await bed.volume('a/a,b,c', volumeOptions);
    disk = bed.disks.get(volume.id);
    mountPoint = `/mnt/master-${volume.id}`;
    ({ machine } = instance = await bed.launch({ presents }));
  }
  const start = (options?, wrapper?) => startAcquirer(program, instance, options, wrapper);
  const mounts = async () =>
    (await machine.run('findmnt', '-rno', 'MAJ:MIN', mountPoint).catch(() => '')).split('\n');
  const kept = () => machine.path(`${mountPoint}/kept`);
  const otherDisk = async () => bed.disks.get((await bed.volume('')).id);

  /** Puts a program of the test's in front of the real one. */
  function shadow(name, script) {
    writeFileSync(path.join(bed.dir, 'next'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    // In one step, since the daemon may be running it.
    renameSync(path.join(bed.dir, 'next'), path.join(bed.dir, name));
    instance.env.PATH = `${bed.dir}:${process.env.PATH}`;
  }

  it('is formatted when blank, and comes to the next instance with its data', async () => {
    await given();
    expect(await start().volume()).to.deep.include({
      name: 'etcd-a',
      baseDir: mountPoint,
      volumeId: volume.id,
      zone: 'us-east-1a',
      expectedNames: ['etcd-a', 'etcd-b', 'etcd-c'],
    });
    writeFileSync(kept(), 'data');
    await bed.terminate(instance);
    ({ machine } = instance = await bed.launch({ presents: 'xen' }));
    await start().volume();
    expect(readFileSync(kept(), 'utf8')).to.equal('data');
  });

  it('names the volume and the places tried until its device appears', async () => {
    await given({ presents: 'never' });
    const daemon = start();
    expect(await daemon.waitsFor(/has not appeared/))
      .to.contain(`${volume.id} is attached as /dev/xvdu`)
      .and.contain(
        `/sys/block/nvme*, /dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${volume.id.replace('-', '')}, /dev/xvdu`,
      );
    await machine.present(disk, volume.id, 'by-id');
    await daemon.volume();
    expect(await mounts()).to.eql([disk.number]);
  });

  it('is told from another disk by its serial, whatever names and links say', async () => {
    await given({ presents: 'never' });
    const other = await otherDisk();
    const untouched = other.digest();
    await machine.present(other, 'vol-0ther', 'nvme');
    await machine.present(other, volume.id, 'xen', '/dev/xvdu');
    await machine.present(other, volume.id, 'by-id');
    const daemon = start();
    await daemon.waitsFor(/has not appeared/);
    await machine.present(disk, volume.id, 'nvme');
    await daemon.volume();
    expect(await mounts()).to.eql([disk.number]);
    expect(other.digest()).to.equal(untouched);
  });

  it('is reused when it is already mounted under another name, in /mnt/disks', async () => {
    await given();
    disk.apply('mkfs.ext4', '-q');
    mountPoint = `/mnt/disks/master-${volume.id}`;
    mkdirSync(machine.path(mountPoint), { recursive: true });
    await machine.run('mount', await machine.present(disk, volume.id, 'xen', '/dev/xvdq'), mountPoint);
    expect((await start().volume()).baseDir).to.equal(mountPoint);
    expect(await mounts()).to.eql([disk.number]);
  });

  it('is neither formatted nor mounted over another disk at its mount point', async () => {
    await given();
    const [other, blank] = [await otherDisk(), disk.digest()];
    other.apply('mkfs.ext4', '-q');
    mkdirSync(machine.path(mountPoint));
    await machine.run('mount', await machine.present(other, 'vol-0ther', 'nvme'), mountPoint);
    await start().waitsFor(/holds \/dev\/nvme1n1, which is not the volume's \/dev\/nvme2n1/);
    expect(disk.digest()).to.equal(blank);
  });

  const partitionTable = Buffer.alloc(512);
  partitionTable.write('0000000083000000000800000010', 446, 'hex');
  partitionTable.write('55aa', 510, 'hex');
  function beheaded(mkfs, ...flags) {
    disk.resize(320);
    disk.apply(mkfs, '-q', ...flags);
    writeFileSync(disk.device, Buffer.alloc(mkfs === 'mkfs.xfs' ? 512 : 2048), { flush: true });
  }
  for (const [what, prepare, reason] of [
    [
      'it has a partition table',
      () => writeFileSync(disk.device, partitionTable, { flush: true }),
      /a dos partition table/,
    ],
    ['it has a foreign signature', () => disk.apply('mkswap'), /a swap signature/],
    [
      'it holds ext4 with a damaged superblock',
      () => beheaded('mkfs.ext4'),
      /holds ext4 with a damaged.*"e2fsck /,
    ],
    [
      'it holds ext4 of 4 KiB blocks with one',
      () => beheaded('mkfs.ext4', '-b4096'),
      /holds ext4 with a damaged/,
    ],
    [
      'it holds xfs with a damaged superblock',
      () => beheaded('mkfs.xfs'),
      /holds xfs with a damaged.*"xfs_repair /,
    ],
    ['the probe fails', () => shadow('blkid', 'exit 4'), /cannot tell .*exit status 4/],
    ['the probe is killed', () => shadow('blkid', 'kill -9 $$'), /blkid did not finish \(SIGKILL\)/],
    [
      'the probe cannot open it',
      () => shadow('blkid', 'echo No such device >&2; exit 2'),
      /cannot tell .*No such device/,
    ],
    ['the device has no size', () => disk.resize(0), /cannot tell /],
    [
      'EC2 does not confirm it',
      () =>
        bed.front.precede('ec2:AttachVolume', async () => {
          bed.front.precede('ec2:DescribeVolumes', async () => (bed.front.throttled = true));
        }),
      /throttling/,
    ],
  ]) {
    it(`is not formatted when ${what}`, async () => {
      await given();
      prepare();
      const before = disk.digest();
      await start().waitsFor(reason);
      expect(disk.digest()).to.equal(before);
      expect(await mounts()).to.eql(['']);
    });
  }

  it('is not mounted with damage that needs a person', async () => {
    await given();
    disk.apply('mkfs.ext4', '-q');
    disk.apply('debugfs', '-w', '-R', 'clri <2>');
    disk.apply('debugfs', '-w', '-R', 'ssv state 2');
    await start().waitsFor(/the check of .* failed.*snapshot the volume, then run "e2fsck -f/);
    expect(await mounts()).to.eql(['']);
  });

  it('is formatted when the noise of a fresh encrypted volume looks like an Atari partition table', async () => {
    await given();
    const noise = Buffer.alloc(512);
    // The disk's size, then one partition with its flag, name, start and length, all within that size.
    noise.write('0000f000' + '01587137' + '00000100' + '00001000', 0x1c2, 'hex');
    writeFileSync(disk.device, noise, { flush: true });
    expect(disk.apply('blkid', '-p')).to.contain('PTTYPE="atari"');
    await start().volume();
    expect(await mounts()).to.eql([disk.number]);
  });

  it('is mounted with a feature that is newer than e2fsck, unless it is marked as having errors', async () => {
    await given();
    disk.apply('mkfs.ext4', '-q');
    disk.apply('debugfs', '-w', '-R', 'feature FEATURE_C30');
    expect(() => disk.apply('e2fsck', '-p'))
      .to.throw()
      .with.property('status', 12);
    // With nothing to grow into, the old resize2fs is no fault.
    await grow(new HostSystem(false), { path: disk.device, number: disk.number }, 'ext4', mountPoint);
    const daemon = start();
    await daemon.volume();
    await daemon.logs(/mounted unchecked/);
    disk.resize(64);
    await daemon.logs(/cannot grow .*unsupported feature/);
    await daemon.kill();

    await machine.run('umount', mountPoint);
    disk.apply('debugfs', '-w', '-R', 'ssv state 2');
    await start().waitsFor(/has errors, and this host's e2fsck is too old.*newer e2fsprogs/);
    expect(await mounts()).to.eql(['']);
  });

  it('is not handed over, and nothing is written, until a mount really works', async () => {
    await given();
    shadow('mount', 'echo wrong fs type >&2; exit 32');
    const daemon = start();
    await daemon.waitsFor(/mount .* failed: wrong fs type/);
    shadow('mount', `until [ -e ${bed.dir}/go ]; do sleep 0.1; done`);
    await daemon.waitsFor(/is being checked and mounted/);
    writeFileSync(path.join(bed.dir, 'go'), '');
    await daemon.waitsFor(/is not mounted on/);
    expect(readdirSync(machine.path(mountPoint))).to.eql([]);
    expect(daemon.events.filter((event) => event.volume)).to.eql([]);
    rmSync(path.join(bed.dir, 'mount'));
    await daemon.volume();
  });

  it('fails verification once it is read-only or unmounted', async () => {
    await given();
    const daemon = start();
    await daemon.volume();
    expect(await daemon.verify()).to.equal('sound');
    await machine.run('mount', '-o', 'remount,ro', mountPoint);
    expect(await daemon.verify()).to.contain('is mounted read-only');
    await machine.run('umount', '--lazy', mountPoint);
    expect(await daemon.verify()).to.contain('is not mounted on');
  });

  it('grows as xfs at the start and while in use', async () => {
    await given({ sizeMib: 320 });
    disk.apply('mkfs.xfs', '-q');
    disk.resize(480);
    const daemon = start();
    await daemon.volume();
    const sizeMib = () =>
      (({ blocks, bsize }) => (blocks * bsize) / 2 ** 20)(statfsSync(machine.path(mountPoint)));
    await until('the first growth', () => sizeMib() > 400);
    disk.resize(640);
    await daemon.logs(/grew .* to 640 MiB/);
    expect(sizeMib()).to.be.above(560);
  });

  it('serves a restarted daemon while EC2 is throttling, also after a reboot', async () => {
    await given();
    let daemon = start();
    const acquired = await daemon.volume();
    bed.front.throttled = true;
    for (const rebooted of [false, true]) {
      await daemon.kill();
      if (rebooted) await machine.run('umount', mountPoint);
      expect(await (daemon = start()).volume()).to.eql(acquired);
      expect(await mounts()).to.eql([disk.number]);
    }
    await start({ volumeTags: ['k8s.io/etcd/events'] }).waitsFor(/throttling/);
  });

  it('is not taken from memory after a reboot if EC2 disowns it, or by its Xen name', async () => {
    await given({ presents: 'by-id' });
    let daemon = start();
    await daemon.volume();
    await daemon.kill();
    await machine.run('umount', mountPoint);
    volume.tags = {};
    // A slow clock, so that EC2 answers in time on any machine.
    await (daemon = start({ clockSpeed: 0.05 })).waitsFor(/no volume in us-east-1a/);
    await daemon.kill();

    rmSync(machine.path('/dev/disk'), { recursive: true });
    await machine.present(disk, volume.id, 'xen', '/dev/xvdu');
    bed.front.throttled = true;
    await start().waitsFor(/throttling/);
    expect(await mounts()).to.eql(['']);
  });

  it('is the one that is mounted, where two are attached', async () => {
    await given();
    const used = await bed.volume('b/a,b,c');
    bed.disks.get(used.id).apply('mkfs.ext4', '-q');
    await bed.ec2.attachVolume(used.id, instance.id, '/dev/xvdu');
    await bed.ec2.attachVolume(volume.id, instance.id, '/dev/xvdv');
    await machine.run('mount', '--mkdir', '/dev/nvme1n1', `/mnt/master-${used.id}`);
    const daemon = start();
    expect((await daemon.volume()).name).to.equal('etcd-b');
    await daemon.logs(new RegExp(`also holds ${volume.id}`));
  });

  it('is mounted on the host and in the container with --containerized, also after a restart', async () => {
    await given();
    for (let starts = 0; starts < 2; starts++) {
      const daemon = start({ containerized: true }, CONTAINER);
      expect((await daemon.volume()).baseDir).to.equal(`/rootfs${mountPoint}`);
      expect(await daemon.verify()).to.equal('sound');
      await daemon.kill();
      bed.front.throttled = true;
    }
    expect(await mounts()).to.eql([disk.number]);
  });

  it('brings its network interface along to the next instance', async () => {
    const [eni, taken] = [await bed.networkInterface(), await bed.networkInterface()];
    bed.front.allowed.add('ec2:DescribeNetworkInterfaces').add('ec2:AttachNetworkInterface');
    await given({ tags: { 'kube-aws:etcd:network-interface-id': eni.id } });
    const holder = await bed.launch();
    await bed.ec2.attachInterface(eni.id, holder.id, '1');
    await bed.ec2.attachInterface(taken.id, instance.id, '1');
    const daemon = start();
    await daemon.waitsFor(new RegExp(`${eni.id} is held by ${holder.id}`));
    bed.front.loseReply('ec2:AttachNetworkInterface');
    await bed.terminate(holder);
    expect((await daemon.volume()).address).to.equal(eni.address);
    await daemon.kill();
    // A reboot undoes the address, and an interface that is still attached needs no EC2.
    await machine.run('ip', 'address', 'flush', 'dev', 'eth2');
    bed.front.allowed.delete('ec2:DescribeNetworkInterfaces');
    await start().volume();
    expect(await machine.run('ip', 'route', 'get', bed.address, 'from', eni.address)).to.contain('dev eth2');
    expect((await machine.run('ip', 'rule')).split(eni.address)).to.have.length(2);
    const [error] = await once(connect(9, eni.address), 'error');
    expect(error.code).to.equal('ECONNREFUSED');
  });
});
