import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, renameSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { listBackupFolders, objectOf } from '../src/backup/catalog.js';
import { collect, numbered, putMany } from '../test/backup/workbench.js';
import { useClusters } from './harness/cluster.js';
import { Keyspace } from './harness/keyspace.js';
import { CLEAN_ENV, CTL } from './harness/programs.js';
import { backUp, ctlJson } from './harness/restoring.js';
import { until } from './harness/until.js';

const KILLS = 20;
/** The rest are kills of `backup upload`, which writes in the same way and is quicker to start. */
const DAEMON_KILLS = 3;
const RESTORES = 5;
const UPLOAD = /^(\..*tmp-)\d+(-\w+)$/;

describe('twenty backups that are killed midway, and five restores', function () {
  this.timeout(400_000);
  const create = useClusters();

  it('list nothing unfinished, and leave no litter in the store or on the volume', async () => {
    const cluster = await (await create({ hosts: 1, flags: ['--journal-interval=0'] })).start();
    const [host] = cluster.hosts;
    const keys = new Keyspace(cluster);
    const inStore = (...names) => path.join(cluster.storeDir, ...names);
    const uploads = () => readdirSync(cluster.storeDir).filter((name) => UPLOAD.test(name));
    const hasData = (name) =>
      readdirSync(inStore(name)).some((file) => statSync(inStore(name, file)).size > 100_000);
    const unfinished = async () =>
      (await listBackupFolders(cluster.store)).filter((it) => !objectOf(it, 'meta'));
    const good = await backUp(cluster);
    for (const key of numbered('/bulk/', 6)) await putMany(keys.client, [key], randomBytes(1 << 20));
    const snapshot = path.join(cluster.dir, 'snapshot.db');
    writeFileSync(snapshot, Buffer.concat(await collect(keys.client.snapshot())));

    await host.stop('SIGUSR2');
    host.flags = ['--backup-interval=1ms'];
    const upload = () =>
      spawn(CTL, ['backup', 'upload', snapshot, `--backup-store=${cluster.storeUrl}`], {
        env: CLEAN_ENV,
        stdio: 'ignore',
      });
    for (let left = 0; left < KILLS; left = uploads().filter(hasData).length) {
      const victim = left < DAEMON_KILLS ? host.start().daemon : upload();
      const ended = once(victim, 'exit');
      const isMidway = () => uploads().filter(hasData).length > left;
      await until('an upload', () => victim.exitCode !== null || isMidway(), { everyMs: 15 });
      victim.kill('SIGKILL');
      await ended;
    }
    const folders = await unfinished();
    expect(folders).to.have.length.of.at.least(KILLS);

    // Only what is hours old is swept, since a newer upload may be another host's that is still running.
    const then = new Date('2020-01-01');
    for (const name of uploads())
      renameSync(inStore(name), inStore(name.replace(UPLOAD, `$1${then.getTime()}$2`)));
    for (const { name, objects } of folders) {
      for (const { key } of objects) utimesSync(inStore(key), then, then);
      renameSync(inStore(name), inStore(name.replace(/^\d+/, '2020')));
    }
    host.flags = ['--backup-interval=10s'];
    await cluster.start();
    await until('the sweep', async () => uploads().length === 0 && (await unfinished()).length === 0);

    for (let restores = 0; restores < RESTORES; restores++) await ctlJson(cluster, 'restore', good, '--yes');
    const count = (folder) => readdirSync(path.join(host.dataDir, folder)).length;
    await until('three kept directories', () => count('data-trashcan') === 3);
    expect([count('data'), count('etcd-manager/work')]).to.deep.equal([1, 0]);
  });
});
