import { copyFile, mkdir, readdir } from 'node:fs/promises';
import path from 'node:path';
import { CEPH_ROOT, NSPAWN_ROOT, PARTS_DIR, QEMU_KERNEL, onPath } from '../../test/parts/programs.js';
import { inTempDir, run } from '../command.js';
import { debianSuite, thisDistribution, unpackPackages } from './apt.js';
import { fillOnce } from './cache.js';

/** Each Debian package that tests need, by a program that it brings. */
const PACKAGES = {
  blkid: 'util-linux',
  busybox: 'busybox-static',
  cpio: 'cpio',
  curl: 'curl',
  debootstrap: 'debootstrap',
  git: 'git',
  ip: 'iproute2',
  'mkfs.ext4': 'e2fsprogs',
  'mkfs.xfs': 'xfsprogs',
  nft: 'nftables',
  openssl: 'openssl',
  ps: 'procps',
  'qemu-system-x86_64': 'qemu-system-x86',
  sfdisk: 'fdisk',
  'systemd-nspawn': 'systemd-container',
};

function requireRoot(what: string): void {
  if (process.getuid?.() !== 0) throw new Error(`${what} takes root`);
}

export async function installSystemPackages(): Promise<void> {
  const missing = Object.entries(PACKAGES).flatMap(([program, name]) => (onPath(program) ? [] : [name]));
  if (missing.length === 0) return;
  requireRoot(`installing ${missing.join(', ')}`);
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  // A third party's source that is down fails the update; the install says whether that matters.
  await run('apt-get', ['-qq', 'update'], { env }).catch((error: Error) => console.error(error.message));
  await run('apt-get', ['-qq', 'install', '--no-install-recommends', ...missing], { env });
}

export function installNspawnRoot(): Promise<void> {
  return fillOnce(NSPAWN_ROOT, async (root) => {
    requireRoot('debootstrap');
    const { codename, sources } = await thisDistribution();
    await run('debootstrap', [
      '--variant=minbase',
      '--include=systemd,dbus',
      codename,
      root,
      sources[0]!.uri,
    ]);
  });
}

export function installQemuKernel(): Promise<void> {
  return fillOnce(path.dirname(QEMU_KERNEL), (folder) =>
    inTempDir(async (root) => {
      const withDependencies = ['linux-image-cloud-amd64'];
      await unpackPackages(await debianSuite('bookworm'), [], root, { withDependencies });
      const kernel = (await readdir(path.join(root, 'boot'))).find((name) => name.startsWith('vmlinuz-'));
      await copyFile(path.join(root, 'boot', kernel!), path.join(folder, path.basename(QEMU_KERNEL)));
    }),
  );
}

/** Takes programs out of a Debian package, since installing it would start a server. */
export function installPrograms(part: string, debianPackage: string, programs: string[]): Promise<void> {
  return fillOnce(path.join(PARTS_DIR, part), (folder) =>
    inTempDir(async (root) => {
      await unpackPackages(await debianSuite('bookworm'), [debianPackage], root);
      await mkdir(path.join(folder, 'bin'));
      for (const program of programs) {
        await copyFile(path.join(root, 'usr/bin', program), path.join(folder, 'bin', program));
      }
    }),
  );
}

export function installCeph(): Promise<void> {
  const withDependencies = ['ceph-mon', 'ceph-osd', 'radosgw'];
  return fillOnce(CEPH_ROOT, async (root) =>
    unpackPackages(await debianSuite('bookworm'), [], root, { withDependencies }),
  );
}
