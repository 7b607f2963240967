import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { inspectSnapshot } from '../src/snapshot/inspect-snapshot.js';
import { BackupServiceService as BACKUP } from '../src/generated/etcdmanager/v1/backup.js';
import { ImportServiceService as IMPORT } from '../src/generated/etcdmanager/v1/import.js';
import { KubernetesServiceService as KUBERNETES } from '../src/generated/etcdmanager/v1/kubernetes.js';
import { RestoreServiceService as RESTORE } from '../src/generated/etcdmanager/v1/restore.js';
import { issueClientCertificate } from '../src/pki/client-certificate.js';
import { RESERVED_PREFIX } from '../src/store/keys.js';
import { claiming, collect, failure, numbered, putMany } from '../test/archive/workbench.js';
import { ETCD_BIN_DIR } from '../test/parts/programs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { Keyspace } from './harness/keyspace.js';
import { CTL, run } from './harness/programs.js';
import { ctlJson } from './harness/restoring.js';
import { until } from './harness/until.js';

describe('the backup commands', function () {
  this.timeout(300_000);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let keys: Keyspace;
  let backup;
  let lease: string;
  let deleted: bigint;
  const file = (name) => path.join(cluster.dir, name);
  /** Through a daemon that has to pass calls on, and with no way to the store. */
  const remotely = async (...args) => {
    const { archivist } = (await cluster.until('the duty', ({ backups }) => backups)).backups;
    const { endpoint } = cluster.hosts.find(({ name }) => name !== archivist);
    return run(CTL, [`--endpoint=${endpoint}`, `--pki-dir=${cluster.pkiDir}`, ...args]);
  };

  it('takes a backup and proves it with the journal, and status says so', async () => {
    cluster = await (
      await create({ flags: ['--journal-interval=200ms', '--quota-backend-bytes=32MiB'] })
    ).start();
    keys = new Keyspace(cluster);
    await cluster.until('the first backup', ({ journal }) => journal?.restorableFrom);
    lease = await keys.grant(3600);
    const value = randomBytes(1500).toString('hex');
    await until('the keys', () => putMany(keys.client, numbered('/bulk/', 600), value).then(() => true));
    await keys.put('/shop/binary', Buffer.from([0, 0xff, 0x1b]));
    await keys.put('/shop/leased', 'v1', lease);
    const revision = await keys.put('/shop/settings', 'v1');
    const created = await remotely('backup', 'create', '-o', 'json');
    expect(created.code, created.stderr).to.equal(0);
    backup = JSON.parse(created.stdout);
    expect(backup).to.include({ reason: 'requested', keyCount: 603, revision: String(revision), epoch: 1 });

    await keys.put('/shop/settings', 'v2');
    deleted = await keys.deletePrefix('/shop/');
    await keys.put('/shop/settings', 'v3');
    const last = await keys.put('/shop/new', 'v1');
    const verified = await remotely('backup', 'verify');
    expect(verified.stdout, verified.stderr).to.equal(
      `backup ${backup.name} restores: 603 keys at revision ${revision}\n` +
        `with the journal, it matches the cluster at revision ${last}\n`,
    );
    const stdout = await until('a journal with no lag', async () => {
      const { stdout } = await cluster.shown();
      return stdout.includes(`to ${last} Journal up to date`) && stdout;
    });
    expect(stdout)
      .to.include(`Backup ${backup.name}, taken`)
      .and.include(`Proven ${backup.name}, by a drill`);
    expect(stdout).to.match(
      new RegExp(`Restorable \\S+Z to \\S+Z, revisions \\d+ to ${last} Journal up to date`),
    );
    const listed = await remotely('backup', 'list');
    expect(listed.stdout).to.match(new RegExp(`${backup.name} .* 603 +${revision} +proven +requested`));
    expect(listed.stdout.replace(/\s+/g, ' ')).to.include(`to ${last}, epoch 1`);
  });

  it('finds the revision that deleted a key, and looks at the moment before', async () => {
    const log = await remotely('backup', 'log', '/shop/leased');
    expect(log.stdout).to.match(new RegExp(`put +/shop/leased\n${deleted} +\\S+ +delete +/shop/leased\n$`));
    expect(log.stderr).to.include(`revision ${deleted - 1n} is the last that has it`);
    expect((await remotely('backup', 'get', String(deleted - 1n), '/shop/settings')).stdout).to.equal('v2');
    const missing = await remotely('backup', 'get', 'latest', '/shop/leased');
    expect(missing).to.include({ code: 1, stdout: '' });
    expect(missing.stderr).to.include('has no key "/shop/leased"');
    expect((await remotely('backup', 'diff', backup.name, 'live')).stdout).to.equal(
      'removed  /shop/binary\nremoved  /shop/leased\nadded    /shop/new\nchanged  /shop/settings\n',
    );
  });

  it('brings a prefix back after a plan and a backup, and says what it overwrote', async () => {
    const restore = (...more) => remotely('restore', `--to-revision=${deleted - 1n}`, ...more);
    const before = await keys.values('/shop/');
    expect((await restore('--prefix=', '--yes')).stderr).to.include('--prefix is empty');
    const unasked = await restore('--prefix=/shop/');
    expect(unasked.code).to.equal(2);
    expect(unasked.stderr)
      .to.include('create 2 keys and overwrite 1')
      .and.include('1 that only the cluster has');
    expect(await keys.values('/shop/')).to.deep.equal(before);

    const mistyped = await restore('--prefix=/shpo/', '--prefix=/shop/', '--yes');
    expect(mistyped.stderr).to.include('there is no key to restore under "/shpo/"');
    expect(await keys.values('/shop/')).to.deep.equal(before);

    const prefixes = ['/shop/b', '/shop/s', '/shop/settings', '/shop/l'].map(
      (prefix) => `--prefix=${prefix}`,
    );
    const { code, stdout, stderr } = await restore(...prefixes, '--yes');
    expect(stdout).to.include('created 2 keys and overwrote 1');
    expect(code, stderr).to.equal(0);
    expect(stdout).to.include('Overwritten\n  /shop/settings\n');
    expect(await keys.values('/shop/')).to.include({ '/shop/settings': 'v2', '/shop/new': 'v1' });
    expect((await keys.entries('/shop/leased'))[0].lease).to.equal(BigInt(lease));
    const [, safetyBackup] = /Backup (\S+) holds/.exec(stdout);
    const undone = await ctlJson(cluster, 'restore', safetyBackup, '--prefix=/shop/s', '--yes');
    expect(undone.outcome).to.deep.include({ created: 0, overwrittenKeys: ['/shop/settings'] });
    expect(await keys.values('/shop/s')).to.deep.equal({ '/shop/settings': 'v3' });
    expect((await cluster.status()).epoch).to.equal(1);
  });

  it('brings back exact keys, and with --only-missing overwrites nothing', async () => {
    const restore = (...more) => remotely('restore', `--to-revision=${deleted - 1n}`, ...more);
    expect(await restore('--only-missing', '--yes')).to.include({ code: 2 });
    expect((await restore('--exact-key=/shop/s', '--yes')).stderr).to.include(
      'no key to restore at "/shop/s"',
    );
    const [gone] = Object.keys(await keys.values('/bulk/'));
    await until('the delete', () => keys.client.raw.kv.deleteRange({ key: Buffer.from(gone) }));
    const scope = [`--exact-key=${gone}`, '--exact-key=/shop/settings', '--prefix=/shop/s'];
    const { stdout, stderr } = await restore(...scope, '--only-missing', '--yes', '-o', 'json');
    expect(JSON.parse(stdout).outcome, stderr).to.deep.include({
      createdKeys: [gone],
      overwritten: 0,
      unchanged: 1,
    });
    expect(await keys.values('/shop/s')).to.deep.equal({ '/shop/settings': 'v3' });
  });

  it('downloads a snapshot and uploads it again', async () => {
    const stored = readFileSync(path.join(cluster.storeDir, backup.name, 'etcd.backup.gz'));
    const revision = await until('a read', () => keys.client.linearizableRevision());
    await keys.untilJournalled(revision);
    const latest = await remotely('backup', 'download', 'latest', file('latest.db'));
    expect(latest.stdout, latest.stderr).to.include('and the journal');
    expect((await inspectSnapshot(file('latest.db'))).revision).to.equal(revision);
    expect((await remotely('backup', 'download', backup.name, file('a.db'))).stdout).to.include(backup.name);
    expect(readFileSync(file('a.db')).equals(gunzipSync(stored))).to.be.true;
    const uploaded = await remotely('backup', 'upload', file('a.db'), '-o', 'json');
    const { name, ...facts } = JSON.parse(uploaded.stdout);
    expect(facts).to.include({ reason: 'uploaded', revision: backup.revision, keyCount: null });
    expect(uploaded.stderr).to.match(/[\d.]+ MB of [\d.]+ MB/);
    expect(
      gunzipSync(readFileSync(path.join(cluster.storeDir, name, 'etcd.backup.gz'))).equals(
        gunzipSync(stored),
      ),
    ).to.be.true;
    writeFileSync(file('db'), gunzipSync(stored).subarray(0, -32));
    expect((await remotely('backup', 'upload', file('db'))).stderr).to.include(
      "warning: this is a member's db file",
    );
    const { plan } = await ctlJson(cluster, 'restore', 'latest', '--dry-run');
    expect(plan.summary).to.include('of epoch 1').and.not.include(name);
    const { warnings } = (await ctlJson(cluster, 'restore', name, '--dry-run')).plan;
    expect(warnings.join())
      .to.include(`it ends at revision ${backup.revision}, and was taken at an unknown time`)
      .and.not.include('every write after');
  });

  it('refuses a bad name, what is no snapshot, and what unpacks far past the quota', async () => {
    // Each heartbeat passes through a temporary folder here.
    const before = readdirSync(cluster.storeDir).filter((name) => !name.startsWith(RESERVED_PREFIX));
    const bomb = Array(2048).fill(gzipSync(Buffer.alloc(1 << 24)));
    writeFileSync(file('zeros.gz'), Buffer.concat(bomb));
    writeFileSync(
      file('huge.gz'),
      Buffer.concat([gzipSync(claiming(readFileSync(file('a.db')), 2 ** 30)), ...bomb]),
    );
    for (const [args, code, message] of [
      [['download', '../x', file('b.db')], 2, '"../x" is not a backup name'],
      [['upload', file('zeros.gz')], 1, 'zeros.gz is not an etcd snapshot'],
      [['upload', file('huge.gz')], 1, 'unpacks to 1 GiB, far past the quota of 32 MiB'],
    ]) {
      const ran = await remotely('backup', ...args);
      expect(ran.stderr).to.include(message);
      expect(ran.code).to.equal(code);
    }
    const channel = cluster.hosts[0].channel();
    cluster.onClose(() => channel.close());
    await failure(
      collect(channel.stream(BACKUP.downloadBackup, { name: '../x' })),
      'usage',
      /not a backup name/,
    );
    await until('a store with nothing added', () =>
      expect(readdirSync(cluster.storeDir)).to.deep.equal(before),
    );
    expect(existsSync(file('b.db'))).to.be.false;
  });

  it("refuses every call of a viewer's", async () => {
    const viewer = {
      pkiDir: cluster.pkiDir,
      role: 'viewer',
      commonName: 'dashboard',
      validityMs: 86_400_000,
    };
    const channel = cluster.hosts[0].channel(await issueClientCertificate(viewer));
    cluster.onClose(() => channel.close());
    expect(Object.keys(BACKUP)).to.have.length.above(8);
    for (const method of [BACKUP, RESTORE, IMPORT, KUBERNETES].flatMap(Object.values)) {
      const request = method.requestDeserialize(Buffer.alloc(0));
      const called = method.responseStream
        ? collect(channel.stream(method, request))
        : method.requestStream
          ? channel.send(method, [request], { timeoutMs: 60_000 })
          : channel.call(method, request, { timeoutMs: 60_000 });
      await failure(called, 'denied', /can only read the status/);
    }
  });

  it('tells apart keys that are no plain text, and takes them as it shows them', async () => {
    const odd = ['/odd/\n', '/odd/\x1b[2J', '/odd/\\n', '/odd/\xfe', '/odd/\xff'];
    const inTerminal = ['"/odd/\\x0a"', '"/odd/\\x1b[2J"', '/odd/\\n', '"/odd/\\xfe"', '"/odd/\\xff"'];
    const inJson = [...odd.slice(0, 3), ...inTerminal.slice(3)];
    const revisions = [];
    for (const [n, key] of odd.entries()) revisions.push(await keys.put(Buffer.from(key, 'latin1'), `v${n}`));
    await keys.untilJournalled(revisions.at(-1));
    const [log, logJson, diff, found] = await Promise.all([
      cluster.ctl('backup', 'log', '--prefix=/odd/'),
      ctlJson(cluster, 'backup', 'log', '--prefix="/odd\\x2f"'),
      cluster.ctl('backup', 'diff', backup.name, 'live', '--prefix=/odd/'),
      ctlJson(cluster, 'backup', 'get', 'live', inTerminal[4]),
    ]);
    expect(log.stdout.match(/(?<=put +)\S+/g)).to.deep.equal(inTerminal);
    expect(logJson.events.map(({ key }) => key)).to.deep.equal(inJson);
    expect(diff.stdout).to.equal(inTerminal.map((key) => `added    ${key}\n`).join(''));
    expect(found).to.include({ key: inJson[4], value: btoa('v4') });
  });

  it('warns in status when a backup has far fewer keys than the one before', async () => {
    const fell = ({ warnings }) => warnings.find((text) => text.includes('key count'));
    expect(fell(await cluster.status())).to.be.undefined;
    await keys.deletePrefix('/bulk/');
    const { keyCount } = await ctlJson(cluster, 'backup', 'create');
    expect(fell(await cluster.until('the warning', fell))).to.equal(
      `the key count fell from 603 in backup ${backup.name} to ${keyCount}`,
    );
  });

  it('journals every write while the daemon with the duty, and the leader, are killed', async () => {
    const before = await cluster.until('the duty', ({ leader, backups }) => leader && backups);
    const writer = cluster.writer({ everyMs: 20 });
    for (const name of new Set([before.backups.archivist, before.leader])) {
      await writer.progress();
      await cluster.host(name).stop('SIGKILL');
      await cluster.until(
        'others to take over',
        ({ leader, backups }) => leader && backups?.archivist && ![leader, backups.archivist].includes(name),
      );
      await cluster.start();
    }
    const { revision } = writer.acknowledged.at(-1);
    await writer.verify();
    await keys.untilJournalled(writer.acknowledged.at(-1).revision);

    const prefix = `--prefix=${writer.prefix}`;
    const { events, gaps } = await ctlJson(cluster, 'backup', 'log', prefix, '--limit=10000');
    expect(gaps).to.deep.equal([]);
    expect(events.map((event) => `${event.key} ${event.revision}`)).to.include.members(
      writer.acknowledged.map((write) => `${write.key} ${write.revision}`),
    );
    // No backup has been taken since, so this moment is replayed from what each holder of the duty stored.
    const { backups } = await cluster.until('the duty', ({ backups }) => backups?.newest);
    expect(backups.newest).to.equal(before.backups.newest);
    const later = await keys.entries(writer.prefix);
    expect((await ctlJson(cluster, 'backup', 'diff', String(revision), 'live')).keys).to.deep.equal(
      later
        .filter(({ modRevision }) => modRevision > revision)
        .map(({ key }) => ({ change: 'added', key: String(key) })),
    );
  });

  it("goes on when the daemons have no leader but etcd has, also with no daemon beside etcd's leader", async () => {
    const { leaderId } = await keys.client.status();
    const ids = await Promise.all(cluster.hosts.map(async (host) => (await host.client().status()).memberId));
    const survivor = cluster.hosts[ids.findIndex((id) => id !== leaderId)];
    await Promise.all(cluster.hosts.filter((host) => host !== survivor).map((host) => host.stop('SIGKILL')));
    await cluster.until(
      'no leader',
      ({ leader, backups }) => !leader && backups?.archivist === survivor.name,
    );
    const revision = await keys.put('/leaderless');
    await keys.untilJournalled(revision);
    expect(await ctlJson(cluster, 'backup', 'create')).to.include({ revision: String(revision) });
  });

  it('works through the store with the cluster down', async () => {
    await Promise.all(cluster.hosts.map((host) => host.powerOff()));
    const here = [`--etcd-bin-dir=${ETCD_BIN_DIR}`, `--work-dir=${file('work')}`];
    const { events } = await ctlJson(cluster, 'backup', 'log', '--prefix=/shop/', '--deletes', '--limit=2');
    expect(events.map(({ key, revision }) => `${key} ${revision}`)).to.deep.equal([
      `/shop/leased ${deleted}`,
      `/shop/settings ${deleted}`,
    ]);
    const found = await ctlJson(cluster, 'backup', 'get', `${backup.name}/`, '/shop/binary', ...here);
    expect([...Buffer.from(found.value, 'base64')]).to.deep.equal([0, 0xff, 0x1b]);
    const changes = await ctlJson(
      cluster,
      'backup',
      'diff',
      backup.name,
      String(deleted),
      '--prefix=/shop/s',
      ...here,
    );
    expect(changes.keys).to.deep.equal([{ change: 'removed', key: '/shop/settings' }]);

    await ctlJson(cluster, 'backup', 'download', backup.name, file('c.db.gz'));
    const { name } = await ctlJson(cluster, 'backup', 'upload', file('c.db.gz'));
    expect(await ctlJson(cluster, 'backup', 'verify', name, ...here)).to.include({ name, keyCount: 603 });
    expect((await ctlJson(cluster, 'backup', 'list')).backups.at(-1)).to.include({ name, state: 'proven' });
    expect(readdirSync(file('work'))).to.deep.equal([]);
    expect((await cluster.ctl('backup', 'create')).code).to.equal(4);
  });
});
