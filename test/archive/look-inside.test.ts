import { readdirSync } from 'node:fs';
import { expect } from 'chai';
import { describeBackup, newestBackup } from '../../src/archive/catalog.js';
import { copyPrefix } from '../../src/snapshot/copy-prefix.js';
import { encodeOwn } from '../../src/archive/descriptions.js';
import { verifyBackup } from '../../src/archive/drill.js';
import { diff, getKey } from '../../src/snapshot/keys.js';
import { backupKey } from '../../src/archive/names.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { openBackup } from '../../src/archive/open-backup.js';
import { collect, contents, failure, numbered, putMany, until, workbench } from './workbench.js';

describe('looking inside backups', () => {
  needs('etcdutl');
  const bench = workbench();
  let client;
  beforeEach(async () => {
    const etcd = await startPlainEtcd();
    bench.later(etcd.stop);
    client = etcd.client;
  });
  const backUpAndOpen = async () => {
    const opened = await openBackup({ ...bench.tools, name: (await bench.backUp(client)).name });
    bench.later(opened.close);
    return opened;
  };

  it('keeps leases from running out while a backup is open', async () => {
    await client.raw.leaseClient.leaseGrant({ ID: '5', TTL: 60 });
    await client.raw.leaseClient.leaseGrant({ ID: '-6', TTL: 2 });
    await putMany(client, ['/short'], 'v', '-6');
    const opened = await backUpAndOpen();
    // A longer lease that nothing keeps shows that enough time has passed.
    await opened.client.raw.leaseClient.leaseGrant({ ID: '7', TTL: 3 });
    await until(async () => (await opened.client.raw.leaseClient.leaseLeases()).leases.length < 3);
    expect(await getKey({ client: opened.client }, '/short')).to.include({ lease: -6n });
    expect(await opened.client.linearizableRevision()).to.equal(opened.revision);
  });

  it('gets a key, and lists what differs between two backups across pages', async () => {
    const edge = Buffer.from([0xff, 0xff]);
    await putMany(client, [...numbered('/a/', 4200), '/a0', edge]);
    const before = await backUpAndOpen();
    await client.raw.delete().key('/a/04096');
    await putMany(client, ['/a/00001']);
    await putMany(client, ['/a/00064', '/a/new', '/a0', edge], 'other');
    const after = await backUpAndOpen();
    const changes = async (prefix?) =>
      (await collect(diff(before, after, { prefix }))).map(
        ({ kind, key }) => `${kind} ${key.toString('latin1')}`,
      );
    expect(await changes('/a/')).to.deep.equal(['changed /a/00064', 'removed /a/04096', 'added /a/new']);
    expect(await changes(edge.subarray(1))).to.deep.equal(['changed ÿÿ']);
    expect(await changes()).to.have.length(5);
    expect(String((await getKey(before, '/a0')).value)).to.equal('v');
    expect(await getKey(before, '/a/new')).to.be.undefined;
  });

  it('brings a prefix back with its leases, within the limits of a transaction', async () => {
    await client.raw.leaseClient.leaseGrant({ ID: '9', TTL: 900 });
    await putMany(client, [...numbered('/ns/pod', 300), '/ns/changed', '/ns/same', '/other']);
    await putMany(client, ['/ns/event'], 'v', '9');
    for (const key of numbered('/ns/large', 3)) await putMany(client, [key], 'x'.repeat(1_200_000));
    const opened = await backUpAndOpen();
    const strict = await startPlainEtcd({ variables: { ETCD_MAX_TXN_OPS: '50' } });
    bench.later(strict.stop);
    const live = strict.client;
    await putMany(live, ['/ns/changed', '/ns/new'], 'later');
    await putMany(live, ['/ns/same']);

    const counts = { created: 304, overwritten: 1, unchanged: 1, liveOnly: 1, newer: 0 };
    expect(await copyPrefix(opened, live, '/ns/', { dryRun: true })).to.deep.equal(counts);
    expect(await live.linearizableRevision()).to.equal(3n);
    expect(await copyPrefix(opened, live, '/ns/')).to.deep.equal(counts);
    const left = (await collect(diff(opened, { client: live }))).map(({ kind, key }) => `${kind} ${key}`);
    expect(left).to.deep.equal(['added /ns/new', 'removed /other']);
    expect((await live.raw.leaseClient.leaseTimeToLive({ ID: '9' })).grantedTTL).to.equal('900');
    expect(await copyPrefix(opened, live, '/ns/')).to.include({ created: 0, overwritten: 0 });
    await failure(copyPrefix(opened, live, ''), 'usage', /prefix is empty/);
  });

  it('never overwrites what was written after the safety backup, even between its read and its write', async () => {
    const names = numbered('/ns/', 200);
    await putMany(client, names, 'old');
    const opened = await backUpAndOpen();
    await putMany(client, names, 'wrong');
    await client.raw.delete().key(names[100]);
    const keepAfter = await client.linearizableRevision();
    await putMany(client, [names[3]], 'fresh');
    let racing;
    const { kv } = client.raw;
    const txn = (request) => (racing ??= putMany(client, [names[100]], 'fresh')).then(() => kv.txn(request));
    const live = { raw: { kv: { range: (request) => kv.range(request), txn } } };
    const counts = await copyPrefix(opened, live, '/ns/', { keepAfter });
    expect(counts).to.include({ created: 0, overwritten: 198, newer: 2 });
    const left = await collect(diff(opened, { client }));
    expect(left.map(({ key, after }) => `${key} ${after.value}`)).to.deep.equal([
      `${names[3]} fresh`,
      `${names[100]} fresh`,
    ]);
  });

  describe('the drill', () => {
    const verify = (name, more = {}) => verifyBackup({ ...bench.tools, name, ...more });
    beforeEach(() => putMany(client, numbered('/k/', 200)));

    it('marks a damaged backup as not good, until it passes again', async () => {
      const [older, { name }] = [await bench.backUp(client), await bench.backUp(client)];
      bench.flipByte(name);
      await failure(verify(name), 'damaged', /is damaged/);
      expect((await newestBackup(bench.store)).name).to.equal(older.name);
      bench.flipByte(name);
      expect(await verify(name)).to.include({ name, revision: 3n, keyCount: 200, unrecorded: undefined });
      expect((await newestBackup(bench.store)).drill).to.include({ passed: true, keyCount: 200 });
      expect(readdirSync(bench.file('work'))).to.deep.equal([]);
    });

    it('notices a snapshot that holds less than was recorded', async () => {
      const { name, sidecar } = await bench.backUp(client);
      await bench.store.put(backupKey(name, 'sidecar'), encodeOwn({ ...sidecar, keyCount: 201 }));
      await failure(verify(name), 'damaged', /holds 200 keys, not the recorded 201/);
      await bench.store.put(backupKey(name, 'sidecar'), encodeOwn({ ...sidecar, revision: 4n }));
      await failure(verify(name), 'damaged', /holds revision 3, not the recorded 4/);
    });

    it('reads every value, since etcd 3.7 gives the names from its index alone', async () => {
      await putMany(client, numbered('/large/', 100), 'x'.repeat(10_000));
      let sentBytes;
      const replay = async (opened) =>
        void (sentBytes = await opened.client.metric('etcd_network_client_grpc_sent_bytes_total'));
      expect(await verify((await bench.backUp(client)).name, { replay })).to.include({ keyCount: 300 });
      expect(sentBytes).to.be.above(100 * 10_000);
    });

    it('does not blame the backup for a missing etcd or a failed replay', async () => {
      const { name } = await bench.backUp(client);
      await failure(verify(name, { version: '3.5.999' }), 'not-found', /not installed/);
      expect((await describeBackup(bench.store, name)).drill).to.be.undefined;
      const replay = async (opened) => {
        throw Object.assign(new Error(`a gap after ${(await contents(opened)).length} keys`), {
          code: 'damaged',
        });
      };
      await failure(verify(name, { replay }), 'damaged', /a gap after 200 keys/);
      expect((await describeBackup(bench.store, name)).drill.passed).to.be.true;
    });
  });
});
