import { expect } from 'chai';
import { listBackupNames } from '../../src/archive/catalog.js';
import type { ClusterStatus } from '../../src/generated/etcdmanager/v1/status.js';
import { keyEntries } from '../../src/snapshot/keys.js';
import { LeaseKeeper } from '../../src/snapshot/lease-keeper.js';
import { backupKey } from '../../src/archive/names.js';
import { CREATED_MARKER_KEY, hasCreatedMarker, readSpec, SPEC_KEY } from '../../src/store/control-files.js';
import { backupObjects, collect } from '../../test/archive/workbench.js';
import { useClusters, type TestCluster } from './cluster.js';
import { Keyspace } from './keyspace.js';
import { backUp, ctlJson } from './restoring.js';
import type { StoreBed } from './store-bed.js';
import { until } from './until.js';

const LEASED = '/registry/masterleases/10.0.0.1';
const ANCIENT = '2001-01-01T00:00:00Z-000000';

/** No member serves a read during an election of etcd's. */
const serves = ({ health }: ClusterStatus) => health !== 'unavailable';

/** What every kind of store must carry a cluster through. Call it inside a `describe`. */
export function backupStory(bed: StoreBed): void {
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let keys: Keyspace;
  const nextBackup = async () => {
    const known = await listBackupNames(cluster.store);
    await cluster.until('another backup', ({ backups }) => backups?.newest > (known.at(-1) ?? ''));
  };

  it('says whom a restore waits for while two members are down, and lets it be cancelled', async () => {
    cluster = await create({ ...(await bed.options({ locked: true })), flags: ['--journal-interval=500ms'] });
    bed.prepare?.(cluster);
    keys = new Keyspace(await cluster.start());
    await cluster.until('the first backup', ({ backups }) => backups?.newest);
    const [, ...down] = cluster.hosts;
    await Promise.all(down.map((host) => host.powerOff()));
    await cluster.until('the outage', ({ leader }) => !leader);
    const restoring = cluster.ctl('restore', 'latest', '--yes');
    const waits = cluster.until(
      'the wait',
      ({ operation, waitingFor }) => operation && waitingFor.includes('etcd-b and etcd-c'),
    );
    expect(
      await Promise.race([waits.then(() => ''), restoring.then(({ stderr }) => `ended: ${stderr}`)]),
    ).to.equal('');
    await ctlJson(cluster, 'cancel', '--yes');
    const { code, stdout } = await restoring;
    expect(stdout).to.include('cancelled');
    expect(code).to.equal(1);
    expect((await (await cluster.start()).status()).epoch).to.equal(1);
  });

  it('refuses a mistyped name, and a backup with one byte flipped before any member stops', async () => {
    await keys.put('/data/kept');
    const pids = cluster.hosts.map((host) => host.etcdPid());
    const mistyped = await cluster.ctl('restore', '2026-03-01T10:15:00Z-000042', '--yes');
    expect(mistyped.stderr).to.include('there is no backup 2026-03-01T10:15:00Z-000042');
    expect(mistyped.code).to.equal(1);

    const name = await backUp(cluster);
    const { body } = await cluster.store.get(backupKey(name, 'data'));
    body[body.length >> 1] ^= 0x10;
    await cluster.store.put(backupKey(name, 'data'), body);
    const { code, stdout } = await cluster.ctl('restore', name, '--yes', '-o', 'json');
    const { message, advice } = JSON.parse(stdout).outcome;
    expect(code).to.equal(1);
    expect(message).to.include(`backup ${name} is damaged`);
    expect(advice.join()).to.match(/no member was stopped.*the newest good backup is 20/);
    expect(advice.join()).not.to.include(name);
    expect(cluster.hosts.map((host) => host.etcdPid())).to.deep.equal(pids);
  });

  it('restores a live cluster with its leases, and tells old watches that they are compacted', async () => {
    const lease = await keys.grant(15);
    const keeper = new LeaseKeeper(keys.client, [BigInt(lease)]);
    await keys.put(LEASED, 'endpoint', lease);
    const backup = await backUp(cluster).finally(() => keeper.stop());
    const last = await keys.put('/data/lost');

    const { plan, outcome } = await ctlJson(cluster, 'restore', backup, '--yes');
    expect(plan.warnings.join()).to.match(/every write after \S+ is lost/);
    expect(outcome.advice.join()).to.include('restart every kube-apiserver');
    const revision = BigInt(/started at revision (\d+)/.exec(outcome.message)[1]);
    expect(revision - last >= 10n ** 9n, `${revision} is far above ${last}`).to.be.true;
    for (const host of cluster.hosts) {
      const entries = await until('a read', () => collect(keyEntries({ client: host.client(), revision })));
      expect(entries.map(({ key, lease }) => `${key} ${lease}`)).to.deep.equal([
        '/data/kept 0',
        `${LEASED} ${lease}`,
      ]);
    }
    const watch = await keys.client.raw.watchClient.watch();
    watch
      .on('error', () => {})
      .write({ create_request: { key: Buffer.from('/data/lost'), start_revision: String(last) } });
    let reply;
    for await (reply of watch) if (reply.canceled) break;
    watch.cancel();
    expect(reply.compact_revision).to.equal(String(revision));

    const { setAside } = await ctlJson(cluster, 'backup', 'list');
    expect(setAside.map(({ members }) => members)).to.deep.equal([cluster.hosts.map(({ name }) => name)]);
    expect(outcome.advice.join()).to.include(`restore ${setAside[0].name}`);
  });

  it('restores the last journalled write when every host is new', async () => {
    await keys.untilJournalled(await keys.put('/data/last'));
    await Promise.all(cluster.hosts.map((host) => host.wipe()));
    for (const host of cluster.hosts) Object.assign(host, { flags: ['--backup-interval=2s'] }).start();
    // Two daemons can elect a leader, and the plan changes when the third answers.
    await cluster.until(
      'the choice',
      ({ leader, advice, members }) =>
        leader && advice.join().includes('restore') && members.every(({ state }) => state === 'blank disk'),
    );
    await ctlJson(cluster, 'restore', 'latest', '--yes');
    expect((await cluster.untilHealthy()).epoch).to.equal(3);
    for (const host of cluster.hosts)
      expect(Object.keys(await keys.values('/data/', host.client()))).to.deep.equal([
        '/data/kept',
        '/data/last',
      ]);
  });

  it('goes on taking backups while the spec is missing, and writes it again if the marker goes too', async () => {
    const { clusterId } = await keys.client.status();
    const spec = await readSpec(cluster.store);
    await cluster.store.delete([SPEC_KEY], { hideIfKept: true });
    await cluster.until('the loss', ({ summary }) => summary.includes(`${SPEC_KEY} is missing`));
    await nextBackup();
    await cluster.store.delete([CREATED_MARKER_KEY], { hideIfKept: true });
    await until('the marker to return', () => hasCreatedMarker(cluster.store));
    await cluster.untilHealthy();
    await nextBackup();
    expect(await readSpec(cluster.store)).to.eql(spec);
    expect(await keys.client.status()).to.include({ clusterId });
    expect(Object.keys(await keys.values('/data/'))).to.deep.equal(['/data/kept', '/data/last']);
  });

  it('fails while uploads are denied, and remembers that when the leader and the duty change', async () => {
    for (const [key, body] of Object.entries(backupObjects(ANCIENT))) await cluster.store.put(key, body);
    bed.lock(cluster, ANCIENT);
    bed.denyUploads(cluster, true);
    await cluster.until('a failure', ({ backups }) => backups?.failures > 0);
    const names = await listBackupNames(cluster.store);
    const denied = await cluster.ctl('backup', 'create');
    expect(denied).to.include({ code: 1, stdout: '' });
    expect(denied.stderr).to.match(/denied/i);
    const before = await cluster.until(
      'three failures',
      (status) => serves(status) && status.backups?.failures >= 3,
    );
    expect(before.health).to.equal('degraded');
    expect(before.backups.newest).to.equal(names.at(-1));

    // The daemon that fails must have told the others, since it is gone before they ask.
    const { archivist, failures, newest, newestTime } = before.backups;
    await cluster.until('one more', ({ backups }) => backups?.failures > failures);
    await cluster.host(archivist).stop('SIGKILL');
    const after = await cluster.until(
      'the duty to pass on',
      (status) => serves(status) && status.backups && status.backups.archivist !== archivist,
      { everyMs: 100 },
    );
    expect(after.backups).to.include({ newest, newestTime });
    expect(after.backups.failures).to.be.at.least(failures);
    expect(after.health).to.equal('degraded');
    expect([after.summary, ...after.warnings].join()).to.match(/the last \d+ backups failed/);
    // The duty need not have lain with the leader.
    if (before.leader && before.leader !== archivist) {
      cluster.host(archivist).start();
      await cluster.host(before.leader).stop('SIGKILL');
    }
    const led = await cluster.until(
      'another leader',
      (status) =>
        serves(status) && status.leader && status.leader !== before.leader && status.backups?.newest,
    );
    expect(led.backups).to.include({ newest, newestTime });
    expect(led.health).to.equal('degraded');
    expect(await listBackupNames(cluster.store))
      .to.deep.equal(names)
      .and.include(ANCIENT);
  });

  it('names what pruning cannot remove, and keeps the newest backup and the control files', async () => {
    bed.denyUploads(cluster, false);
    // A daemon prunes after its first backup, and then once an hour.
    await Promise.all(cluster.hosts.map((host) => host.stop('SIGUSR2')));
    await cluster.start();
    const { backups } = await cluster.until('the warning', ({ warnings }) =>
      warnings.some((text) => text.includes(`could not be removed: ${backupKey(ANCIENT, 'meta')}`)),
    );
    expect(backups.failures).to.equal(0);
    expect(await listBackupNames(cluster.store)).to.include.members([ANCIENT, backups.newest]);
    expect(await hasCreatedMarker(cluster.store)).to.be.true;
  });

  it('lets the restored lease run out by itself', async () => {
    await until('its key to go', async () => (await keys.entries(LEASED)).length === 0, { everyMs: 500 });
  });
}
