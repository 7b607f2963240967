import { X509Certificate, createHash } from 'node:crypto';
import { mkdir, mkdtemp, readFile, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect } from 'chai';
import { run } from '../scripts/command.js';
import { buildImage } from '../scripts/packaging/image-files.js';
import { unpackImage } from '../scripts/packaging/oci.js';
import { DEFAULT_ETCD, needs, partPath } from '../test/parts/needs.js';
import { IMAGE_BASE } from '../test/parts/programs.js';
import { until } from './harness/until.js';
import { inImage, kopsLaunchCommands } from './hosts/image-container.js';
import { loneMember, startProgram } from './hosts/lone-member.js';

const digestOf = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

describe('the container image', function () {
  needs('root', 'image', 'node 24', 'etcdutl');
  this.timeout(180_000);
  let dir, archive, image, daemon;

  before(async () => {
    dir = await mkdtemp(path.join(tmpdir(), 'image-'));
    archive = await buildImage(IMAGE_BASE, dir, { gzipLevel: 0 });
    const root = path.join(dir, 'root');
    image = { root, config: await unpackImage(archive, root) };
  });

  afterEach(() => daemon?.stop());
  after(() => rm(dir, { recursive: true }));

  it('is an OCI layout whose digests, sizes and layer ids hold', async () => {
    const layout = path.join(dir, 'layout');
    await mkdir(layout);
    await run('tar', ['-xf', archive, '-C', layout]);
    const read = (name) => readFile(path.join(layout, name));
    async function blob({ mediaType, digest, size }, kind) {
      const bytes = await read(`blobs/${digest.replace(':', '/')}`);
      expect([mediaType, digest, size]).to.deep.equal([
        `application/vnd.oci.image.${kind}`,
        digestOf(bytes),
        bytes.length,
      ]);
      return bytes;
    }

    expect(await readdir(layout)).to.have.members(['blobs', 'index.json', 'oci-layout']);
    expect(JSON.parse(await read('oci-layout'))).to.deep.equal({ imageLayoutVersion: '1.0.0' });
    const index = JSON.parse(await read('index.json'));
    const manifest = JSON.parse(await blob(index.manifests[0], 'manifest.v1+json'));
    const config = JSON.parse(await blob(manifest.config, 'config.v1+json'));
    expect([index.schemaVersion, manifest.schemaVersion, config.os]).to.deep.equal([2, 2, 'linux']);
    expect(config.architecture).to.be.oneOf(['amd64', 'arm64']);
    const ids = [];
    for (const layer of manifest.layers)
      ids.push(digestOf(gunzipSync(await blob(layer, 'layer.v1.tar+gzip'))));
    expect(config.rootfs).to.deep.equal({ type: 'layers', diff_ids: ids });
  });

  it('carries Node 24, the restore tool, trusted CAs and the programs of --containerized', async () => {
    const script =
      '/usr/lib/etcd-manager/libexec/node --version; etcdutl snapshot restore --help; nsenter --version; mount --version; cat "$NODE_EXTRA_CA_CERTS"';
    const output = await run(...inImage(image, {}, ['/bin/sh', '-ec', script]));
    expect(output).to.match(/^v24\./);
    expect(output).to.contain('--bump-revision').and.contain('nsenter from').and.contain('mount from');
    const authorities = output
      .match(/-----BEGIN[^]*?END CERTIFICATE-----/g)
      .map((pem) => new X509Certificate(pem));
    expect(authorities.map((authority) => authority.subject).join()).to.contain('Amazon Root CA 1');
  });

  for (const launch of Object.keys(kopsLaunchCommands([]))) {
    it(`runs a member when kOps launches ${launch}`, async () => {
      const pod = await mkdtemp(path.join(dir, 'pod-'));
      const member = loneMember('/pod');
      for (const folder of [...member.folders, 'tmp', 'opt']) await mkdir(path.join(pod, folder));
      await mkdir(path.join(pod, 'opt', `etcd-v${DEFAULT_ETCD}`));
      await run('cp', [partPath('etcd', 'etcd'), path.join(pod, 'opt', `etcd-v${DEFAULT_ETCD}`)]);
      const log = path.join(pod, 'etcd.log');
      await writeFile(log, '');
      const mounts = { '/pod': pod, '/tmp': `${pod}/tmp`, '/opt': `${pod}/opt`, '/var/log/etcd.log': log };
      const ctl = (args) => run(...inImage(image, mounts, ['etcd-manager-ctl', ...args]));

      for (const args of member.setUp) await ctl(args);
      daemon = startProgram(...inImage(image, mounts, kopsLaunchCommands(member.flags)[launch]));
      await daemon.formed();
      const status = JSON.parse(await until('a healthy cluster', () => ctl(member.status)));
      expect(status.health).to.equal('healthy');
      expect(await daemon.stop(), daemon.output()).to.equal(0);
      expect(await readFile(log, 'utf8')).to.contain('etcd-a');
      expect(daemon.output()).to.contain('etcd-a');
      for (const said of [daemon.output(), await readFile(log, 'utf8')])
        expect(said).to.match(/^\{"level":"info".*ready to serve client requests/m);
    });
  }
});
