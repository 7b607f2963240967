import { randomBytes } from 'node:crypto';
import { renameSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { listEntries } from '../src/journal/entries.js';
import { httpGet } from '../src/etcd/connection.js';
import { numbered, putMany } from '../test/archive/workbench.js';
import { commandsOf } from '../test/docs/code-blocks.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { Keyspace } from './harness/keyspace.js';
import { backUp, ctlJson } from './harness/restoring.js';
import { until } from './harness/until.js';

const QUOTA_BYTES = 8 * 2 ** 20;

describe('a restore to a moment', function () {
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let keys: Keyspace;
  const revisions: bigint[] = [];
  let secondMs: number;

  async function refusal(code, ...args) {
    const ran = await cluster.ctl('restore', ...args, '--yes');
    expect(ran.code, ran.stderr).to.equal(code);
    return ran.stderr;
  }

  it('is refused with no zone, past the journal, and across a missing segment', async () => {
    const flags = ['--journal-interval=100ms', `--quota-backend-bytes=${QUOTA_BYTES}`];
    cluster = await (await create({ hosts: 1, flags })).start();
    keys = new Keyspace(cluster);
    await cluster.until('the first backup', ({ journal }) => journal?.restorableFrom);
    for (const value of ['first', 'second', 'third', 'fourth']) {
      revisions.push(await keys.put('/key', value));
      await keys.untilJournalled(revisions.at(-1));
      if (value === 'second') secondMs = Date.now();
      await until('the clock to move', () => Date.now() > (secondMs ?? 0));
    }
    const pid = cluster.hosts[0].etcdPid();
    expect(await refusal(2, '--to-time=2026-03-01 10:15'))
      .to.include('has no time zone')
      .and.include('10:15:00Z for UTC');
    expect(await refusal(1, '--to-revision=999')).to.include(`can be restored: revision ${revisions[3]} (`);
    expect(await refusal(2, '../x')).to.include('is not a backup name');

    const holds = ({ first, last }) => first <= revisions[2] && revisions[2] <= last;
    const segment = path.join(
      cluster.storeDir,
      (await listEntries(cluster.store, undefined)).find(holds).key,
    );
    renameSync(segment, path.join(cluster.dir, 'segment'));
    const missing = `segment for revisions ${revisions[2]} to ${revisions[2]} is missing`;
    expect(await refusal(1, 'latest')).to.include(missing);
    const { events, gaps } = await ctlJson(cluster, 'backup', 'log', '/key');
    expect(events.map(({ revision }) => BigInt(revision))).to.deep.equal(revisions.toSpliced(2, 1));
    expect(gaps.join()).to.include(missing);
    renameSync(path.join(cluster.dir, 'segment'), segment);
    expect(cluster.hosts[0].etcdPid()).to.equal(pid);
  });

  it('goes to a time, written with a space and a zone', async () => {
    const time = `${new Date(secondMs + 3_600_000).toISOString().slice(0, -1).replace('T', ' ')}+01:00`;
    const [restore] = commandsOf('undo.md', 'Take the whole cluster back', { '10m ago': time });
    const { plan } = await ctlJson(cluster, ...restore, '--yes');
    expect(plan.summary).to.include(`revision ${revisions[1]} of epoch 1`);
    expect(await keys.values()).to.deep.equal({ '/key': 'second' });
  });

  it('goes forward again to a revision of the earlier epoch, and the revision still rises', async () => {
    const before = await keys.put('/other');
    await ctlJson(cluster, 'restore', `--to-revision=${revisions[2]}`, '--yes');
    expect(await keys.values()).to.deep.equal({ '/key': 'third' });
    expect((await keys.put('/other')) > before).to.be.true;
  });

  it('is undone', async () => {
    const [list] = commandsOf('undo.md', 'Undo a restore');
    const { lastOutcome } = await cluster.status();
    const [name] = /set-aside-[^`]+/.exec(lastOutcome.advice.at(-1));
    expect((await cluster.ctl(...list)).stdout).to.include(name);
    await ctlJson(
      cluster,
      ...commandsOf('undo.md', 'Undo a restore', { 'set-aside-TOKEN': name })[1],
      '--yes',
    );
    expect(await keys.values())
      .to.have.keys('/key', '/other')
      .and.include({ '/key': 'second' });
  });

  it('brings back the keys that were deleted under a prefix', async () => {
    await backUp(cluster);
    const revision = await keys.put('/config/shop/colour', 'red');
    await keys.client.raw.kv.deleteRange({ key: Buffer.from('/config/shop/colour') });
    await keys.untilJournalled(revision + 1n);
    const [log, diff, restore] = commandsOf('undo.md', 'Restore some keys', { 48212: String(revision) });
    expect((await cluster.ctl(...log)).stdout).to.include(String(revision + 1n));
    expect((await cluster.ctl(...diff)).stdout).to.include('/config/shop/colour');
    await ctlJson(cluster, ...restore, '--yes');
    expect(await keys.values()).to.include({ '/config/shop/colour': 'red' });
  });

  it('leaves a database near its quota writable, under the same quota', async () => {
    await backUp(cluster);
    const bulk = numbered('/bulk/', 200);
    for (let at = 0; at < bulk.length; at += 20)
      await putMany(keys.client, bulk.slice(at, at + 20), randomBytes(30_000));
    await until('a full database', async () => (await keys.client.status()).dbSizeBytes > 0.7 * QUOTA_BYTES);
    await keys.untilJournalled(await keys.put('/key', 'full'));
    await ctlJson(cluster, 'restore', 'latest', '--yes');
    await keys.put('/writable');
    expect(await keys.client.countKeys()).to.equal(bulk.length + 4);
    expect(await keys.client.alarms()).to.deep.equal([]);
    const [{ clientUrl: url, name: serverName }] = cluster.hosts;
    const tls = { ...cluster.etcdCredentials, serverName };
    const metrics = await httpGet({ url, tls }, '/metrics', AbortSignal.timeout(60_000));
    expect(Number(/^etcd_server_quota_backend_bytes (\S+)/m.exec(metrics)[1])).to.equal(QUOTA_BYTES);
  });
});
