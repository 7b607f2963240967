import { createPrivateKey } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { importIn } from '../src/cluster/operations/import/state.js';
import { CLIENTS_CA, loadAuthority } from '../src/pki/authority.js';
import { issue } from '../src/pki/issue.js';
import { putLeased } from '../test/journal/workload.js';
import { addUser, authOn, switchAuthOn } from '../test/parts/etcd-auth.js';
import { needs } from '../test/parts/needs.js';
import { loopbackAddress, startPlainEtcd, type PlainEtcd } from '../test/parts/plain-etcd.js';
import { change, refusalOf } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { ctlJson, put, recordOf, valuesOn } from './harness/restoring.js';
import { until } from './harness/until.js';

describe('importing a source with auth on, whose clients come back', function () {
  needs('etcd 3.4.23', 'etcd 3.5');
  this.timeout(400_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let legacy: PlainEtcd;
  let tlsFlags: (prefix: string) => string[];

  const expectUsers = async (...users: string[]) => {
    for (const host of cluster.hosts)
      expect(await until('the users', () => authOn(host.client()))).to.deep.include({ enabled: true, users });
  };
  const untilOpen = async (epoch: number) => {
    await until(
      'the copy to open',
      async () =>
        (await recordOf(cluster)).formerSource &&
        (await recordOf(cluster)).epoch >= epoch &&
        !importIn(await recordOf(cluster)),
      { timeoutMs: 200_000 },
    );
    return cluster.untilHealthy();
  };
  const untilAlarm = () =>
    cluster.until('the alarm', ({ summary }) => summary.includes("the import's source"));
  const credentialFiles = () =>
    readdirSync(path.join(cluster.storeDir, 'control')).filter((name) => name.includes('import'));

  before(async () => {
    cluster = await create();
    const address = loopbackAddress();
    const { ca, key } = cluster.etcdCredentials;
    const { pem: cert } = issue(
      await loadAuthority(cluster.pkiDir, CLIENTS_CA, Date.now()),
      { commonName: 'root', hosts: [address, '127.0.0.1'], usages: ['server', 'client'] },
      createPrivateKey(key),
      { nowMs: Date.now(), validityMs: 3_600_000 },
    );
    cluster.etcdCredentials = { ca, cert, key };
    const [caFile, certFile, keyFile] = Object.entries({ ca, cert, key }).map(([name, content]) => {
      writeFileSync(path.join(cluster.dir, name), content);
      return path.join(cluster.dir, name);
    });
    tlsFlags = (prefix) => [
      `${prefix}cacert=${caFile}`,
      `${prefix}cert=${certFile}`,
      `${prefix}key=${keyFile}`,
    ];
    legacy = await startPlainEtcd({ version: '3.4.23', address, tls: { caFile, certFile, keyFile } });
    cluster.onClose(legacy.stop);
    await addUser(legacy.client, 'app');
    await switchAuthOn(legacy.client);
  });

  it('waits for a source that has keys, and opens with its users', async () => {
    for (const host of cluster.hosts) {
      host.flags = [`--import-from=${legacy.url}`, ...tlsFlags('--import-')];
      host.start();
    }
    await cluster.until('the refusal', ({ waitingFor }) => waitingFor.includes('the source holds no keys'));
    await legacy.client.raw.put('/registry/first').value('1');
    await putLeased(legacy.client, '/registry/leased', 900);
    await untilOpen(2);
    await expectUsers('app', 'root');
    expect(cluster.hosts.map((host) => host.log()).join()).to.include('with the users "app", "root"');
  });

  it('takes the end of a lease for no write, and follows again after a real one', async () => {
    const revoke = async ({ raw }) =>
      raw.leaseClient.leaseRevoke({ ID: (await raw.get('/registry/leased').exec()).kvs[0].lease });
    await revoke(legacy.client);
    const { header } = await revoke(cluster.hosts[0].client());
    const late = await legacy.client.raw.put('/registry/late').value('2');
    const { revision } = await untilOpen(4);
    const { history } = await recordOf(cluster);
    expect(history.map(({ text }) => text).join()).to.include(
      `writes from revision ${late.header.revision} on`,
    );
    expect(await valuesOn(cluster.hosts, '/registry/late')).to.eql(['2', '2', '2']);
    expect(revision > BigInt(header.revision) + 10n ** 9n).to.equal(true);
  });

  it('keeps serving, degraded, once both sides have been written to', async () => {
    await put(cluster.hosts[0], '/registry/here', '3');
    await legacy.client.raw.put('/registry/there').value('4');
    expect((await untilAlarm()).health).to.equal('degraded');
    await until('its decision', async () => (await recordOf(cluster)).formerSource.wasTried);
    const { epoch, operations } = await recordOf(cluster);
    expect(epoch).to.equal(4);
    expect(operations.map(({ kind }) => kind)).not.to.include('import');
    expect(await valuesOn(cluster.hosts, '/registry/here')).to.eql(['3', '3', '3']);
    await ctlJson(cluster, 'import', 'forget', '--yes');
    await cluster.untilHealthy();
  });

  it('refuses a prefix that is empty or matches nothing', async () => {
    const start = ['import', 'start', `--from=${legacy.url}`, ...tlsFlags('--from-'), '--replace'];
    expect(await refusalOf(cluster, [...start, '--prefix='], 2)).to.include('--prefix is empty');
    expect(await refusalOf(cluster, [...start, '--prefix=registry/'], 2)).to.include('--prefix=/registry/?');
    expect(await refusalOf(cluster, [...start, '--prefix=/registy/'], 2)).to.include('no key of the source');
  });

  it('by hand: names the users, hides the key, brings a new user along and notices a later write', async () => {
    const from = [`--from=${legacy.url}`, ...tlsFlags('--from-'), '--prefix=/registry/', '--replace'];
    const { plan } = await ctlJson(cluster, 'import', 'start', ...from, '--yes');
    expect(plan.warnings.join()).to.match(/users "app", "root".*common name/);
    const stored = readFileSync(path.join(cluster.storeDir, 'control', credentialFiles()[0]), 'utf8');
    expect(stored).not.to.include('PRIVATE KEY');
    expect(stored).not.to.include(String(cluster.etcdCredentials.key).split('\n')[2]);

    await addUser(legacy.client, 'new');
    const cutover = ['import', 'cutover', '--quiet-for=100ms'];
    expect((await change(cluster, cutover, 'failed')).outcome.message).to.include(
      'users, roles or auth switch',
    );
    await cluster.until('another copy', ({ operation }) => operation?.phase === 'following');
    expect((await change(cluster, cutover)).plan.warnings.join()).to.include('"app", "new", "root"');
    await expectUsers('app', 'new', 'root');

    await legacy.client.raw.put('/outside').value('no matter');
    const { header } = await legacy.client.raw.put('/registry/forgotten').value('5');
    const { health, summary } = await untilAlarm();
    expect(health).to.equal('degraded');
    expect(summary).to.include(`from revision ${header.revision} on`);
    await until('its key to be deleted', () => credentialFiles().length === 0);
  });
});
