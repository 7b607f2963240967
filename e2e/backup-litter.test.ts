import { randomBytes } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { listBackupFolders, listBackupNames } from '../src/backup/catalog.js';
import { numbered, putMany } from '../test/backup/workbench.js';
import { useClusters } from './harness/cluster.js';
import { Keyspace } from './harness/keyspace.js';
import { backUp, ctlJson } from './harness/restoring.js';
import { until } from './harness/until.js';

const KILLS = 20;
const RESTORES = 5;
const SEVEN_HOURS_ON = '--import=data:text/javascript,{const{now}=Date;Date.now=()=>now()+7*3600e3}';

describe('twenty backups that are killed midway, and five restores', function () {
  this.timeout(400_000);
  const create = useClusters();

  it('list nothing unfinished, and leave no litter in the store or on the volume', async () => {
    const cluster = await (await create({ hosts: 1 })).start();
    const [host] = cluster.hosts;
    const keys = new Keyspace(cluster);
    for (const key of numbered('/bulk/', 6)) await putMany(keys.client, [key], randomBytes(1 << 20));
    const uploads = () =>
      readdirSync(cluster.storeDir, { recursive: true }).filter(
        (file) => /^\.[^/]*tmp-[^/]*\//.test(file) && statSync(path.join(cluster.storeDir, file)).size > 100_000,
      );
    await host.stop('SIGUSR2');
    host.flags = ['--backup-interval=1ms'];
    for (let left = 0; left < KILLS; left = uploads().length) {
      host.start();
      await until('an upload', () => uploads().length > left, { everyMs: 10 });
      await host.stop('SIGKILL');
    }
    const unfinished = async () =>
      (await listBackupFolders(cluster.store)).length - (await listBackupNames(cluster.store)).length;
    expect(await unfinished()).to.be.at.least(KILLS);

    // Until then, an upload may be another host's that is still running.
    host.env = { NODE_OPTIONS: SEVEN_HOURS_ON };
    host.flags = [];
    host.start();
    await until('the sweep', async () => uploads().length === 0 && (await unfinished()) === 0);
    await host.stop('SIGUSR2');
    host.env = {};
    const good = await backUp(await cluster.start());

    for (let restores = 0; restores < RESTORES; restores++) await ctlJson(cluster, 'restore', good, '--yes');
    const count = (folder) => readdirSync(path.join(host.dataDir, folder)).length;
    await until('three kept directories', () => count('data-trashcan') === 3);
    expect([count('data'), count('etcd-manager/work')]).to.deep.equal([1, 0]);
    expect(await keys.client.countKeys()).to.equal(6);
  });
});
