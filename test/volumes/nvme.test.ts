import { execFile, execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { bundle } from '../aws-bed/programs.js';
import { needs } from '../parts/needs.js';
import { onPath, QEMU_KERNEL } from '../parts/programs.js';

const MIB = 2 ** 20;
/** The other's id begins like ours, so only an exact match tells them apart. */
const SERIALS = { ours: 'vol01234567', other: 'vol0123456789abcdef0' };
/** Self-tests and hardening take seconds under emulation. */
const KERNEL_FLAGS = 'console=ttyS0 quiet panic=-1 cryptomgr.notests mitigations=off init_on_alloc=0';
const INIT = `#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /etc
/bin/busybox ln -s /proc/mounts /etc/mtab
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev
/bin/node --jitless /guest.mjs vol-01234567
/bin/busybox poweroff -f
`;

describe('real NVMe devices, with no udev', function () {
  needs('root', 'qemu');
  this.timeout(300_000);
  let dir;
  const file = (name) => path.join(dir, name);
  before(() => (dir = mkdtempSync(path.join(tmpdir(), 'nvme-'))));
  after(() => rmSync(dir, { recursive: true }));

  async function makeInitrd() {
    const root = file('root');
    mkdirSync(root);
    const install = (from, to) => {
      mkdirSync(path.dirname(path.join(root, to)), { recursive: true });
      copyFileSync(from, path.join(root, to));
    };
    // Some builds of Node look for their libraries beside their own folder.
    const inGuest = (library) => (/^\/(usr\/)?lib/.test(library) ? library : `lib/${path.basename(library)}`);
    install(onPath('busybox'), 'bin/busybox');
    install('/etc/mke2fs.conf', 'etc/mke2fs.conf');
    for (const name of ['node', 'blkid', 'mkfs.ext4', 'e2fsck', 'resize2fs', 'mount']) {
      const program = name === 'node' ? process.execPath : onPath(name);
      install(program, `bin/${name}`);
      const libraries = execFileSync('ldd', [program], { encoding: 'utf8' }).match(/\/\S+/g);
      for (const library of libraries) install(library, inGuest(library));
    }
    await bundle('guest', root);
    writeFileSync(path.join(root, 'init'), INIT, { mode: 0o755 });
    execFileSync('sh', ['-c', 'find . | cpio -o -H newc --quiet > ../initrd'], { cwd: root });
  }

  async function boot(...disks) {
    const { stdout } = await promisify(execFile)(
      'qemu-system-x86_64',
      [
        ...[
          '-accel',
          'tcg',
          '-m',
          '768',
          '-display',
          'none',
          '-serial',
          'stdio',
          '-no-reboot',
          '-nic',
          'none',
        ],
        ...['-kernel', QEMU_KERNEL, '-initrd', file('initrd'), '-append', KERNEL_FLAGS],
        ...disks.flatMap((disk) => [
          ...['-drive', `file=${file(disk)},if=none,id=${disk},format=raw`],
          ...['-device', `nvme,drive=${disk},serial=${SERIALS[disk]}`],
        ]),
      ],
      { timeout: 280_000 },
    );
    expect(stdout).to.contain('REPORT ');
    return JSON.parse(/REPORT (.*)/.exec(stdout)[1]);
  }

  it('are told apart by serial in either order: ours is formatted, mounted and grown, the other untouched', async () => {
    await makeInitrd();
    const blank = Buffer.alloc(96 * MIB);
    for (const disk of ['ours', 'other']) writeFileSync(file(disk), blank);
    const { first, shrunkMib, second } = await boot('other', 'ours');
    expect([first.device, second.device]).to.have.members(['/dev/nvme0n1', '/dev/nvme1n1']);
    expect(first).to.deep.include({ mounts: 1, problems: [] });
    expect(second).to.deep.include({ mounts: 2, problems: [] });
    expect(shrunkMib).to.be.below(32);
    expect(second.sizeMib).to.be.above(80);
    expect(readFileSync(file('other')).equals(blank)).to.equal(true);
  });
});
