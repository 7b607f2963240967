import { cpSync, mkdirSync, readdirSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { Readable } from 'node:stream';
import { expect } from 'chai';
import { describeBackup, isGood, newestBackup } from '../src/archive/catalog.js';
import { storeBackup } from '../src/archive/store-backup.js';
import { RestoreRequest, RestoreServiceService } from '../src/generated/etcdmanager/v1/restore.js';
import { readRecord } from '../src/store/record-object.js';
import { collect } from '../test/archive/workbench.js';
import { DEFAULT_ETCD, ETCD_BIN_DIR } from '../test/parts/programs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import type { TestHost } from './harness/host.js';
import path from 'node:path';
import { backUp, ctlJson, put, valuesOn } from './harness/restoring.js';
import { until } from './harness/until.js';

const PAGE_BYTES = 4096;

describe('a lone member and data that cannot be trusted', function () {
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let host: TestHost;
  let binDir: string;
  const memberFile = (name: string) => {
    const root = path.join(host.dataDir, 'data');
    return path.join(root, readdirSync(root)[0], 'member', name);
  };
  const untilJournalled = async () => {
    const revision = await host.client().linearizableRevision();
    await cluster.until('the journal', ({ journal }) => journal?.restorableToRevision >= revision);
  };

  it("forms no cluster in a folder that holds another etcd's member", async () => {
    cluster = await create({ hosts: 1, flags: ['--journal-interval=1s'] });
    [host] = cluster.hosts;
    binDir = path.join(cluster.dir, 'bin');
    cpSync(path.join(ETCD_BIN_DIR, `etcd-v${DEFAULT_ETCD}`), path.join(binDir, `etcd-v${DEFAULT_ETCD}`), {
      recursive: true,
      dereference: true,
    });
    host.flags = [`--etcd-bin-dir=${binDir}`];
    mkdirSync(path.join(host.dataDir, 'member/wal'), { recursive: true });
    host.start();
    const { waitingFor } = await cluster.until('the refusal', ({ waitingFor }) =>
      waitingFor.includes('did not start'),
    );
    expect(waitingFor).to.contain(path.join(host.dataDir, 'member')).and.contain('import');
    expect(await readRecord(cluster.store)).to.equal(undefined);
    rmSync(path.join(host.dataDir, 'member'), { recursive: true });
    await cluster.untilHealthy();
    for (let at = 0; at < 300; at++) await put(host, `/key/${at}`, `value ${at} `.repeat(20));
  });

  it('stops nothing for a restore onto a binary that answers --version and cannot serve', async () => {
    const name = await backUp(cluster);
    const pid = host.etcdPid();
    const program = path.join(binDir, `etcd-v${DEFAULT_ETCD}`, 'etcd');
    renameSync(program, `${program}.real`);
    writeFileSync(
      program,
      `#!/bin/sh\n[ "$1" = --version ] && exec ${program}.real --version\necho 'panic: no' >&2; exit 2\n`,
      { mode: 0o755 },
    );
    const { code, stdout } = await cluster.ctl('restore', name, '--yes');
    renameSync(`${program}.real`, program);
    expect(stdout.replace(/\s+/g, ' ')).to.contain('did not start').and.contain('no member was stopped');
    expect([code, host.etcdPid()]).to.eql([1, pid]);
    expect(isGood(await describeBackup(cluster.store, name))).to.equal(true);
  });

  /** A backup with a right checksum, of a database in which a page of keys is zeros. */
  async function backUpDamaged(): Promise<string> {
    await backUp(cluster);
    await put(host, '/key/last', String(Date.now()));
    await backUp(cluster);
    const file = await open(memberFile('snap/db'), 'r+');
    const bytes = await file.readFile();
    const pages = [];
    for (let at = 0; (at = bytes.indexOf('value 150 ', at + 1)) > 0;) pages.push(at - (at % PAGE_BYTES));
    for (const at of pages) await file.write(Buffer.alloc(PAGE_BYTES), 0, PAGE_BYTES, at);
    const chunks = await collect(host.client().snapshot());
    // A snapshot begins with a commit, which may have used one of these pages if it was free.
    for (const at of pages) {
      const { buffer } = await file.read(Buffer.alloc(PAGE_BYTES), 0, PAGE_BYTES, at);
      if (buffer.every((byte) => byte === 0)) await file.write(bytes, at, PAGE_BYTES, at);
    }
    await file.close();
    const { sidecar } = await newestBackup(
      cluster.store,
      ({ sidecar }) => sidecar.reason.kind === 'requested',
    );
    const { reason, etcdVersion, lineage, revision, keyCount, auth } = sidecar;
    const known = { reason, etcdVersion, lineage, revision, keyCount };
    const body = Readable.from(chunks);
    return (
      await storeBackup({ what: 'the snapshot', body, auth: async () => auth }, known, {
        store: cluster.store,
        spec: undefined,
      })
    ).name;
  }

  it('marks a backup whose pages etcd cannot read, when it is verified', async () => {
    const name = await backUpDamaged();
    const { code, stderr } = await cluster.ctl('backup', 'verify', name);
    expect([code, isGood(await describeBackup(cluster.store, name))]).to.eql([1, false]);
    expect(stderr).to.contain('is damaged');
  });

  it('marks one that a restore meets, and goes on with the one before and the journal', async () => {
    const name = await backUpDamaged();
    await put(host, '/key/after', 'the damage');
    await untilJournalled();
    const { plan, outcome } = await ctlJson(cluster, 'restore', 'latest', '--yes');
    expect(plan.summary).to.contain(name);
    expect(outcome.result).to.equal('done');
    expect(isGood(await describeBackup(cluster.store, name))).to.equal(false);
    expect(await valuesOn([host], '/key/after')).to.eql(['the damage']);
  });

  it('refuses a plan that is no longer the confirmed one', async () => {
    const channel = host.channel();
    const call = (method, request) => channel.call(method, request, { timeoutMs: 30_000 });
    const restore = (name, rest) =>
      call(RestoreServiceService.restore, RestoreRequest.create({ name, ...rest }));
    const [older, newer] = [await backUp(cluster), await backUp(cluster)];
    const { fingerprint } = await restore(newer, { dryRun: true });
    const refusal = await restore(older, { fingerprint }).catch((error) => error);
    channel.close();
    expect(refusal.message).to.contain('no longer the one that was confirmed');
    expect(await cluster.status()).to.include({ epoch: 2, operation: undefined });
  });

  it('does not serve what is left of its log when its database is gone', async () => {
    await untilJournalled();
    await host.stop();
    rmSync(memberFile('snap/db'));
    for (const name of readdirSync(memberFile('wal'))) truncateSync(memberFile(`wal/${name}`), 4096);
    host.start();
    const { advice, health } = await cluster.until('the explanation', ({ waitingFor }) =>
      waitingFor.includes('is missing'),
    );
    expect([health, host.etcdPid()]).to.eql(['unavailable', undefined]);
    expect(advice[0]).to.contain('restore latest');
    await ctlJson(cluster, 'restore', 'latest', '--yes');
    expect(await valuesOn([host], '/key/299')).to.eql(['value 299 '.repeat(20)]);
  });

  it('does not start on a database that is ahead of its log, where it would take no write', async () => {
    for (let at = 0; at < 150; at++) await put(host, '/key/cut', `value ${at} `.repeat(20));
    await untilJournalled();
    await host.stop();
    for (const name of readdirSync(memberFile('wal'))) truncateSync(memberFile(`wal/${name}`), 4096);
    host.start();
    const { advice, health } = await cluster.until('the explanation', ({ waitingFor }) =>
      waitingFor.includes('is cut short'),
    );
    expect([health, host.etcdPid()]).to.eql(['unavailable', undefined]);
    expect(advice[0]).to.contain('`etcd-manager-ctl recover`');
    await ctlJson(cluster, 'recover', '--yes');
    expect(await valuesOn([host], '/key/cut')).to.eql(['value 149 '.repeat(20)]);
    await put(host, '/key/cut', 'takes writes');
  });

  it('gets back, from the data that it set aside, what the store lacks when its log is gone', async () => {
    await host.stop('SIGKILL');
    await put(host, '/key/unjournalled', 'only in the database');
    process.kill(host.etcdPid(), 'SIGTERM');
    await until('etcd to stop', () => !host.etcdPid());
    rmSync(memberFile('wal'), { recursive: true });
    host.start();
    const { advice } = await cluster.until('the advice', ({ advice }) => advice[0]?.includes('set-aside-'));
    await ctlJson(cluster, .../`etcd-manager-ctl (.*)`/.exec(advice[0])[1].split(' '), '--yes');
    expect(await valuesOn([host], '/key/unjournalled')).to.eql(['only in the database']);
  });
});
