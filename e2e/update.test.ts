import { AdminServiceService as ADMIN } from '../src/generated/etcdmanager/v1/admin.js';
import {
  BackupServiceService as BACKUP,
  RestorePrefixRequest,
} from '../src/generated/etcdmanager/v1/backup.js';
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { listBackupNames } from '../src/archive/catalog.js';
import { createKeyFile } from '../src/options/key-files.js';
import { issueClientCertificate } from '../src/pki/client-certificate.js';
import { RELEASE } from '../src/runtime/release.js';
import { change, refusalOf } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { buildRelease } from './harness/earlier-release.js';
import { reload } from './harness/guide.js';
import type { TestHost } from './harness/host.js';
import { DAEMON, run } from './harness/programs.js';
import { backUp, ctlJson, put, valuesOn } from './harness/restoring.js';
import { untilShown } from './harness/shown.js';
import { until } from './harness/until.js';
import type { Writer } from './harness/writer.js';

describe('updating etcd-manager from 0.1.0, host by host', function () {
  this.timeout(300_000);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let writer: Writer;
  let pids: number[];
  let earlier: bigint;
  let oldDaemon: string;

  before(async () => (oldDaemon = path.join(await buildRelease('e3b8fbf'), 'etcd-manager.js')));

  const formatOn = ({ dataDir }: TestHost) =>
    JSON.parse(readFileSync(path.join(dataDir, 'etcd-manager/record.json'), 'utf8')).format;

  /** The steps of the install guide: another program, and SIGUSR2. */
  async function install(host: TestHost, program: string, release: string): Promise<void> {
    await host.stop('SIGUSR2');
    host.program = program;
    host.start();
    await cluster.until(
      `${host.name} to run ${release}`,
      ({ health, members }) =>
        health === 'healthy' && members.find(({ name }) => name === host.name).daemonVersion === release,
    );
  }

  async function expectBackupsToGoOn(): Promise<void> {
    await writer.progress();
    const { revision } = writer.acknowledged.at(-1);
    await cluster.until('the journal', ({ journal }) => journal?.restorableToRevision >= revision);
    await backUp(cluster);
  }

  it('begins with a cluster, backups and a journal that the old release made', async () => {
    cluster = await create({ flags: ['--journal-interval=1s'] });
    for (const host of cluster.hosts) host.program = oldDaemon;
    await cluster.start();
    writer = cluster.writer();
    await expectBackupsToGoOn();
    await put(cluster.hosts[0], '/release', 'old');
    earlier = await until('a read', () => cluster.hosts[0].client().linearizableRevision());
    await put(cluster.hosts[0], '/release', 'later');
    await expectBackupsToGoOn();
    pids = cluster.hosts.map((host) => host.etcdPid());
    expect(cluster.hosts.map(formatOn)).to.eql([1, 1, 1]);
  });

  it('shows what waits after the first host, and can go back from there', async () => {
    const [first] = cluster.hosts;
    await install(first, DAEMON, RELEASE);
    await expectBackupsToGoOn();
    await untilShown(
      cluster,
      0,
      `etcd-a (${RELEASE}), etcd-b and etcd-c (0.1.0); etcd serves and backups go on`,
    );
    expect(await refusalOf(cluster, ['defrag'])).to.include(
      'wait for a newer etcd-manager on etcd-b and etcd-c',
    );
    await install(first, oldDaemon, '0.1.0');
    await cluster.untilHealthy();
    const reach = [`--endpoint=${first.endpoint}`, `--pki-dir=${cluster.pkiDir}`];
    const defrag = await run(path.join(oldDaemon, '../etcd-manager-ctl.js'), [...reach, 'defrag', '--yes']);
    expect(defrag.code, defrag.stderr).to.equal(0);
    expect(cluster.hosts.map(formatOn)).to.eql([1, 1, 1]);
  });

  it('migrates the record with the last host, with no write lost and no etcd restarted', async () => {
    const [a, b, c] = cluster.hosts;
    for (const host of [a, b]) await install(host, DAEMON, RELEASE);
    await expectBackupsToGoOn();
    expect(cluster.hosts.map(formatOn)).to.eql([1, 1, 1]);
    await install(c, DAEMON, RELEASE);
    await until('the migration', () => cluster.hosts.every((host) => formatOn(host) === 2));
    await expectBackupsToGoOn();
    expect(await cluster.untilHealthy()).to.deep.include({ epoch: 1, warnings: [] });
    await writer.verify();
    expect(cluster.hosts.map((host) => host.etcdPid())).to.eql(pids);
  });

  it('restores a moment from before the update, and replaces a blank disk', async () => {
    await change(cluster, ['restore', `--to-revision=${earlier}`]);
    await cluster.hosts[2].wipe();
    await cluster.start();
    expect(await valuesOn(cluster.hosts, '/release')).to.eql(['old', 'old', 'old']);
  });

  it('logs who changed, read or was refused something, and has changes and drills in the history', async () => {
    const issue = async (commonName: string, role: 'admin' | 'viewer') => {
      const { ca, cert, key } = await issueClientCertificate({
        pkiDir: cluster.pkiDir,
        role,
        commonName,
        validityMs: 86_400_000,
      });
      const { leader, backups } = await cluster.until(
        'the backup duty',
        (status) => status.leader && status.backups,
      );
      // Neither the leader nor the daemon with the backup duty, so that every call is forwarded.
      const host = cluster.hosts.find(({ name }) => name !== leader && name !== backups.archivist);
      const channel = host.channel({ ca, cert, key });
      cluster.onClose(() => channel.close());
      return channel;
    };
    const drain = async (replies: AsyncIterable<unknown>) => {
      for await (const reply of replies) void reply;
    };
    const [alice, eve] = [await issue('alice', 'admin'), await issue('eve', 'viewer')];
    const call = { timeoutMs: 60_000 };
    const name = await backUp(cluster);
    await put(cluster.hosts[0], '/release', 'secret value');
    const key = Buffer.from('/release');
    await drain(alice.stream(BACKUP.getKey, { target: 'live', key }));
    await drain(alice.stream(BACKUP.downloadBackup, { name }));
    await drain(alice.stream(BACKUP.verifyBackup, { name, local: false }));
    await drain(
      alice.stream(BACKUP.restorePrefix, RestorePrefixRequest.create({ target: name, prefix: key })),
    );
    // The leader may be another by now.
    const forwarded = await issue('alice', 'admin');
    await forwarded.call(ADMIN.defragment, { compact: false, dryRun: false, fingerprint: '' }, call);
    await alice.call(ADMIN.resize, { memberCount: 2, dryRun: false, fingerprint: '' }, call).catch(() => {});
    // Only a daemon may speak for someone else.
    await eve.call(ADMIN.setPaused, { paused: true }, { ...call, onBehalfOf: 'alice' }).catch(() => {});
    await cluster.untilHealthy();

    const logs = cluster.hosts.map((host) => host.log()).join('');
    for (const line of [
      /"alice" from [\d.]+ calls GetKey {"target":"live","key":"\/release"}/,
      /"alice" from [\d.]+ calls DownloadBackup {"name":"\d{4}/,
      /"alice" from etcd-\w calls Defragment/,
      /"alice" from [\d.]+ is refused Resize: a cluster has 1, 3, 5 or 7 voters/,
      /"eve" from [\d.]+ is refused SetPaused: a viewer's certificate/,
    ])
      expect(logs).to.match(line);
    expect(logs).not.to.include('secret value');
    const { entries } = await ctlJson(cluster, 'history');
    const hers = entries
      .filter(({ by }) => by === 'alice')
      .map(({ text }) => text.split(' ').slice(0, 4).join(' '));
    expect(hers).to.have.members([
      'a drill restored backup',
      'an operator asked: restore',
      'an operator asked: defragment',
    ]);
    expect(await valuesOn(cluster.hosts, '/release')).to.eql(['old', 'old', 'old']);
  });

  it('gives the backup duty of a cluster with a key to no daemon that went back to 0.1.0', async () => {
    const keyFile = path.join(cluster.dir, 'backup.key');
    const { id } = await createKeyFile(keyFile);
    await reload(cluster.hosts, [`--backup-key=${keyFile}`]);
    const { backups } = await cluster.until('the key', ({ backups }) => backups?.keyId === id);
    const first = await backUp(cluster);
    const host = cluster.hosts.find(({ name }) => name === backups.archivist);
    host.program = oldDaemon;
    await reload([host], []);
    await cluster.until(
      'another daemon to have the duty',
      (status) =>
        status.warnings.join().includes(`${id} is missing on ${host.name}`) &&
        status.backups?.archivist !== host.name,
    );
    await backUp(cluster);
    const later = (await listBackupNames(cluster.store)).filter((name) => name >= first);
    expect(later).to.have.length.above(1);
    for (const name of later)
      expect(readdirSync(path.join(cluster.storeDir, name)), name)
        .to.include('etcd.backup.gz.age')
        .and.not.include('etcd.backup.gz');
  });
});
