import { mkdir, mkdtemp, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { Binaries } from '../../src/etcd/binaries.js';
import { failureOf } from './examples.js';

describe('Binaries', () => {
  let binDir;
  /** A program that prints its version as etcd's do, and counts its runs. */
  const install = async (place, version) => {
    const file = path.join(binDir, place);
    await mkdir(path.dirname(file), { recursive: true });
    const script = `#!/bin/sh\necho >> "$0.runs"\necho '${path.basename(file)} Version: ${version}'\n`;
    await writeFile(file, script, { mode: 0o755 });
    return file;
  };
  beforeEach(async () => (binDir = await mkdtemp(path.join(tmpdir(), 'binaries-'))));
  afterEach(() => rm(binDir, { recursive: true }));

  it("finds both of kOps' layouts, where a folder may hold another patch", async () => {
    const real = await install('etcd-v3.5.31/etcd', '3.5.31');
    const image = await install('etcd-v3.7.0-rc.0/usr/local/bin/etcd', '3.7.0');
    await symlink('etcd-v3.5.31', path.join(binDir, 'etcd-v3.5.9'));
    await install('etcd-v3.4.13/etcdctl', '3.4.13');
    const binaries = new Binaries({ binDir, path: '' });
    expect(await binaries.versions()).to.deep.equal(['3.5.9', '3.5.31', '3.7.0-rc.0']);
    expect([await binaries.find('v3.5.31'), await binaries.find('3.7.0-rc.0')]).to.deep.equal([real, image]);
    expect(await binaries.actualVersion('3.5.9')).to.equal('3.5.31');
  });

  it('takes the etcd on PATH only at its own version and without a directory, and runs it once', async () => {
    const file = await install('bin/etcd', '3.4.999');
    const binaries = new Binaries({ path: `:${path.dirname(file)}` });
    expect(await binaries.versions()).to.include('3.4.999');
    expect(await binaries.find('3.4.999')).to.equal(file);
    expect((await failureOf(binaries.find('3.5.999'))).message).to.equal(
      'etcd 3.5.999 is not installed: tried /opt/etcd-v3.5.999/etcd, /opt/etcd-v3.5.999/usr/local/bin/etcd, PATH (which has 3.4.999)',
    );
    expect(await readFile(`${file}.runs`, 'utf8')).to.equal('\n');
    expect(await new Binaries({ binDir, path: path.dirname(file) }).versions()).to.deep.equal([]);
  });

  it('refuses a version that is a path, and names a program that does not run', async () => {
    const file = await install('etcd-v3.5.16/etcd', 'nonsense');
    const binaries = new Binaries({ binDir, path: '' });
    expect((await failureOf(binaries.find('3.5.1/../etcd-v3.5.16'))).code).to.equal('usage');
    expect((await failureOf(binaries.actualVersion('3.5.16'))).message).to.include(`${file} does not run`);
  });

  it('prefers the newest etcdutl of 3.5, and takes none before 3.5.10', async () => {
    const binaries = new Binaries({ binDir, path: path.join(binDir, 'bin') });
    await install('etcd-v3.5.40/etcdutl', '3.5.9');
    expect((await failureOf(binaries.restoreTool())).message).to.include('no etcdutl 3.5.10 or later');
    const newerMinor = await install('etcd-v3.6.12/usr/local/bin/etcdutl', '3.6.12');
    expect(await binaries.restoreTool()).to.equal(newerMinor);
    await install('etcd-v3.5.16/etcdutl', '3.5.16');
    const newest = await install('bin/etcdutl', '3.5.30');
    expect(await binaries.restoreTool()).to.equal(newest);
  });
});
