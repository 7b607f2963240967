import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { constants, gunzipSync } from 'node:zlib';
import { expect } from 'chai';
import { listBackupNames } from '../src/archive/catalog.js';
import { createKeyFile } from '../src/options/key-files.js';
import { readSpec } from '../src/store/control-files.js';
import { openStore } from '../src/store/open.js';
import { startMinio } from '../test/parts/minio.js';
import { needs } from '../test/parts/needs.js';
import { ETCD_BIN_DIR } from '../test/parts/programs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { Guide, reload } from './harness/guide.js';
import { Keyspace } from './harness/keyspace.js';
import { ApiServer } from './harness/kubernetes.js';
import { CTL, run } from './harness/programs.js';
import { backUp, ctlJson } from './harness/restoring.js';

const SECRETS = {
  'name-in-the-backup': 'value-in-the-backup',
  'name-in-the-journal': 'value-in-the-journal',
};
const FAST = ['--journal-interval=300ms'];

describe('a cluster with a key and a mirror, by the guides', function () {
  needs('kubernetes', 'minio', 'age', 'etcdutl');
  this.timeout(300_000);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster, keys: Keyspace, guide: Guide, minio, mirror, keyFlags, backup;
  const file = (name) => path.join(cluster.dir, name);
  const oneLine = ({ stdout, stderr }) => `${stdout}${stderr}`.replace(/\s+/g, ' ');
  const secretsOf = async (hosts) =>
    Object.values(await new Keyspace(hosts).values('/registry/secrets/')).join();

  async function untilMirrored(revision) {
    await keys.untilJournalled(revision);
    await cluster.until(
      'the mirror',
      ({ backups: { mirror } }) => mirror.lagSeconds + mirror.backupsToCopy === 0 && !mirror.error,
    );
  }

  async function objectsIn(store): Promise<Map<string, Buffer>> {
    const objects = new Map();
    for await (const { key } of store.list(''))
      objects.set(key, (await store.get(key))?.body ?? Buffer.alloc(0));
    return objects;
  }

  before(async () => {
    [minio, cluster] = await Promise.all([startMinio(), create({ hosts: 1, flags: FAST })]);
    keys = new Keyspace(cluster);
    const url = `s3://${await minio.bucket()}/main`;
    mirror = await openStore(url, { env: minio.env });
    writeFileSync(
      file('mirror.env'),
      Object.entries(minio.env)
        .map((entry) => entry.join('='))
        .join('\n'),
    );
    const [, offline] = await Promise.all(
      ['backup.key', 'offline.key'].map((name) => createKeyFile(file(name))),
    );
    keyFlags = [`--backup-key=${file('backup.key')}`, `--backup-recipient=${offline.recipient}`];
    guide = new Guide(cluster.dir, {
      MIRROR: url,
      MIRROR_ENV: file('mirror.env'),
      OFFLINE_KEY: file('offline.key'),
    });
  });
  after(() => (mirror?.close(), minio?.stop()));

  it("keeps no Secret's name or value in either store, and a backup that age decrypts", async () => {
    guide.open('mirror.md', 'Adding a mirror');
    cluster.hosts[0].flags = [...keyFlags, ...guide.flags()];
    const api = await new ApiServer(await cluster.start()).start();
    for (const [name, value] of Object.entries(SECRETS)) {
      await api.create('secret', 'generic', name, `--from-literal=it=${value}`);
      backup ??= await backUp(cluster);
    }
    await api.stop();
    await untilMirrored(await keys.put('mark'));
    expect(await guide.run(cluster))
      .to.include('it also restores from the mirror alone')
      .and.match(/Mirror:? s3:\S+, in step, proven/);
    expect(await readSpec(mirror)).to.deep.equal(await readSpec(cluster.store));

    const words = [...Object.entries(SECRETS).flat(), '/registry/'];
    for (const store of [cluster.store, mirror]) {
      const objects = await objectsIn(store);
      expect([...objects.keys()].join())
        .to.include('.segment.age')
        .and.include(`${backup}/etcd.backup.gz.age`);
      for (const [key, body] of objects) {
        const at = body.indexOf(Buffer.from([0x1f, 0x8b, 8, 0, 0, 0]));
        const unpacked = at < 0 ? '' : gunzipSync(body.subarray(at), { finishFlush: constants.Z_SYNC_FLUSH });
        expect(
          words.filter((word) => `${key}${body}${unpacked}`.includes(word)),
          key,
        ).to.be.empty;
      }
    }
    writeFileSync(file('etcd.backup.gz.age'), (await mirror.get(`${backup}/etcd.backup.gz.age`)).body);
    guide.open('encryption.md', 'Reading a backup without etcd-manager');
    await guide.run(cluster);
    expect(readFileSync(file('snapshot.db')).includes('value-in-the-backup')).to.equal(true);
    rmSync(file('snapshot.db'));
  });

  it('looks inside through a daemon, or through the mirror with the offline key, and else names the key', async () => {
    const key = '/registry/secrets/default/name-in-the-journal';
    const commands = [
      ['backup', 'get', 'latest', key],
      ['backup', 'log', key],
      ['k8s', 'get', 'secret', 'name-in-the-journal', '--at=latest'],
      ['k8s', 'history', 'secret', 'name-in-the-journal'],
    ];
    const elsewhere = (...args) =>
      run(CTL, [...args, `--backup-store=${mirror.url}`, `--env-file=${file('mirror.env')}`]);
    for (const command of commands) {
      const here = command[1] === 'log' ? command : [...command, `--etcd-bin-dir=${ETCD_BIN_DIR}`];
      const [asked, opened, locked] = await Promise.all([
        cluster.ctl(...command),
        elsewhere(...here, `--backup-key=${file('offline.key')}`),
        elsewhere(...here),
      ]);
      expect([asked.code, opened.code], oneLine(asked) + oneLine(opened)).to.deep.equal([0, 0]);
      expect(asked.stdout).to.match(/name-in-the-journal|created/);
      expect(opened.stdout).to.equal(asked.stdout);
      expect([locked.code, locked.stdout]).to.deep.equal([1, '']);
      expect(oneLine(locked)).to.match(/is encrypted with backup key \w+, and this host has no backup key/);
    }
  });

  it('takes backups while the mirror hangs, says how far behind that is, and catches up', async () => {
    minio.process.kill('SIGSTOP');
    const revision = await keys.put('during the outage');
    const name = await backUp(cluster).finally(async () => {
      await keys.untilJournalled(revision);
      await cluster.until(
        'a lag',
        ({ backups, health }) => backups.mirror.lagSeconds > 1 && health === 'healthy',
      );
      minio.process.kill('SIGCONT');
    });
    await untilMirrored(revision);
    expect(await listBackupNames(mirror)).to.include((backup = name));
  });

  it('exports a moment for etcdutl, and reports on the drills of both stores', async () => {
    const revision = await keys.put('exported');
    await untilMirrored(await keys.put('not exported'));
    guide.variables.MOMENT = String(revision);
    guide.open('clone.md', 'Exporting a moment');
    await guide.run(cluster);
    const database = readFileSync(file('restored/member/snap/db'));
    expect(['exported', 'not exported'].map((key) => database.includes(key))).to.deep.equal([true, false]);
    guide.open('clone.md', 'A report for an auditor');
    expect(await guide.run(cluster))
      .to.match(
        /passed: backup \S+ from file:\S+; [\d.]+ s on etcd-a; \d+ keys; matched the cluster at revision \d+; SHA-256 \w{64}; signed/,
      )
      .and.include(`from ${mirror.url};`)
      .and.include('and 0 not; key')
      .and.include('lacks nothing');
  });

  it('is cloned from a store that is only read, into a cluster with a key of its own', async () => {
    const staging = await (await create({ hosts: 1 })).start();
    const frozen = file('frozen');
    cpSync(cluster.storeDir, frozen, {
      recursive: true,
      filter: (name) => !name.includes('/.etcd-manager-'),
    });
    const source = await openStore(frozen, { env: {} });
    const before = await objectsIn(source);
    const clone = ['restore', 'latest', `--from-store=${frozen}`, `--etcd-bin-dir=${ETCD_BIN_DIR}`, '--yes'];
    expect(oneLine(await staging.ctl(...clone))).to.include('is encrypted with backup key');
    clone.push(`--from-key=${file('offline.key')}`);
    expect(oneLine(await staging.ctl(...clone))).to.include('would store the copy unencrypted');
    const { id } = await createKeyFile(file('staging.key'));
    await reload(staging.hosts, [`--backup-key=${file('staging.key')}`]);
    await staging.until('its key', ({ backups }) => backups?.keyId === id);

    writeFileSync(
      path.join(frozen, backup, 'etcd.backup.gz.age'),
      Buffer.alloc(before.get(`${backup}/etcd.backup.gz.age`).length),
    );
    expect(oneLine(await staging.ctl(...clone.with(1, backup)))).to.include(`backup ${backup} is damaged`);
    expect([...(await objectsIn(source)).keys()], 'not even a verdict').to.deep.equal([...before.keys()]);

    Object.assign(guide.variables, {
      ORIGINAL: mirror.url,
      ORIGINAL_KEY: file('offline.key'),
      ORIGINAL_ENV: file('mirror.env'),
    });
    guide.open('clone.md', 'Cloning a cluster');
    expect(await guide.run(staging)).to.include('will act on the same cloud resources');
    expect(await new Keyspace(staging).values('not exported')).to.have.keys('not exported');
    expect(await secretsOf(staging)).to.include('value-in-the-journal');
    await staging.hosts[0].powerOff();
  });

  it('restores from the mirror what is damaged in the first store', async () => {
    const stored = path.join(cluster.storeDir, backup, 'etcd.backup.gz.age');
    writeFileSync(stored, readFileSync(stored).fill(0, 2000, 2001 + 16));
    await ctlJson(cluster, 'restore', backup, '--yes');
    expect(await keys.values('during')).to.have.keys('during the outage');
    expect(await keys.values('exported')).to.be.empty;
    await untilMirrored(await keys.put('last write'));
  });

  it('comes back on new hosts from the mirror and the offline key, once it has no quorum', async () => {
    const old = await cluster.untilHealthy();
    const rescue = await create({ hosts: 1, flags: FAST });
    rmSync(path.join(rescue.storeDir, 'control'), { recursive: true });
    Object.assign(guide.variables, { NEW_KEY: file('new.key'), NEW_STORE: rescue.storeUrl });
    guide.open('mirror.md', 'The region is lost');
    await guide.run(rescue);
    await reload(rescue.hosts, guide.flags());
    await rescue.until('the refusal', ({ waitingFor }) =>
      waitingFor.includes(`the mirror ${mirror.url} belongs to a living`),
    );
    expect(oneLine(await rescue.ctl('restore', 'latest', '--yes'))).to.include(`--from-store ${mirror.url}`);

    await cluster.hosts[0].powerOff();
    await guide.run(rescue);
    const status = await rescue.untilHealthy();
    expect(await new Keyspace(rescue).values('last')).to.have.keys('last write');
    expect(await secretsOf(rescue))
      .to.include('value-in-the-backup')
      .and.include('value-in-the-journal');
    expect(status.epoch).to.equal(old.epoch + 1);
    expect(status.revision > old.revision + 10n ** 9n).to.equal(true);
    const [lost, rescued] = [cluster, rescue];
    [cluster, keys] = [rescued, new Keyspace(rescued)];
    await untilMirrored(await keys.put('rescued'));

    // The region comes back, with a store that knows of no restore.
    lost.hosts[0].start();
    const { health } = await lost.until('word of it', ({ waitingFor }) =>
      waitingFor.includes(`the mirror ${mirror.url} shows epoch ${status.epoch}`),
    );
    expect(health).to.equal('unavailable');
    await lost.hosts[0].powerOff();
  });

  it('moves to the bucket that was its mirror', async () => {
    guide.open('mirror.md', 'Moving to another bucket');
    expect(await guide.run(cluster)).to.include('lacks nothing');
    const [host] = cluster.hosts;
    const pid = host.etcdPid();
    await reload([host], [...host.flags.filter((flag) => flag.startsWith('--backup-key')), ...guide.flags()]);
    rmSync(cluster.storeDir, { recursive: true });
    expect((await cluster.untilHealthy()).store.url).to.equal(mirror.url);
    await keys.untilJournalled(await keys.put('moved'));
    expect(await guide.run(cluster)).to.include('it matches the cluster');
    expect(host.etcdPid()).to.equal(pid);
  });
});
