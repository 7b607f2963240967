import { existsSync } from 'node:fs';
import path from 'node:path';
import {
  AZURITE,
  CEPH_ROOT,
  IMAGE_BASE,
  NODE_RUNTIME,
  NSPAWN_ROOT,
  QEMU_KERNEL,
  onPath,
  partPath,
} from './programs.js';

export { DEFAULT_ETCD, etcdVersion, partPath } from './programs.js';

const cached = (part: string, ...programs: string[]) =>
  programs.every((program) => existsSync(partPath(part, program)));
const installed = (...programs: string[]) => programs.every(onPath);

const PRESENT = {
  root: () => process.getuid?.() === 0,
  etcdutl: () => cached('etcdutl', 'etcdutl'),
  minio: () => cached('minio', 'minio'),
  ceph: () => existsSync(CEPH_ROOT),
  azurite: () => existsSync(AZURITE),
  age: () => cached('age', 'age', 'age-keygen'),
  tinyproxy: () => cached('tinyproxy', 'tinyproxy'),
  'node 24': () => existsSync(NODE_RUNTIME),
  moto: () => cached('moto', 'moto_server'),
  awscli: () => cached('awscli', 'aws'),
  kubernetes: () => cached('kubernetes', 'kube-apiserver', 'kube-controller-manager', 'kubeadm', 'kubectl'),
  prometheus: () => cached('prometheus', 'promtool'),
  grpcurl: () => cached('grpcurl', 'grpcurl'),
  nftables: () => installed('nft', 'ip'),
  xfs: () => installed('mkfs.xfs', 'xfs_growfs'),
  qemu: () => installed('qemu-system-x86_64', 'busybox', 'cpio') && existsSync(QEMU_KERNEL),
  image: () => existsSync(IMAGE_BASE),
  nspawn: () => installed('systemd-nspawn') && existsSync(path.join(NSPAWN_ROOT, 'usr/bin/systemctl')),
};

/** `etcd 3.4.23` is that version, and `etcd 3.5` any of that series. */
export type Part = keyof typeof PRESENT | `etcd ${string}`;

function isPresent(part: Part): boolean {
  if (part.startsWith('etcd ')) return cached(part, 'etcd');
  if (!(part in PRESENT)) throw new Error(`needs: there is no part called "${part}"`);
  return PRESENT[part as keyof typeof PRESENT]();
}

/**
 * Says what a suite needs beyond a normal user with one etcd; call it first inside `describe`.
 * A missing part fails the suite in CI. Elsewhere the suite is left out, with the reason in its title.
 */
export function needs(...parts: Part[]): void {
  const missing = parts.filter((part) => !isPresent(part)).join(', ');
  if (!missing) return;
  const hook = before('has its parts', () => {
    throw new Error(`needs ${missing}; "npm run parts", run as root, installs every part`);
  });
  // Inside a suite that is already left out, mocha makes no hook.
  if (hook.type !== 'hook') return;
  const suite = hook.parent;
  if (suite.root) throw new Error('needs: call it inside a describe');
  if (process.env.CI === 'true') return;
  suite.title += ` (needs ${missing})`;
  suite.pending = true;
  // Mocha runs the hooks of a pending suite if they were added before it became so.
  suite._beforeAll.length = 0;
}
