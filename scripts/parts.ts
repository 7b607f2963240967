// Gets every real part that the tests run against. What is already there is left alone.
import semver from 'semver';
import { messageOf } from '../src/runtime/errors.js';
import { IMAGE_BASE, NODE_RUNTIME, etcdVersions } from '../test/parts/programs.js';
import { buildImageBase } from './packaging/image-base.js';
import { buildNodeRuntime } from './packaging/node-runtime.js';
import { debianSuite } from './parts/apt.js';
import { installAzurite } from './parts/azurite.js';
import { fillOnce } from './parts/cache.js';
import { fromConda, installCondaPart } from './parts/conda.js';
import { type EtcdSource, cacheEtcd, cacheOfficialEtcd, fromPackages } from './parts/etcd.js';
import {
  installCeph,
  installNspawnRoot,
  installPrograms,
  installQemuKernel,
  installSystemPackages,
} from './parts/system.js';

async function etcd(range: string, source: EtcdSource): Promise<void> {
  if (semver.maxSatisfying(etcdVersions(), range)) return;
  const version = await cacheEtcd(source);
  if (!semver.satisfies(version, range)) throw new Error(`its source now has etcd ${version}`);
}

const fromDebian = (suite: string): EtcdSource => fromPackages(() => debianSuite(suite));

/** A part that gives false is out of this machine's reach, which is no error. */
const PARTS: Record<string, () => Promise<boolean | void>> = {
  'system packages and nspawn': () => installSystemPackages().then(installNspawnRoot),
  'etcd 3.2.21': () => etcd('3.2.21', fromConda('3.2.21')),
  'etcd 3.3.15': () => etcd('3.3.15', fromConda('3.3.15')),
  'etcd 3.4.3': () => etcd('3.4.3', fromConda('3.4.3')),
  'etcd 3.4.23': () => etcd('3.4.23', fromDebian('bookworm')),
  'etcd 3.5.16': () => etcd('3.5.16', fromDebian('trixie')),
  'a newer etcd': () => etcd('>3.5.16', fromDebian('forky')),
  'etcd 3.6.14': () => cacheOfficialEtcd('3.6.14'),
  'etcd 3.7.1': () => cacheOfficialEtcd('3.7.1'),
  minio: () => installCondaPart('minio', 'minio', ['minio-server=2025.01.20.14.49.07']),
  moto: () => installCondaPart('moto', 'moto_server', ['moto=5.1.22', 'flask', 'flask-cors']),
  awscli: () => installCondaPart('awscli', 'aws', ['awscli=2']),
  kubernetes: () =>
    installCondaPart('kubernetes', 'kube-apiserver', [
      'kubernetes-server=1.34.3',
      'kubernetes-client=1.34.3',
    ]),
  grpcurl: () => installCondaPart('grpcurl', 'grpcurl', ['grpcurl=1.9.3']),
  // conda-forge's Prometheus has no `promtool`.
  prometheus: () => installPrograms('prometheus', 'prometheus', ['prometheus', 'promtool']),
  age: () => installPrograms('age', 'age', ['age', 'age-keygen']),
  tinyproxy: () => installPrograms('tinyproxy', 'tinyproxy-bin', ['tinyproxy']),
  ceph: installCeph,
  azurite: installAzurite,
  'node 24': () => fillOnce(NODE_RUNTIME, buildNodeRuntime),
  qemu: installQemuKernel,
  image: () => fillOnce(IMAGE_BASE, buildImageBase),
};

await Promise.all(
  Object.entries(PARTS).map(async ([name, install]) => {
    try {
      const isLeftOut = (await install()) === false;
      console.error(isLeftOut ? `left out: ${name}, whose release cannot be reached` : `ready: ${name}`);
    } catch (error) {
      console.error(`error: could not get ${name}: ${messageOf(error).trim()}`);
      process.exitCode = 1;
    }
  }),
);
