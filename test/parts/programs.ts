import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import semver from 'semver';

/** Where the set-up scripts put the programs that tests run against. */
export const PARTS_DIR = path.join(
  process.env.XDG_CACHE_HOME || path.join(homedir(), '.cache'),
  'etcd-manager',
);

/** Holds `etcd-v<version>/`, as `--etcd-bin-dir` expects. */
export const ETCD_BIN_DIR = path.join(PARTS_DIR, 'etcd');

/** The same for 3.6 and 3.7. Not every machine can get them, so they are kept where no other test finds them. */
export const NEWEST_ETCD_DIR = path.join(PARTS_DIR, 'etcd-newest');

/** A Debian root file system with systemd, to boot with systemd-nspawn. */
export const NSPAWN_ROOT = path.join(PARTS_DIR, 'nspawn');

/** A kernel with NVMe and ext4 built in. */
export const QEMU_KERNEL = path.join(PARTS_DIR, 'qemu', 'vmlinuz');

/** The distribution's files under the container image. */
export const IMAGE_BASE = path.join(PARTS_DIR, 'image-base');

/** The Node that a release carries, as it lies in one. */
export const NODE_RUNTIME = path.join(PARTS_DIR, 'node-24');

/** Debian's Ceph with all that it depends on, unpacked. */
export const CEPH_ROOT = path.join(PARTS_DIR, 'ceph');

/** Microsoft's emulator of Azure Storage, from npm. */
export const AZURITE = path.join(PARTS_DIR, 'azurite');

/** The etcd versions in the cache, newest first. */
export function etcdVersions(): string[] {
  const folders = existsSync(ETCD_BIN_DIR) ? readdirSync(ETCD_BIN_DIR) : [];
  return semver.rsort(folders.flatMap((name) => semver.valid(name.replace(/^etcd-v/, '')) ?? []));
}

/**
 * The newest cached etcd in a series such as `3.5`. With none it returns what was asked for, so that
 * a test file still loads and `needs` can name what is missing.
 */
export function etcdVersion(series: string): string {
  return semver.maxSatisfying(etcdVersions(), series) ?? series;
}

/** For tests where any version will do: the newest 3.5, or else the newest that set-up found. */
export const DEFAULT_ETCD = semver.maxSatisfying(etcdVersions(), '3.5') ?? etcdVersions()[0] ?? '3.5';

const hasEtcdutl = (version: string): boolean =>
  semver.gte(version, '3.5.10') && existsSync(path.join(ETCD_BIN_DIR, `etcd-v${version}`, 'etcdutl'));

/** Where a part keeps a program: `partPath('minio', 'minio')`, `partPath('etcd 3.5', 'etcdctl')`. */
export function partPath(part: string, program: string): string {
  if (part === 'etcd') return partPath(`etcd ${DEFAULT_ETCD}`, program);
  if (part === 'etcdutl') return partPath(`etcd ${etcdVersions().find(hasEtcdutl) ?? '3.5.10'}`, program);
  if (part.startsWith('etcd ')) {
    return path.join(ETCD_BIN_DIR, `etcd-v${etcdVersion(part.slice('etcd '.length))}`, program);
  }
  if (['nftables', 'xfs', 'qemu', 'nspawn'].includes(part)) return onPath(program) ?? program;
  return path.join(PARTS_DIR, part, 'bin', program);
}

export function onPath(program: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(path.delimiter)
    .map((folder) => path.join(folder, program))
    .find((file) => existsSync(file));
}
