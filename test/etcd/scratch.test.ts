import { cp, mkdtemp, readdir, readFile, readlink, rm, stat, writeFile, mkdir } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { identify } from '../../src/etcd/processes.js';
import { killStrayScratch, startScratchEtcd } from '../../src/etcd/scratch.js';
import { addUser, authOn, switchAuthOn } from '../parts/etcd-auth.js';
import { DEFAULT_ETCD, needs } from '../parts/needs.js';
import { startPlainEtcd, testBinaries } from '../parts/plain-etcd.js';
import { eventually } from './examples.js';

describe('a scratch etcd', () => {
  let directory;
  let started;
  const start = async (options = {}) => {
    const scratch = await startScratchEtcd({
      binaries: testBinaries,
      version: DEFAULT_ETCD,
      dataDir: path.join(directory, 'data'),
      tuning: { variables: {} },
      ...options,
    });
    started.push(scratch);
    return { ...scratch, pid: Number(scratch.url.split('/')[4]) };
  };

  beforeEach(async () => {
    directory = await mkdtemp(path.join(tmpdir(), 'scratch-'));
    started = [];
  });
  afterEach(async () => {
    await Promise.all(started.map((scratch) => scratch.stop()));
    await rm(directory, { recursive: true });
  });

  for (const version of ['3.2.21', '3.3.15', '3.4.23', '3.5.30']) {
    describe(version, () => {
      needs(`etcd ${version}`);

      it('takes a transaction far past the usual limits, in a directory too deep for a socket', async () => {
        const { client, stop } = await start({
          version,
          dataDir: path.join(directory, 'x'.repeat(150), 'data'),
        });
        const success = Array.from({ length: 600 }, (_, index) => ({
          request_put: { key: Buffer.from(`key-${index}`), value: Buffer.alloc(10_000) },
        }));
        // 3.2 has a fixed limit on operations.
        if (version === '3.2.21') success.length = 100;
        await client.raw.kv.txn({ success });
        expect(await client.countKeys()).to.equal(success.length);
        expect(await client.linearizableRevision()).to.equal(2n);
        expect(await client.clusterVersion()).to.match(/^3\.|not_decided/);
        await stop();
        expect(await readdir(path.join(directory, 'x'.repeat(150)))).to.deep.equal(['data']);
      });

      it('serves data that has auth on, and leaves it on', async () => {
        const first = await start({ version });
        await addUser(first.client, 'app');
        await switchAuthOn(first.client);
        await first.client.raw.put('kept').value('yes');
        await first.stop();
        const { client } = await start({ version });
        expect(await client.raw.get('kept').string()).to.equal('yes');
        expect(await authOn(client)).to.eql({ enabled: true, users: ['app', 'root'], roles: ['app'] });
      });
    });
  }

  it('keeps the quota, opens no port and compacts nothing, whatever the operator set', async () => {
    const variables = {
      ETCD_LISTEN_METRICS_URLS: 'http://127.0.0.1:0',
      ETCD_AUTO_COMPACTION_RETENTION: '1s',
    };
    const { pid } = await start({ tuning: { quotaBytes: 5e9, compactionRetentionMs: 1000, variables } });
    const environment = await readFile(`/proc/${pid}/environ`, 'utf8');
    expect(environment).to.include('ETCD_QUOTA_BACKEND_BYTES=5000000000').and.not.include('COMPACTION');
    expect((await stat(`/proc/${pid}/cwd`)).mode & 0o777).to.equal(0o700);
    const tcp = await readFile(`/proc/${pid}/net/tcp`, 'utf8');
    const descriptors = await readdir(`/proc/${pid}/fd`);
    const links = await Promise.all(
      descriptors.map((fd) => readlink(`/proc/${pid}/fd/${fd}`).catch(() => '')),
    );
    const sockets = links.flatMap((link) => /^socket:\[(\d+)/.exec(link)?.[1] ?? []);
    expect(sockets).to.have.length.above(1);
    expect(sockets.filter((inode) => tcp.includes(` ${inode} `))).to.deep.equal([]);
  });

  it("makes a cluster of one from a member's copied directory", async () => {
    const source = await startPlainEtcd();
    try {
      await source.client.raw.put('kept').value('yes');
      const voter = { peerUrls: [source.newMember().peerUrl], learner: false };
      await eventually(() => source.client.addMember(voter));
      await source.members[0].kill();
      await cp(source.members[0].dataDir, path.join(directory, 'data'), { recursive: true });
    } finally {
      await source.stop();
    }
    const { client } = await start({ forceNewCluster: true });
    expect(await client.raw.get('kept').string()).to.equal('yes');
  });

  it("fails with etcd's own reason", async () => {
    await mkdir(path.join(directory, 'data/member/snap'), { recursive: true });
    await writeFile(path.join(directory, 'data/member/snap/db'), 'not a database'.repeat(1000));
    const error = await start().catch((thrown) => thrown);
    expect(error.message).to.match(/did not start: .*invalid database/);
    expect(await readdir(directory)).to.deep.equal(['data']);
  });

  it('leaves nothing running when the start is given up', async () => {
    const error = await start({ signal: AbortSignal.abort() }).catch((thrown) => thrown);
    expect(error.message).to.include('aborted');
    expect(await readdir(directory)).to.deep.equal(['data']);
  });

  it('is killed as a stray of its own directory only', async () => {
    const stray = await start({ dataDir: path.join(directory, 'work/one/data') });
    const other = await start({ dataDir: path.join(directory, 'work-2/data') });
    await killStrayScratch(path.join(directory, 'work'));
    expect(identify(stray.pid)).to.equal(undefined);
    expect(await other.client.linearizableRevision()).to.equal(1n);
  });
});
