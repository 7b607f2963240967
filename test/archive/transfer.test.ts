import { execFileSync, spawnSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { describeBackup, listBackupNames } from '../../src/archive/catalog.js';
import { fetchBackup, readBackup } from '../../src/archive/fetch.js';
import { saveSnapshot } from '../../src/snapshot/snapshot-file.js';
import { parallelGzip } from '../../src/snapshot/gzip.js';
import { backupKey } from '../../src/archive/names.js';
import { uploadBackup } from '../../src/archive/upload.js';
import { makeTemporaryDirectory } from '../../src/snapshot/work-space.js';
import { startScratchEtcd } from '../../src/etcd/scratch.js';
import { ManagerError } from '../../src/runtime/errors.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { DEFAULT_ETCD, partPath } from '../parts/programs.js';
import {
  altered,
  claiming,
  collect,
  failure,
  lineage,
  numbered,
  putMany,
  spec,
  workbench,
} from './workbench.js';

describe('taking, fetching and uploading backups', () => {
  const bench = workbench();
  let etcd;
  let snapshot;
  before(async () => {
    etcd = await startPlainEtcd();
    await putMany(etcd.client, numbered('/k/', 600), randomBytes(3000).toString('base64'));
    snapshot = Buffer.concat(await collect(etcd.client.snapshot()));
  });
  after(() => etcd?.stop());
  const fetch = (name, more = {}) =>
    fetchBackup({ ...bench.tools, name, file: bench.file('work', 'db'), ...more });
  const upload = (bytes, more = {}) => {
    writeFileSync(bench.file('given'), bytes);
    return uploadBackup({
      store: bench.store,
      workDir: bench.file('work'),
      file: bench.file('given'),
      ...more,
    });
  };

  it("stores what gunzip and etcdutl read, with kOps' meta and our sidecar", async () => {
    const progress = [];
    const backup = await bench.backUp(etcd.client, {
      member: 'etcd-a',
      onProgress: (step) => progress.push(step),
    });
    const stored = readFileSync(bench.file('store', backupKey(backup.name, 'data')));
    writeFileSync(bench.file('db'), execFileSync('gunzip', { input: stored, maxBuffer: 1e8 }));
    execFileSync(partPath('etcdutl', 'etcdutl'), ['snapshot', 'restore', 'db', '--data-dir=data'], {
      cwd: bench.root,
      stdio: 'pipe',
    });
    expect(
      JSON.parse(readFileSync(bench.file('store', backupKey(backup.name, 'meta')), 'utf8')),
    ).to.deep.equal({
      etcdVersion: DEFAULT_ETCD,
      timestamp: String(Math.floor(backup.takenMs / 1000)),
      clusterSpec: spec,
    });
    const snapshotBytes = readFileSync(bench.file('db')).length;
    const sha256 = createHash('sha256').update(stored).digest('hex');
    expect(backup.sidecar).to.deep.include({ lineage, revision: 6n, keyCount: 600, sha256, snapshotBytes });
    expect(backup.sidecar.member).to.equal('etcd-a');
    expect(progress.at(-1)).to.deep.equal({ doneBytes: snapshotBytes, totalBytes: snapshotBytes });
    expect(await describeBackup(bench.store, backup.name)).to.deep.equal(backup);
    expect((await fetch(backup.name)).snapshot).to.include({ revision: 6n, sizeBytes: snapshotBytes });
  });

  it('has etcd hash its keys only while that holds up writes for a moment', async () => {
    expect((await bench.backUp(etcd.client)).sidecar.hash).to.have.property('value');
    const status = async () => ({ ...(await etcd.client.status()), dbInUseBytes: 2e9 });
    const large = altered(etcd.client, { status, hashKv: () => expect.fail('it hashed') });
    expect((await bench.backUp(large)).sidecar).to.include({ keyCount: 600, hash: undefined });
  });

  it('compresses no further ahead than a few blocks', async () => {
    let read = 0;
    async function* endless() {
      for (;;) yield (read++, Buffer.alloc(1 << 20));
    }
    const packed = parallelGzip(endless());
    await packed.next();
    await packed.return(undefined);
    expect(read).to.be.within(2, 3);
  });

  it('gives two hosts different names in the same millisecond', async () => {
    const host = () => {
      let draws = 0;
      return { clock: { wallMs: () => 1.8e12 }, random: { fraction: () => draws++ / 10 } };
    };
    await Promise.all([bench.backUp(etcd.client, host()), bench.backUp(etcd.client, host())]);
    expect(await listBackupNames(bench.store)).to.have.length(2);
  });

  it('never lists a snapshot that was cut or altered, and leaves nothing of it', async () => {
    const flipped = Buffer.from(snapshot);
    flipped[100_000] ^= 1;
    for (const bytes of [
      snapshot.subarray(0, 2e6),
      snapshot.subarray(0, -32),
      snapshot.subarray(0, -1),
      flipped,
    ]) {
      const client = altered(etcd.client, { snapshot: () => [bytes.subarray(0, 10), bytes.subarray(10)] });
      await failure(bench.backUp(client), 'damaged', /etcd's snapshot is damaged/);
    }
    expect(await collect(bench.store.list(''))).to.deep.equal([]);
  });

  it('fails when the store denies the upload', async () => {
    const store = altered(bench.store, { upload: () => Promise.reject(new ManagerError('denied', 'no')) });
    await failure(bench.backUp(etcd.client, { store }), 'denied', /no/);
    expect(await collect(bench.store.list(''))).to.deep.equal([]);
  });

  it('takes no backup from a member without quorum', async () => {
    const pair = await startPlainEtcd({
      size: 2,
      variables: { ETCD_HEARTBEAT_INTERVAL: '30', ETCD_ELECTION_TIMEOUT: '300' },
    });
    bench.later(pair.stop);
    await pair.members[1].kill();
    await failure(bench.backUp(pair.client, { signal: AbortSignal.timeout(1000) }), 'unavailable', /etcd at/);
    expect(await collect(pair.client.snapshot())).to.not.be.empty;
    expect(await listBackupNames(bench.store)).to.deep.equal([]);
  });

  it('refuses a backup with one byte flipped, wherever it is, and names the newest good one', async () => {
    const good = await bench.backUp(etcd.client);
    const bad = await bench.backUp(etcd.client);
    // The fifth byte is gzip's timestamp, which only our own checksum covers.
    for (const fraction of [0, 4.5 / bad.sizeBytes, 0.001, 0.5, 0.999999]) {
      bench.flipByte(bad.name, fraction);
      const error = await failure(fetch(bad.name), 'damaged', /^backup .* is (damaged|not an etcd snapshot)/);
      expect(error.hint).to.equal(`the newest good backup is ${good.name}`);
      bench.flipByte(bad.name, fraction);
    }
    expect(readdirSync(bench.file('work'))).to.deep.equal([]);
  });

  it('gives up a download that stalls, and does not blame the backup for one that is cut', async () => {
    const { name, sizeBytes } = await bench.backUp(etcd.client);
    const start = readFileSync(bench.file('store', backupKey(name, 'data'))).subarray(0, 2000);
    const ending = (end) => {
      async function* body() {
        yield start;
        await end;
      }
      return altered(bench.store, { download: async () => ({ sizeBytes, body: body() }) });
    };
    await failure(
      fetch(name, { store: ending(new Promise(() => {})), stallMs: 50 }),
      'unavailable',
      /download of .* stalled/,
    );
    await failure(fetch(name, { store: ending(undefined) }), 'unavailable', /cut short/);
  });

  it('uploads a snapshot, gzipped or not, and downloads the same bytes', async () => {
    for (const [bytes, file, read] of [
      [snapshot, 'a.db.gz', gunzipSync],
      [gzipSync(snapshot), 'b.db', (same) => same],
    ]) {
      const { name, sidecar } = await upload(bytes);
      expect(sidecar).to.deep.include({ reason: { kind: 'uploaded' }, revision: 6n });
      const download = () =>
        readBackup({ store: bench.store, name }, (_backup, body, what) =>
          saveSnapshot(body, bench.file(file), { what }),
        );
      await download();
      expect(read(readFileSync(bench.file(file))).equals(snapshot)).to.be.true;
      await failure(download(), 'refused', /exists already/);
    }
  });

  it('refuses to upload what is not a whole snapshot', async () => {
    const zeros = gzipSync(Buffer.alloc(1 << 24));
    const bomb = Array(4096).fill(zeros);
    for (const bytes of ['', 'hello', randomBytes(9000).fill(0, 0, 1), Buffer.concat(bomb)]) {
      await failure(upload(bytes), 'damaged', /given is not an etcd snapshot/);
    }
    await failure(upload(Buffer.concat([gzipSync(snapshot), ...bomb])), 'damaged', /goes on past/);
    await failure(upload(gzipSync(claiming(snapshot, 2 ** 40))), 'refused', /far past the quota/);
    await failure(upload(snapshot.subarray(0, -1)), 'damaged', /ends after/);
    await failure(upload('', { file: bench.file('absent') }), 'not-found', /cannot read/);
    await failure(upload('', { file: bench.root }), 'usage', /not a regular file/);
    expect(await collect(bench.store.list(''))).to.deep.equal([]);
  });

  it('sweeps the temporary files and scratch etcds of killed processes, and no others', async () => {
    const ours = await makeTemporaryDirectory(bench.root);
    const [dead, reused, alive] = [spawnSync('true').pid, process.pid, process.ppid].map((pid) =>
      bench.file(`.backup-tmp-${pid}-00-00`),
    );
    for (const directory of [dead, reused, alive]) mkdirSync(directory);
    const stray = await startScratchEtcd({ ...bench.tools, version: DEFAULT_ETCD, dataDir: `${dead}/data` });
    bench.later(stray.stop);
    await makeTemporaryDirectory(bench.root);
    expect([dead, reused, alive, ours.path].map(existsSync)).to.deep.equal([false, false, true, true]);
    await failure(stray.client.status(), 'unavailable', /etcd at/);
  });
});
