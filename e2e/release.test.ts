import { mkdir, mkdtemp, readFile, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { run } from '../scripts/command.js';
import { RELEASE_NAME, buildRelease } from '../scripts/packaging/release-files.js';
import { RELEASE } from '../src/runtime/release.js';
import { DEFAULT_ETCD, needs, partPath } from '../test/parts/needs.js';
import { onPath } from '../test/parts/programs.js';
import { until } from './harness/until.js';
import { loneMember, startProgram } from './hosts/lone-member.js';

describe('the release tarball', function () {
  needs('node 24', 'etcdutl');
  this.timeout(180_000);
  let dir, tarball, home, env, daemon;
  const ctl = (args) => run('etcd-manager-ctl', args, { env, cwd: dir });

  before(async () => {
    dir = await mkdtemp(path.join(tmpdir(), 'release-'));
    tarball = await buildRelease(dir, { gzipLevel: 0 });
    await mkdir(path.join(dir, 'with a space'));
    await run('tar', ['-xzf', tarball, '-C', path.join(dir, 'with a space')]);
    home = path.join(dir, 'with a space', RELEASE_NAME);

    // All that this host has: the two commands, `readlink`, and an etcd with no tools.
    env = { PATH: path.join(dir, 'path') };
    await mkdir(env.PATH);
    const programs = [
      `${home}/bin/etcd-manager`,
      `${home}/bin/etcd-manager-ctl`,
      onPath('readlink'),
      partPath('etcd', 'etcd'),
    ];
    for (const file of programs) await symlink(file, path.join(env.PATH, path.basename(file)));
  });

  after(async () => {
    await daemon?.stop();
    await rm(dir, { recursive: true });
  });

  it('matches its checksum file', async () => {
    expect(await run('sha256sum', ['--check', `${tarball}.sha256`], { cwd: dir })).to.contain('OK');
  });

  it('carries the units and the licences of all that it bundles', async () => {
    const read = (name) => readFile(path.join(home, name), 'utf8');
    expect(await read('systemd/etcd-manager@.service')).to.contain('Type=notify');
    expect(await read('licenses/node.txt')).to.contain('Node.js');
    expect(await read('licenses/etcdutl.txt')).to.contain('Apache');
    const libraries = await read('licenses/libraries.txt');
    for (const name of ['@aws-sdk/client-s3', '@grpc/grpc-js', 'etcd3', 'node-forge', 'protobufjs']) {
      expect(libraries).to.match(new RegExp(`^${name} \\d.*\n\n.`, 'm'));
    }
  });

  it('carries Node 24, which takes only the C library from the host and no settings from the machine that built it', async () => {
    const node = path.join(home, 'libexec/node');
    expect(await run(node, ['--version'], { env })).to.match(/^v24\./);
    const fromHost = (await run('ldd', [node]))
      .split('\n')
      .filter((line) => line.includes('=>') && !line.includes(home));
    for (const line of fromHost) expect(line).to.match(/^\s*lib(c|m|dl|rt|pthread)\.so/);
    const crypto = await readFile(path.join(home, 'libexec/lib/libcrypto.so.3'), 'latin1');
    expect(/OPENSSLDIR: "(.*?)"/.exec(crypto)[1]).to.equal('/usr/lib/etcd-manager/libexec/ssl');
    const trusted = await run(node, ['-p', 'require("tls").getCACertificates().length'], { env });
    expect(Number(trusted)).to.be.above(100);
  });

  it('runs a cluster with no Node on PATH', async () => {
    expect(await run('etcd-manager', ['--version'], { env })).to.contain(RELEASE);
    const member = loneMember(dir);
    for (const folder of member.folders) await mkdir(path.join(dir, folder));
    for (const args of member.setUp) await ctl(args);
    daemon = startProgram('etcd-manager', member.flags, { env, cwd: dir });
    await daemon.formed();
    const status = JSON.parse(await until('a healthy cluster', () => ctl(member.status)));
    expect(status.members[0], daemon.output()).to.include({ healthy: true, etcdVersion: DEFAULT_ETCD });
    expect(await daemon.stop()).to.equal(0);
  });
});
