import { PutBucketVersioningCommand } from '@aws-sdk/client-s3';
import { expect } from 'chai';
import { useClusters } from '../../e2e/harness/cluster.js';
import { backUp, ctlJson, put, valuesOn } from '../../e2e/harness/restoring.js';
import { openStore } from '../../src/store/open.js';
import { startCeph } from '../parts/ceph.js';
import { needs } from '../parts/needs.js';
import { chunksOf, fails, keepsTheContract, keysOf, MIB } from './contract.js';

describe('the S3 store on Ceph', function () {
  needs('ceph');
  this.timeout(300_000);
  let ceph;
  before(async () => (ceph = await startCeph()));
  after(() => ceph?.stop());
  const open = (bucket, kmsKeyId?) => openStore(`s3://${bucket}/etcd/main`, { env: ceph.env, kmsKeyId });

  keepsTheContract(async () => open(await ceph.bucket()));

  describe("as Hetzner's or DigitalOcean's, which are asked for no encryption", () => {
    keepsTheContract(async () => openStore(`hos://${await ceph.bucket()}/etcd/main`, { env: ceph.env }));
  });

  describe('under a cluster', () => {
    const create = useClusters();
    it('lets it form, back up and restore', async () => {
      const cluster = await create({ hosts: 1, storeUrl: `s3://${await ceph.bucket()}/main`, env: ceph.env });
      await cluster.start();
      await put(cluster.hosts[0], 'key', 'before');
      const name = await backUp(cluster);
      await put(cluster.hosts[0], 'key', 'after');
      await ctlJson(cluster, 'restore', name, '--yes');
      expect(await valuesOn(cluster.hosts, 'key')).to.eql(['before']);
    });
  });

  it('takes a first write of megabytes, though it refuses AES256 before it has read them', async () => {
    const store = await open(await ceph.bucket());
    await store.upload('backup/data', chunksOf(Buffer.alloc(7 * MIB)));
    expect((await store.get('backup/data')).body.length).to.equal(7 * MIB);
  });

  it('never drops a KMS key that was asked for', async () => {
    const store = await open(await ceph.bucket(), 'backups');
    await fails(store.put('a', 'x'), 'unavailable', 'InvalidRequest');
    expect(await keysOf(store)).to.deep.equal([]);
  });

  it('lets one of six racing writers win in each of twenty rounds', async () => {
    const store = await open(await ceph.bucket());
    let ifVersion = await store.put('record', 'first');
    for (let round = 0; round < 20; round++) {
      const writes = [...'abcdef'].map((writer) =>
        store.put('record', writer + round, { condition: { ifVersion } }),
      );
      const results = await Promise.all(writes.map((write) => write.catch(({ code }) => code)));
      ifVersion = (await store.get('record')).version;
      expect(results.filter((result) => result !== 'conflict')).to.deep.equal([ifVersion]);
    }
  });

  it('refuses a versioned bucket, where this Ceph ignores conditions', async () => {
    const Bucket = await ceph.bucket();
    const VersioningConfiguration = { Status: 'Enabled' };
    await ceph.client.send(new PutBucketVersioningCommand({ Bucket, VersioningConfiguration }));
    await fails(
      (await open(Bucket)).checkConditionalWrites(),
      'refused',
      'ignores If-None-Match',
      'no versioning',
    );
  });
});
