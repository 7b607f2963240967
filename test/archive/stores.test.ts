import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { ListObjectVersionsCommand } from '@aws-sdk/client-s3';
import { expect } from 'chai';
import { listBackupNames } from '../../src/archive/catalog.js';
import { fetchBackup } from '../../src/archive/fetch.js';
import { backupKey, newBackupName } from '../../src/archive/names.js';
import { RECORD_KEY } from '../../src/store/record-object.js';
import { CREATED_MARKER_KEY, SPEC_KEY } from '../../src/store/control-files.js';
import { openStore } from '../../src/store/open.js';
import { startMinio } from '../parts/minio.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { startArchivist } from '../node/runner-on-clock.js';
import {
  altered,
  backupObjects,
  claiming,
  collect,
  failure,
  numbered,
  plant,
  putMany,
  workbench,
} from './workbench.js';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const CONTROL = { [SPEC_KEY]: '{}', [CREATED_MARKER_KEY]: 'x', [RECORD_KEY]: '{}' };
/** With three objects each, they fill more than one page of a listing. */
const OLD = Array.from({ length: 335 }, (_, n) =>
  newBackupName(Date.now() - (400 - n) * DAY, { fraction: () => 0 }),
);
const OLD_OBJECTS = Object.assign({}, ...OLD.map((name) => backupObjects(name, { kind: 'periodic' })));

describe('backups in each kind of store', function () {
  this.timeout(240_000);
  const bench = workbench();
  let etcd;
  before(async () => (etcd = await startPlainEtcd()));
  after(() => etcd?.stop());
  const keysIn = async (store) => (await collect(store.list(''))).map(({ key }) => key);

  /** An runner that has taken its first backup, and then pruned. */
  async function prunedBy(store) {
    expect(await keysIn(store)).to.have.length.above(1000);
    const daemon = startArchivist(bench, etcd.client, { nowMs: Date.now() }, { store });
    await daemon.pass();
    return daemon;
  }

  /** Gives the keys that are left. */
  async function prunesAllButTheNewest(store) {
    const daemon = await prunedBy(store);
    expect(daemon.warnings()).to.deep.equal([]);
    const kept = Object.keys({ ...CONTROL, ...backupObjects(daemon.runner.facts().newest.name, {}) });
    expect(await keysIn(store)).to.have.members(kept);
    return kept;
  }

  async function checksFreeSpaceFirst(store) {
    const huge = gzipSync(claiming(Buffer.concat(await collect(etcd.client.snapshot())), 2 ** 50));
    const objects = { ...backupObjects(OLD[0]), [backupKey(OLD[0], 'data')]: huge };
    for (const [key, body] of Object.entries(objects)) await store.put(key, body);
    const job = { ...bench.tools, store, name: OLD[0], file: bench.file('db') };
    await failure(fetchBackup(job), 'refused', /unpacks to 1 PiB, far past the quota of 2 GiB/);
    const tuning = { quotaBytes: 2 ** 50, variables: {} };
    await failure(fetchBackup({ ...job, tuning }), 'refused', /needs 2.25 PB, and .* free/);
  }

  describe('a directory', () => {
    it('is pruned of over 1,000 objects, down to the newest backup and the control files', async () => {
      plant(bench.file('store'), CONTROL, OLD_OBJECTS);
      await prunesAllButTheNewest(bench.store);
    });

    it('has a backup refused from its first bytes, far past the quota or the free space', () =>
      checksFreeSpaceFirst(bench.store));
  });

  describe('a bucket', () => {
    needs('minio');
    let minio;
    before(async () => (minio = await startMinio()));
    after(() => minio?.stop());
    const open = async (bucket, env = {}) => {
      const store = await openStore(`s3://${bucket}/main`, { env: { ...minio.env, ...env } });
      bench.later(() => store.close());
      return store;
    };
    const crowded = async (kind) => {
      const Bucket = await minio.bucket(kind);
      await minio.putAll(Bucket, 'main', { ...CONTROL, ...OLD_OBJECTS });
      return { Bucket, store: await open(Bucket) };
    };

    for (const versioned of [false, true]) {
      it(`that is ${versioned ? 'versioned' : 'plain'} is pruned of over 1,000 objects, and keeps no version of them`, async () => {
        const { Bucket, store } = await crowded({ versioned });
        const kept = await prunesAllButTheNewest(store);
        const { Versions, DeleteMarkers } = await minio.client.send(
          new ListObjectVersionsCommand({ Bucket }),
        );
        expect([...new Set(Versions.map(({ Key }) => Key))]).to.have.members(
          kept.map((key) => `main/${key}`),
        );
        expect(DeleteMarkers).to.be.undefined;
      });
    }

    it('that locks over 1,000 objects has each failure counted, keeps them listed, and is left alone for a while', async () => {
      const { store } = await crowded({ locked: true });
      let deletes = 0;
      const daemon = await prunedBy(
        altered(store, { delete: (...args) => (deletes++, store.delete(...args)) }),
      );
      expect(daemon.runner.facts().pruneErrorCount).to.equal(OLD.length);
      expect(daemon.warnings().join()).to.include(`could not be removed: ${backupKey(OLD[0], 'meta')}: `);
      await daemon.pass(1.5 * HOUR);
      expect(deletes).to.equal(1);
      expect(await listBackupNames(store))
        .to.include.members(OLD)
        .and.have.length(OLD.length + 2);
      expect(await keysIn(store)).to.include.members(Object.keys({ ...CONTROL, ...OLD_OBJECTS }));
    });

    it('has a backup refused from its first bytes, far past the quota or the free space', async () =>
      checksFreeSpaceFirst(await open(await minio.bucket())));

    it('stores a backup of several parts, and nothing of one that is cut or denied', async () => {
      const etcd = await startPlainEtcd();
      bench.later(etcd.stop);
      for (const key of numbered('/k/', 20)) await putMany(etcd.client, [key], randomBytes(1e6));
      const bucket = await minio.bucket();
      const store = await open(bucket);
      const cut = (await collect(etcd.client.snapshot())).slice(0, -2);
      await failure(
        bench.backUp(altered(etcd.client, { snapshot: () => cut }), { store }),
        'damaged',
        /ends after/,
      );
      await failure(
        bench.backUp(etcd.client, { store: await open(bucket, { S3_SECRET_ACCESS_KEY: 'mistyped' }) }),
        'denied',
        /./,
      );
      expect(await collect(store.list(''))).to.deep.equal([]);

      const { name } = await bench.backUp(etcd.client, { store });
      expect(
        (await fetchBackup({ ...bench.tools, store, name, file: bench.file('db') })).snapshot.revision,
      ).to.equal(21n);
    });
  });
});
