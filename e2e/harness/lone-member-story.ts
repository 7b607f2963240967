import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { listBackupFolders, listBackupNames, objectOf } from '../../src/archive/catalog.js';
import { ABANDONED_MS, pruneBackups } from '../../src/archive/prune.js';
import { httpGet } from '../../src/etcd/connection.js';
import { collect, numbered, putMany } from '../../test/archive/workbench.js';
import { startCtl } from '../../test/ctl/run-ctl.js';
import { useClusters, type TestCluster } from './cluster.js';
import type { TestHost } from './host.js';
import { Keyspace } from './keyspace.js';
import { CLEAN_ENV } from './programs.js';
import { backUp, ctlJson } from './restoring.js';
import type { StoreBed } from './store-bed.js';
import { until } from './until.js';

const QUOTA_BYTES = 8 * 2 ** 20;
const BULK = numbered('/bulk/', 200);
/** They die together in a process that writes as a daemon does, which is far cheaper than as many daemons. */
const KILLED_BACKUPS = 20;
const DAEMON_KILLS = 3;
const RESTORES = 5;

/** What every kind of store must carry a cluster through, where one member shows it. Call it inside a `describe`. */
export function loneMemberStory(bed: StoreBed): void {
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let host: TestHost;
  let keys: Keyspace;
  let small: string;
  let full: string;
  const unfinished = async () =>
    (await listBackupFolders(cluster.store)).filter((it) => !objectOf(it, 'meta'));

  async function killDaemonMidway(): Promise<void> {
    const before = (await unfinished()).length;
    host.start();
    await until('a backup to begin', async () => (await unfinished()).length > before, { everyMs: 50 });
    await host.stop('SIGKILL');
  }

  async function killMidway(count: number): Promise<void> {
    const snapshot = path.join(cluster.dir, 'snapshot.db');
    writeFileSync(snapshot, Buffer.concat(await collect(host.client().snapshot())));
    const writer = fork(
      new URL('half-backups.ts', import.meta.url),
      [cluster.storeUrl, snapshot, String(count)],
      {
        execArgv: ['--import=tsx'],
        env: { ...CLEAN_ENV, ...cluster.env },
      },
    );
    const ended = once(writer, 'exit');
    await Promise.race([once(writer, 'message'), ended]);
    writer.kill('SIGKILL');
    expect(await ended).to.deep.equal([null, 'SIGKILL']);
  }

  it('lists none of twenty backups that are killed midway, and sweeps them once they are old', async () => {
    const flags = ['--journal-interval=0', `--quota-backend-bytes=${QUOTA_BYTES}`];
    cluster = await create({ ...(await bed.options({ locked: false })), hosts: 1, flags });
    bed.prepare?.(cluster);
    [host] = cluster.hosts;
    keys = new Keyspace(await cluster.start());
    await keys.put('/kept');
    small = await backUp(cluster);
    for (let at = 0; at < BULK.length; at += 20)
      await putMany(keys.client, BULK.slice(at, at + 20), randomBytes(30_000));
    await until('a full database', async () => (await keys.client.status()).dbSizeBytes > 0.7 * QUOTA_BYTES);

    await host.stop('SIGUSR2');
    host.flags = ['--backup-interval=1ms'];
    // A backup may end just before its kill.
    while ((await unfinished()).length < DAEMON_KILLS) await killDaemonMidway();
    await killMidway(KILLED_BACKUPS);
    host.flags = [];
    full = await backUp(await cluster.start());

    const policy = { hourlyMs: 0, dailyMs: 0 };
    const prune = (nowMs) => pruneBackups({ store: cluster.store, policy, pinned: () => [small], nowMs });
    // A young upload may be another host's that is still running.
    expect(await prune(Date.now())).to.deep.equal({ removed: [], swept: 0, errors: [] });
    expect(await unfinished()).to.have.length.above(KILLED_BACKUPS);
    expect(await bed.unfinishedUploads(cluster)).to.be.above(0);
    await host.powerOff();
    expect((await prune(Date.now() + 2 * ABANDONED_MS)).errors).to.deep.equal([]);
    expect([await unfinished(), await bed.unfinishedUploads(cluster)]).to.deep.equal([[], 0]);
    expect(await listBackupNames(cluster.store)).to.include.members([small, full]);
  });

  it("shows a new host's download with bytes, rate and time left, and names the phase when it stalls", async () => {
    await host.wipe();
    host.start();
    await cluster.until('the choice', ({ leader, advice }) => leader && advice.join().includes('restore'));
    bed.paceDownloads(cluster, 'slowly');
    const restoring = startCtl(
      `restore latest --yes --endpoint=${host.endpoint} --pki-dir=${cluster.pkiDir}`,
      {
        tty: true,
        env: CLEAN_ENV,
      },
    );
    const figures = /\[[=-]+\] [\d.]+ [kM]B of [\d.]+ MB, [\d.]+ [kM]?B\/s, \S+ left/;
    await Promise.race([restoring.printed(figures), restoring.result]);
    bed.paceDownloads(cluster, 'never');
    const { exit, stdout, stderr } = await restoring.result;
    expect(stderr).to.match(figures);
    expect(stdout.replace(/\s+/g, ' ')).to.match(
      /failed while staging: .*(stalled|no data|no answer|did not answer)/,
    );
    expect(exit).to.equal(1);
    expect(host.etcdPid()).to.be.undefined;
  });

  it('restores a database near its quota when asked again, and leaves it writable under that quota', async () => {
    bed.paceDownloads(cluster, 'freely');
    await ctlJson(cluster, 'restore', 'latest', '--yes');
    await keys.put('/writable');
    expect(await keys.client.countKeys()).to.equal(BULK.length + 2);
    expect(await keys.client.alarms()).to.deep.equal([]);
    const tls = { ...cluster.etcdCredentials, serverName: host.name };
    const metrics = await httpGet({ url: host.clientUrl, tls }, '/metrics', AbortSignal.timeout(60_000));
    expect(Number(/^etcd_server_quota_backend_bytes (\S+)/m.exec(metrics)[1])).to.equal(QUOTA_BYTES);
  });

  it('keeps three directories and no temporary file after five restores', async () => {
    for (let restores = 1; restores < RESTORES; restores++) await ctlJson(cluster, 'restore', small, '--yes');
    expect(await keys.values()).to.deep.equal({ '/kept': '/kept' });
    const count = (folder) => readdirSync(path.join(host.dataDir, folder)).length;
    await until('three kept directories', () => count('data-trashcan') === 3);
    expect([count('data'), count('etcd-manager/work')]).to.deep.equal([1, 0]);
  });
}
