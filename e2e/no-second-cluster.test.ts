import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { hasCreatedMarker, readSpec, writeSpec } from '../src/store/control-files.js';
import { FileStore } from '../src/store/file/store.js';
import { readRecord } from '../src/store/record-object.js';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { untilShown } from './harness/shown.js';
import { until } from './harness/until.js';
import type { Writer } from './harness/writer.js';

function digestOf(directory: string): string {
  const hash = createHash('sha256');
  for (const entry of readdirSync(directory, { recursive: true, withFileTypes: true }))
    if (entry.isFile()) hash.update(readFileSync(path.join(entry.parentPath, entry.name)));
  return hash.digest('hex');
}

for (const series of ['3.4', '3.5']) {
  describe(`a cluster on etcd ${series} is never replaced by an empty one`, function () {
    needs(`etcd ${series}`);
    this.timeout(300_000).bail(true);
    const create = useClusters({ per: 'suite' });
    let cluster: TestCluster;
    let writer: Writer;
    let clusterId: bigint;
    const stopAll = () => Promise.all(cluster.hosts.map((host) => host.powerOff()));

    async function expectSameCluster() {
      await writer.progress();
      for (const host of cluster.hosts) {
        expect(await writer.lostOn(host.client())).to.eql([]);
        expect(await host.client().status()).to.include({ clusterId });
      }
    }

    it('when a bucket rule deletes its control files', async () => {
      cluster = await (await create({ version: etcdVersion(series) })).start();
      writer = cluster.writer({ everyMs: 150 });
      ({ clusterId } = await cluster.hosts[0].client().status());
      const spec = await readSpec(cluster.store);
      const { record } = await readRecord(cluster.store);
      const control = path.join(cluster.storeDir, 'control');
      rmSync(path.join(control, 'etcd-cluster-spec'));
      await untilShown(cluster, 3, 'control/etcd-cluster-spec is missing');

      for (const names of [['etcd-cluster-created'], ['etcd-manager-record.json', 'etcd-cluster-created']]) {
        for (const name of names) rmSync(path.join(control, name));
        await until('the marker to return', () => hasCreatedMarker(cluster.store));
        await cluster.untilHealthy();
        expect(await readSpec(cluster.store)).to.eql(spec);
      }
      expect((await readRecord(cluster.store)).record).to.include({ token: record.token, epoch: 1 });
      await expectSameCluster();
    });

    if (series === '3.5')
      it("when its daemons are given another cluster's store", async () => {
        const other = new FileStore(path.join(cluster.dir, 'other-store'));
        mkdirSync(path.join(cluster.dir, 'other-store'));
        const { record } = await readRecord(cluster.store);
        const theirs = (await cluster.store.get('control/etcd-manager-record.json')).body
          .toString()
          .replaceAll(record.clusterUid, 'another');
        await other.put('control/etcd-manager-record.json', theirs);
        await stopAll();
        for (const host of cluster.hosts) host.flags = [`--backup-store=${other.url}`];
        for (const host of cluster.hosts) host.start();

        await writer.progress();
        await untilShown(cluster, 3, 'the record of another cluster', 'no backups are taken');
        await expectSameCluster();
        expect((await other.get('control/etcd-manager-record.json')).body.toString()).to.equal(theirs);
        expect(readdirSync(path.join(cluster.dir, 'other-store'))).to.eql(['control']);
      });

    it('when two disks are wiped, and those two start first with an empty store', async () => {
      const [a, b, survivor] = cluster.hosts;
      await writer.verify();
      await stopAll();
      await Promise.all([a.wipe(), b.wipe()]);
      const mistyped = path.join(cluster.dir, 'mistyped');
      mkdirSync(mistyped);
      await writeSpec(new FileStore(mistyped), await readSpec(cluster.store));
      for (const host of [a, b]) host.flags = [`--backup-store=${mistyped}`];
      for (const host of [a, b]) host.start();

      await cluster.until(
        'a leader that waits',
        ({ leader, waitingFor }) => leader && waitingFor.includes(survivor.name),
      );
      expect((await cluster.shown()).code).to.equal(4);
      expect(await readRecord(new FileStore(mistyped))).to.equal(undefined);
      expect([a.etcdPid(), b.etcdPid()]).to.eql([undefined, undefined]);
    });

    it('when they have the right store, and says how to recover', async () => {
      const [a, b, survivor] = cluster.hosts;
      await stopAll();
      const data = path.join(survivor.dataDir, 'data');
      const before = digestOf(data);
      for (const host of cluster.hosts) host.flags = [];
      for (const host of [a, b]) host.start();
      await cluster.until(
        'the loss',
        ({ leader, waitingFor }) => leader && /quorum is lost/.test(waitingFor),
      );
      expect(digestOf(data)).to.equal(before);

      survivor.start();
      await until('its etcd', () => survivor.etcdPid());
      await cluster.until('the survivor to answer', ({ members }) => members[2].etcdVersion);
      await untilShown(cluster, 4, 'quorum is lost', 'etcd-manager-ctl recover');
      expect([a.etcdPid(), b.etcdPid()]).to.eql([undefined, undefined]);
      expect(readdirSync(data)).to.eql([(await readRecord(cluster.store)).record.token]);
      expect(readdirSync(survivor.dataDir)).not.to.include('data-trashcan');
    });
  });
}
