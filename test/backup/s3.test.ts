import { randomBytes } from 'node:crypto';
import {
  CreateMultipartUploadCommand,
  ListMultipartUploadsCommand,
  ListObjectVersionsCommand,
} from '@aws-sdk/client-s3';
import { expect } from 'chai';
import { listBackupNames } from '../../src/backup/catalog.js';
import { fetchBackup } from '../../src/backup/fetch.js';
import { backupKey, newBackupName } from '../../src/backup/names.js';
import { pruneBackups } from '../../src/backup/prune.js';
import { openStore } from '../../src/store/open.js';
import { startMinio } from '../parts/minio.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { altered, backupObjects, collect, failure, numbered, putMany, workbench } from './workbench.js';

const DAY = 86_400_000;
const CONTROL = 'control/etcd-cluster-spec';

describe('backups in S3', () => {
  needs('minio');
  const bench = workbench();
  let minio;
  before(async () => (minio = await startMinio()));
  after(() => minio?.stop());
  const open = async (bucket, env = {}) => {
    const store = await openStore(`s3://${bucket}/main`, { env: { ...minio.env, ...env } });
    bench.later(() => store.close());
    return store;
  };
  const fill = async (store, count) => {
    const names = Array.from({ length: count }, (_, n) =>
      newBackupName(Date.now() - (count - n) * DAY, { fraction: () => 0 }),
    );
    const objects = [
      [CONTROL, '{}'],
      ...names.flatMap((name) => Object.entries(backupObjects(name))),
    ].values();
    const writer = async () => {
      for (const [key, body] of objects) await store.put(key, body);
    };
    await Promise.all(Array.from({ length: 8 }, writer));
    return names;
  };
  const prune = (store) =>
    pruneBackups({ store, policy: { hourlyMs: 0, dailyMs: 0 }, pinned: () => [], nowMs: Date.now() + DAY });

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

  it('prunes every version from a versioned bucket, and unfinished uploads', async () => {
    const Bucket = await minio.bucket({ versioned: true });
    const store = await open(Bucket);
    const names = await fill(store, 25);
    await minio.client.send(
      new CreateMultipartUploadCommand({ Bucket, Key: `main/${backupKey(names[0], 'data')}` }),
    );
    const { removed, errors } = await prune(store);
    expect([removed, errors]).to.deep.equal([names.slice(0, -1), []]);
    const { Versions, DeleteMarkers } = await minio.client.send(new ListObjectVersionsCommand({ Bucket }));
    const kept = [...Object.keys(backupObjects(names.at(-1))), CONTROL].map((key) => `main/${key}`);
    expect(Versions.map(({ Key }) => Key)).to.have.members(kept);
    expect(DeleteMarkers).to.be.undefined;
    expect((await minio.client.send(new ListMultipartUploadsCommand({ Bucket }))).Uploads).to.be.undefined;
  });

  it('reports each locked backup, and leaves it listed', async () => {
    const store = await open(await minio.bucket({ locked: true }));
    const names = await fill(store, 4);
    const { removed, errors } = await prune(store);
    expect(removed).to.deep.equal([]);
    expect(errors.map((error) => error.split('/')[0])).to.have.members(names.slice(0, -1));
    expect(await listBackupNames(store)).to.deep.equal(names);
  });
});
