import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { keyIdOf } from '../src/archive/encryption/keys.js';
import { needs } from '../test/parts/needs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { Guide, reload } from './harness/guide.js';
import { Keyspace } from './harness/keyspace.js';
import { backUp, ctlJson } from './harness/restoring.js';

describe('a running cluster that gets a backup key, by the guides', function () {
  needs('age', 'etcdutl');
  this.timeout(300_000);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster, keys: Keyspace, guide: Guide, plain, encrypted;
  const file = (name) => path.join(cluster.dir, name);
  const idOf = (name) => /backup key (\w+)/.exec(readFileSync(file(name), 'utf8'))[1];
  const isEncrypted = (name) => existsSync(path.join(cluster.storeDir, name, 'etcd.backup.gz.age'));
  const untilSaid = (text) =>
    cluster.until(text, ({ summary, warnings }) => [summary, ...warnings].join().includes(text));

  /** Gives the backup that the new key takes by itself. */
  async function untilWriting(name) {
    const { backups } = await cluster.until(`a backup under ${name}`, ({ backups }) => {
      const sidecar = readFileSync(path.join(cluster.storeDir, backups.newest, 'etcd-manager.json'), 'utf8');
      const { signature } = JSON.parse(sidecar);
      return backups.keyId === idOf(name) && signature && keyIdOf(signature.signer) === backups.keyId;
    });
    await keys.untilJournalled(await keys.put(name));
    return backups.newest;
  }

  before(async () => {
    cluster = await (await create({ flags: ['--journal-interval=300ms'] })).start();
    keys = new Keyspace(cluster);
    guide = new Guide(cluster.dir, { KEY: file('first.key'), NEW_KEY: file('second.key') });
    await keys.put('before');
    plain = await backUp(cluster);
  });

  it('writes with it once every voter has it, and counts the backups from before', async () => {
    guide.open('encryption.md', 'Turning it on');
    await guide.run(cluster);
    expect(statSync(file('first.key')).mode & 0o777).to.equal(0o600);
    const flags = guide.flags();
    await reload(cluster.hosts.slice(0, 2), flags);
    const { backups } = await untilSaid('so backups are not encrypted; it waits for etcd-c');
    expect(backups?.keyId ?? '').to.equal('');
    await reload(cluster.hosts.slice(2), flags);
    encrypted = await untilWriting('first.key');
    expect([plain, encrypted].map(isEncrypted)).to.deep.equal([false, true]);
    await cluster.untilHealthy();
    expect(await guide.run(cluster))
      .to.include('it matches the cluster')
      .and.match(new RegExp(`with key ${idOf('first.key')}, except for \\d backups?`));
  });

  it('changes the key, and restores a moment under it and a backup from before any key', async () => {
    guide.open('encryption.md', 'Changing the key');
    await guide.run(cluster);
    await reload(cluster.hosts, guide.flags());
    await untilWriting('second.key');
    const { revision } = await cluster.untilHealthy();
    await keys.put('mistake');
    await ctlJson(cluster, 'restore', `--to-revision=${revision}`, '--yes');
    expect(await keys.values()).to.have.keys('before', 'first.key', 'second.key');
    const { plan } = await ctlJson(cluster, 'restore', plain, '--yes');
    expect(plan.warnings.join()).to.include('is not signed');
    expect(await keys.values()).to.have.keys('before');
    const { backups } = await ctlJson(cluster, 'backup', 'list');
    expect(backups.filter(({ name, keyId }) => name > encrypted && !keyId)).to.be.empty;
  });

  it('takes no backup while its key is lost, and goes on with a new one', async () => {
    const lost = idOf('second.key');
    rmSync(file('second.key'));
    await reload(cluster.hosts, cluster.hosts[0].flags);
    await untilSaid(`${lost} is missing on etcd-a, etcd-b and etcd-c`);
    // A daemon that has just started has yet to probe the etcd that it adopted.
    const status = await cluster.until('its members', ({ members }) =>
      members.every(({ healthy }) => healthy),
    );
    expect([status.health, status.backups]).to.deep.equal(['degraded', undefined]);
    expect(status.warnings.join()).to.include('second.key does not exist');
    const refusal = await cluster.ctl('restore', encrypted, '--yes');
    expect(refusal.stderr.replace(/\s+/g, ' ')).to.include(
      `is encrypted with backup key ${idOf('first.key')}`,
    );

    Object.assign(guide.variables, { NEW_KEY: file('third.key'), BACKUP: encrypted });
    guide.open('encryption.md', 'A key is lost');
    await guide.run(cluster);
    await reload(cluster.hosts, guide.flags());
    await untilWriting('third.key');
    const [, upload] = /stored backup (\S+):/.exec(await guide.run(cluster));
    const { backups } = await ctlJson(cluster, 'backup', 'list');
    expect(backups.find(({ name }) => name === upload)).to.include({
      state: 'good',
      keyId: idOf('third.key'),
    });
    expect(backups.find(({ name }) => name === encrypted)).to.include({ state: 'needs-key' });
  });
});
