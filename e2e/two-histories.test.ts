import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { expect } from 'chai';
import { listBackupNames, newestBackup } from '../src/archive/catalog.js';
import { FileStore } from '../src/store/file/store.js';
import { readHeartbeat } from '../src/store/heartbeat-object.js';
import { RESERVED_PREFIX } from '../src/store/keys.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import type { TestHost } from './harness/host.js';
import { backUp, ctlJson, put } from './harness/restoring.js';
import { until } from './harness/until.js';
import path from 'node:path';

async function putMany(host: TestHost, prefix: string, count: number) {
  for (let at = 0; at < count; at++) await put(host, `${prefix}${at}`, 'x');
}

async function countOn(host: TestHost, prefix: string) {
  const range = { key: Buffer.from(prefix), range_end: Buffer.from(`${prefix}~`), count_only: true };
  return Number((await until('a read', () => host.client().raw.kv.range(range))).count);
}

describe('a cluster and a store that have parted', function () {
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let first: TestHost;
  const stopAll = () => Promise.all(cluster.hosts.map((host) => host.stop()));
  const counts = async () => [await countOn(first, '/abandoned/'), await countOn(first, '/kept/')];
  const copy = (from: string, to: string) => {
    rmSync(to, { recursive: true, force: true });
    execFileSync('cp', ['-a', '--sparse=always', from, to]);
  };

  async function untilJournalled() {
    const revision = await until('a read', () => first.client().linearizableRevision());
    return cluster.until('the journal', ({ journal }) => journal?.restorableToRevision >= revision);
  }

  it('begin a new history when every disk goes back, however far the writes have got by then', async () => {
    cluster = await (await create({ flags: ['--journal-interval=1s'] })).start();
    [first] = cluster.hosts;
    await backUp(cluster);
    await stopAll();
    for (const { dataDir } of cluster.hosts) copy(dataDir, `${dataDir}.copy`);
    await cluster.start();
    await putMany(first, '/abandoned/', 300);
    await untilJournalled();
    await stopAll();

    // The store is away until the new history has passed the old one.
    for (const { dataDir } of cluster.hosts) copy(`${dataDir}.copy`, dataDir);
    renameSync(cluster.storeDir, `${cluster.storeDir}.away`);
    for (const host of cluster.hosts) host.start();
    await putMany(first, '/kept/', 400);
    renameSync(`${cluster.storeDir}.away`, cluster.storeDir);

    const { warnings } = await cluster.until('a new history', ({ epoch }) => epoch === 2);
    expect(warnings.join()).to.contain('the disks went back').and.contain('restore epoch-1');
    await untilJournalled();
    await ctlJson(cluster, 'restore', 'latest', '--yes');
    expect(await counts()).to.eql([0, 400]);
    await ctlJson(cluster, 'restore', 'epoch-1', '--yes');
    expect(await counts()).to.eql([300, 0]);
  });

  it('write an emptied store again, with a backup at once', async () => {
    const { spec, epoch } = await untilJournalled();
    for (const name of readdirSync(cluster.storeDir))
      rmSync(path.join(cluster.storeDir, name), { recursive: true, force: true, maxRetries: 5 });
    await until('a backup', async () => (await listBackupNames(cluster.store)).length > 0);
    expect(await cluster.untilHealthy()).to.deep.include({ spec, epoch });
    expect((await cluster.ctl('backup', 'get', 'latest', '/abandoned/299')).stdout).to.equal('x');
    await until('a heartbeat', () => readHeartbeat(cluster.store));
  });

  it('do the same for a store that is rolled back', async () => {
    await untilJournalled();
    // The daemons go on writing, and their temporary files may vanish under the copy.
    const filter = (file: string) => !path.basename(file).startsWith(RESERVED_PREFIX);
    cpSync(cluster.storeDir, `${cluster.storeDir}.copy`, { recursive: true, filter });
    const serialIn = async (store) => (await readHeartbeat(store)).beat.serial;
    const then = await serialIn(new FileStore(`${cluster.storeDir}.copy`));
    await putMany(first, '/kept/', 50);
    const revision = await until('a read', () => first.client().linearizableRevision());
    await untilJournalled();
    await until('the next heartbeat', async () => (await serialIn(cluster.store)) > then);
    renameSync(cluster.storeDir, `${cluster.storeDir}.lost`);
    renameSync(`${cluster.storeDir}.copy`, cluster.storeDir);
    await until('a backup', async () => (await newestBackup(cluster.store)).sidecar.revision >= revision);
    expect((await cluster.ctl('backup', 'get', 'latest', '/kept/49')).stdout).to.equal('x');
  });

  it("keep the survivor's writes in a recover, where the store's are of a history that was abandoned", async () => {
    await stopAll();
    for (const { dataDir } of cluster.hosts) copy(dataDir, `${dataDir}.copy`);
    await cluster.start();
    await putMany(first, '/given-up/', 30);
    await untilJournalled();
    await stopAll();

    for (const { dataDir } of cluster.hosts) copy(`${dataDir}.copy`, dataDir);
    renameSync(cluster.storeDir, `${cluster.storeDir}.away`);
    for (const host of cluster.hosts) host.start();
    await putMany(first, '/committed/', 40);
    const [, ...lost] = cluster.hosts;
    await Promise.all([first.stop(), ...lost.map((host) => host.wipe())]);
    renameSync(`${cluster.storeDir}.away`, cluster.storeDir);
    for (const host of cluster.hosts) host.start();
    await cluster.until('the advice', ({ leader, waitingFor }) => leader && waitingFor.includes('is lost'));
    await ctlJson(cluster, 'recover', '--yes');
    expect([await countOn(first, '/given-up/'), await countOn(first, '/committed/')]).to.eql([0, 40]);
  });
});
