import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { listedRelease, unpackRelease } from '../../scripts/parts/official-etcd.js';

describe('getting etcd', () => {
  let dir;
  beforeEach(() => (dir = mkdtempSync(path.join(tmpdir(), 'get-etcd-'))));
  afterEach(() => rmSync(dir, { recursive: true }));

  function build(name, version, programs = ['etcd', 'etcdctl', 'etcdutl']) {
    const folder = path.join(dir, name);
    mkdirSync(folder);
    for (const program of programs) {
      writeFileSync(path.join(folder, program), `#!/bin/sh\necho "etcd Version: ${version}"\n`, {
        mode: 0o755,
      });
    }
    return folder;
  }

  describe('from a list of sources', () => {
    /** Each source is a folder, or null for one that fails. */
    function ensure(sources) {
      const code = `
        import { script } from './scripts/command.ts';
        import { ensureEtcd } from './scripts/parts/etcd.ts';
        const source = (folder) => async () => folder ?? Promise.reject(new Error('it is down'));
        const sources = Object.entries(${JSON.stringify(sources)}).map(([name, folder]) => [name, source(folder)]);
        await script(() => ensureEtcd(Object.fromEntries(sources)));`;
      const env = { ...process.env, XDG_CACHE_HOME: dir };
      return spawnSync(process.execPath, ['--import=tsx', '--input-type=module', '-e', code], {
        env,
        encoding: 'utf8',
      });
    }
    const cached = () => readdirSync(path.join(dir, 'etcd-manager/etcd')).sort();

    it('goes on until it has etcdutl too, and no further', () => {
      const old = build('old', '3.4.23', ['etcd']);
      const run = ensure({ down: null, old, good: build('good', '3.5.16'), spare: build('spare', '3.5.21') });
      expect(run.status, run.stderr).to.equal(0);
      expect(cached()).to.deep.equal(['etcd-v3.4.23', 'etcd-v3.5.16']);
    });

    it('warns when it finds etcd but no etcdutl that can restore', () => {
      const run = ensure({ old: build('old', '3.5.9') });
      expect(run.status).to.equal(0);
      expect(run.stderr).to.contain('restores will not work');
    });

    it('names each source that failed, and the next step', () => {
      const run = ensure({ mirror: null, ancient: build('ancient', '3.2.26', ['etcd']) });
      expect(run.status).to.equal(1);
      expect(run.stderr).to.match(/found no etcd 3.3 or later\n {2}mirror: it is down\nhint: .*PATH/);
    });
  });

  describe('from a release archive', () => {
    let server, url, sha256, target;
    beforeEach(async () => {
      build('etcd-v3.5.21-linux-amd64', '3.5.21');
      const archive = execFileSync('tar', ['-cz', '-C', dir, 'etcd-v3.5.21-linux-amd64']);
      sha256 = createHash('sha256').update(archive).digest('hex');
      const sums = [
        `${'0'.repeat(64)}  etcd-v3.5.21-darwin-amd64.zip`,
        ...['amd64', 'arm64'].map((arch) => `${sha256}  etcd-v3.5.21-linux-${arch}.tar.gz`),
      ].join('\n');
      server = createServer((request, response) => {
        response.setHeader('connection', 'close');
        if (request.url === '/release') response.writeHead(302, { location: '/asset' }).end();
        else if (request.url === '/asset' || request.url.endsWith('64.tar.gz')) response.end(archive);
        else if (request.url === '/v3.5.21/SHA256SUMS') response.end(sums);
        else if (request.url.startsWith('/barred/')) response.writeHead(403).end();
        else response.writeHead(404).end();
      });
      await once(server.listen(0, '127.0.0.1'), 'listening');
      url = `http://127.0.0.1:${server.address().port}/release`;
      mkdirSync((target = path.join(dir, 'target')));
    });
    afterEach(() => server.close());

    const failure = (download) => unpackRelease(download, target).catch((error) => error.message);

    it('follows the redirect and unpacks the programs', async () => {
      await unpackRelease({ url, sha256 }, target);
      expect(readFileSync(path.join(target, 'etcdutl'), 'utf8')).to.contain('3.5.21');
    });

    it("takes the checksum from the release's list, and tells a missing release from one that is out of reach", async () => {
      const { origin } = new URL(url);
      await unpackRelease(await listedRelease('3.5.21', origin), target);
      expect(readdirSync(target)).to.include('etcd');
      expect(await listedRelease('3.9.9', origin).catch(({ message }) => message)).to.contain(
        'gives no checksum',
      );
      expect(await listedRelease('3.5.21', `${origin}/barred`)).to.equal(undefined);
      await once(server.close(), 'close');
      expect(await listedRelease('3.5.21', origin)).to.equal(undefined);
    });

    it('unpacks nothing when the checksum differs', async () => {
      expect(await failure({ url, sha256: '0'.repeat(64) })).to.contain(`has SHA-256 ${sha256}`);
      expect(readdirSync(target)).to.be.empty;
    });

    it('names the address and the cause when the download fails', async () => {
      expect(await failure({ url: `${url}-gone`, sha256 })).to.contain(`${url}-gone: HTTP 404`);
      await once(server.close(), 'close');
      expect(await failure({ url, sha256 })).to.contain('ECONNREFUSED');
    });
  });
});
