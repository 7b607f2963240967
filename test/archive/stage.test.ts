import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { until } from '../../e2e/harness/until.js';
import { snapshotOfDataDir } from '../../src/snapshot/data-dir-snapshot.js';
import { fetchBackup } from '../../src/archive/fetch.js';
import { inspectSnapshot, leasesOfSnapshot } from '../../src/snapshot/inspect-snapshot.js';
import { countKeys } from '../../src/snapshot/keys.js';
import { openSnapshot } from '../../src/snapshot/open-snapshot.js';
import { writeSnapshotFile } from '../../src/snapshot/snapshot-file.js';
import { stageDataDir } from '../../src/snapshot/stage.js';
import { startScratchEtcd } from '../../src/etcd/scratch.js';
import { setDowngrade } from '../../src/member/versions.js';
import { FileStore } from '../../src/store/file/store.js';
import { etcdVersion, needs } from '../parts/needs.js';
import { PlainMember, startPlainEtcd, testBinaries } from '../parts/plain-etcd.js';
import { DEFAULT_ETCD } from '../parts/programs.js';
import { contents, failure, KOPS_FIXTURES, KOPS_NAMES, numbered, putMany, workbench } from './workbench.js';

const TARGET = 1_000_001_200n;
const LEASE = '7587800000000000001';
const alone = { name: 'a', peers: [{ name: 'a', peerUrls: ['http://127.0.0.1:2380'] }], token: '-new' };

describe('staging a restore', () => {
  needs('etcdutl');
  const bench = workbench();
  const start = async (options?) => {
    const etcd = await startPlainEtcd(options);
    bench.later(etcd.stop);
    return etcd;
  };
  const save = (client) => writeSnapshotFile(client.snapshot(), bench.file('db'), { what: 'it' });
  const stage = (more = {}) =>
    stageDataDir({
      binaries: testBinaries,
      snapshotFile: bench.file('db'),
      targetDir: bench.file('data'),
      version: DEFAULT_ETCD,
      targetRevision: TARGET,
      ...alone,
      ...more,
    });
  const restore = async (version) => {
    const dataDir = bench.file(version);
    await stage({ version, targetDir: dataDir });
    const etcd = await startScratchEtcd({ ...bench.tools, version, dataDir });
    bench.later(etcd.stop);
    return etcd.client;
  };

  describe('between versions', () => {
    needs('etcd 3.2', 'etcd 3.3', 'etcd 3.4', 'etcd 3.5');
    const targets = ['3.3', '3.4', '3.5'].map(etcdVersion);

    for (const source of ['3.2', '3.3', '3.4', '3.5']) {
      it(`restores ${source} into 3.3, 3.4 and 3.5 at the exact revision, with its leases`, async () => {
        const { client } = await start({ version: etcdVersion(source) });
        await client.raw.leaseClient.leaseGrant({ ID: LEASE, TTL: 900 });
        await putMany(client, numbered('/k/', 300));
        await putMany(client, ['/leased'], 'v', LEASE);
        // Compacting a deletion away leaves the revision above that of every stored key.
        await putMany(client, ['/gone']);
        await client.raw.delete().key('/gone');
        await client.compact(await client.linearizableRevision());
        const expected = await contents({ client });
        await save(client);
        expect((await inspectSnapshot(bench.file('db'))).revision).to.equal(7n);
        expect(await leasesOfSnapshot(bench.file('db'))).to.deep.equal(new Map([[BigInt(LEASE), 900]]));

        for (const version of targets) {
          const restored = await restore(version);
          expect(await restored.linearizableRevision(), version).to.equal(TARGET);
          expect(await contents({ client: restored })).to.deep.equal(expected);
          await failure(countKeys({ client: restored, revision: TARGET - 1n }), 'unavailable', /compacted/);
          const { header } = await restored.raw.leaseClient.leaseRevoke({ ID: LEASE });
          expect(BigInt(header.revision)).to.equal(TARGET + 1n);
          expect(await restored.countKeys()).to.equal(300);
        }
      });
    }

    it("restores kOps' backup to exactly its keys, revisions and leases", async () => {
      const name = KOPS_NAMES[1];
      const rows = (file) =>
        readFileSync(path.join(KOPS_FIXTURES, file), 'utf8')
          .split('\n')
          .filter((line) => line.startsWith(name))
          .map((line) => line.split('\t').slice(1));
      await fetchBackup({
        ...bench.tools,
        store: new FileStore(path.join(KOPS_FIXTURES, 'store')),
        name,
        file: bench.file('db'),
      });
      for (const version of targets) {
        const entries = await contents({ client: await restore(version), revision: TARGET });
        const sums = entries.map(({ key, value }) => [
          String(key),
          createHash('sha256').update(value).digest('hex'),
        ]);
        expect(sums).to.not.be.empty;
        expect(sums).to.have.deep.members(rows('store-keys.tsv'));
        const meta = entries.map((it) =>
          [it.key, it.createRevision, it.modRevision, it.version, it.lease.toString(16)].map(String),
        );
        expect(meta).to.have.deep.members(rows('store-keymeta.tsv'));
      }
    });

    for (const series of ['3.3', '3.4', '3.5']) {
      it(`snapshots all that a killed ${series} member of three had acknowledged`, async () => {
        const version = etcdVersion(series);
        const { client, members } = await start({
          version,
          size: 3,
          variables: { ETCD_HEARTBEAT_INTERVAL: '40', ETCD_ELECTION_TIMEOUT: '400' },
        });
        const job = { ...bench.tools, version, dataDir: members[0].dataDir, file: bench.file('db') };
        await failure(snapshotOfDataDir(job), 'refused', /etcd is running/);
        await client.raw.leaseClient.leaseGrant({ ID: LEASE, TTL: 15 });
        await putMany(client, numbered('/k/', 300), 'v', LEASE);
        const expected = await contents({ client });
        await Promise.all(members.map((member) => member.kill()));
        const before = readFileSync(path.join(job.dataDir, 'member/snap/db'));

        expect((await snapshotOfDataDir(job)).revision).to.equal(4n);
        const opened = await openSnapshot(job.file, { ...bench.tools, version });
        bench.later(opened.close);
        expect(await contents(opened)).to.deep.equal(expected);
        expect(readFileSync(path.join(job.dataDir, 'member/snap/db')).equals(before)).to.be.true;
      });
    }
  });

  it('forms three members whose hashes agree, from a snapshot that never held a key', async () => {
    await save((await start()).client);
    const program = await testBinaries.find(DEFAULT_ETCD);
    const options = { size: 3, variables: { ETCD_HEARTBEAT_INTERVAL: '40', ETCD_ELECTION_TIMEOUT: '400' } };
    const members = ['a', 'b', 'c'].map((name) => new PlainMember(name, program, bench.root, options));
    const peers = members.map(({ name, peerUrl }) => ({ name, peerUrls: [peerUrl] }));
    for (const { name, dataDir } of members) await stage({ name, peers, targetDir: dataDir });
    for (const member of members) {
      member.start(members);
      bench.later(() => (member.client.close(), member.kill()));
    }
    await Promise.all(members.map((member) => member.untilServing()));
    const hashes = await Promise.all(members.map((member) => member.client.hashKv(0n)));
    expect(hashes).to.deep.equal(Array(3).fill({ ...hashes[0], revision: TARGET }));
  });

  it('takes a snapshot that is marked as of 3.7, with a downgrade enabled, into an older etcd without either', async () => {
    const { client } = await start();
    await putMany(client, ['/k']);
    await until('the downgrade', () => setDowngrade(client, '3.4.0').then(() => true));
    await save(client);
    const marked = readFileSync(bench.file('db'), 'latin1').replaceAll(
      'clusterVersion3.5',
      'clusterVersion3.7',
    );
    writeFileSync(bench.file('db'), marked, 'latin1');
    expect((await inspectSnapshot(bench.file('db'))).clusterVersion).to.equal('3.7.0');
    expect(marked).to.include('"enabled":true');

    await stage({ isVerified: true });
    expect((await inspectSnapshot(bench.file('data/member/snap/db'))).clusterVersion).to.equal('3.5.0');
    const etcd = await startScratchEtcd({
      ...bench.tools,
      version: DEFAULT_ETCD,
      dataDir: bench.file('data'),
    });
    bench.later(etcd.stop);
    expect(await etcd.client.countKeys()).to.equal(1);
    await failure(etcd.client.downgrade('cancel', ''), 'refused', /no inflight downgrade job/);
  });

  it('refuses what cannot work, and leaves nothing behind', async () => {
    const { client } = await start();
    await putMany(client, ['/k']);
    await save(client);
    await failure(stage({ targetRevision: 2n }), 'refused', /not above the snapshot's 2/);
    await failure(stage({ targetDir: bench.root }), 'conflict', /holds data already/);

    const bytes = readFileSync(bench.file('db'), 'latin1');
    writeFileSync(bench.file('db'), bytes.replaceAll(/clusterVersion3\.\d/g, 'clusterVersion3.8'), 'latin1');
    await failure(stage({ version: '3.7.1' }), 'refused', /etcd 3.8.0 cannot be restored into etcd 3.7.1/);
    await failure(
      stage({ version: '3.8.0' }),
      'failed',
      /etcdutl could not restore the snapshot: expected sha256/,
    );

    await client.raiseAlarm({ memberId: 1n, type: 'CORRUPT' });
    await save(client);
    await failure(stage(), 'damaged', /CORRUPT alarm/);
    expect(readdirSync(bench.root)).to.have.members(['db', 'store']);
    await stage({ allowCorruptAlarm: true });
    expect(existsSync(bench.file('data/member/wal'))).to.be.true;
  });

  it('passes over a write that was torn at the end of the log, and refuses damage before it', async () => {
    const { client, members } = await start();
    await putMany(client, ['/whole'], 'A'.repeat(4000));
    await putMany(client, ['/torn'], 'B'.repeat(4000));
    await members[0].kill();
    const { dataDir } = members[0];
    const job = { ...bench.tools, version: DEFAULT_ETCD, dataDir, file: bench.file('db') };
    const [wal] = readdirSync(path.join(dataDir, 'member/wal'))
      .sort()
      .filter((name) => name.endsWith('.wal'));
    const log = readFileSync(path.join(dataDir, 'member/wal', wal)).subarray(0, 1 << 16);
    const save = () => writeFileSync(path.join(dataDir, 'member/wal', wal), log);
    log.fill(0, log.indexOf('BBBB') + 1000);
    save();
    // A database as it was before either write.
    writeFileSync(path.join(dataDir, 'member/snap/db'), '');
    expect((await snapshotOfDataDir(job)).revision).to.equal(2n);
    log[log.indexOf('AAAA')] ^= 1;
    save();
    await failure(snapshotOfDataDir(job), 'damaged', /log .* is damaged at byte/);
  });

  it('does not make an empty cluster of a directory that holds no member', async () => {
    const job = {
      ...bench.tools,
      version: DEFAULT_ETCD,
      dataDir: bench.file('store'),
      file: bench.file('db'),
    };
    await failure(snapshotOfDataDir(job), 'not-found', /does not hold a member's database and log/);
  });
});
