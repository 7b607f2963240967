import path from 'node:path';
import { expect } from 'chai';
import { describeBackup, newestBackup } from '../src/archive/catalog.js';
import { EtcdClient } from '../src/etcd/client.js';
import { issueClientCertificate } from '../src/pki/client-certificate.js';
import { commandsOf } from '../test/docs/code-blocks.js';
import { addUser, authOn, switchAuthOn } from '../test/parts/etcd-auth.js';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { change, runningVersions } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { Keyspace } from './harness/keyspace.js';
import { backUp, ctlJson, valuesOn } from './harness/restoring.js';
import { until } from './harness/until.js';

const ON = { enabled: true, users: ['app', 'root'], roles: ['app'] };
const [FROM, TO] = ['3.4.23', '3.5'];

const certificateOf = ({ pkiDir }: TestCluster, commonName: string) =>
  issueClientCertificate({ pkiDir, role: 'etcd-client', commonName, validityMs: 3_600_000 });

const backupWith = (cluster: TestCluster, wanted: (auth) => boolean) =>
  until('a backup of the change', () =>
    newestBackup(cluster.store, ({ sidecar }) => wanted(sidecar.auth ?? {})),
  );

describe("three members with etcd's auth on", function () {
  needs('etcd 3.4.23', 'etcd 3.5');
  this.timeout(500_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let keys: Keyspace;
  let withoutAuth: string;

  /** Every member that runs has these users, and lets `app` read its own keys and no others. */
  async function expectAuth(wanted = ON) {
    const tls = await certificateOf(cluster, 'app');
    for (const host of cluster.hosts.filter(({ isUp }) => isUp)) {
      expect(await until('the users', () => authOn(host.client()))).to.eql(wanted);
      const app = new EtcdClient({ url: host.clientUrl, tls: { ...tls, serverName: host.name } });
      cluster.onClose(() => app.close());
      const read = (key: string) =>
        until(`an answer for ${key}`, () =>
          app.raw
            .get(key)
            .string()
            .then(
              (value) => `is ${value}`,
              (error) => (/permission denied/.test(error.message) ? 'is denied' : Promise.reject(error)),
            ),
        );
      expect([await read('/app/key'), await read('/secret')]).to.eql(['is own', 'is denied']);
    }
  }

  it('stays healthy, and backs each change of it up', async () => {
    cluster = await create({ version: FROM });
    cluster.etcdCredentials = await certificateOf(cluster, 'root');
    keys = new Keyspace(await cluster.start());
    await keys.put('/app/key', 'own');
    withoutAuth = await backUp(cluster);
    await addUser(keys.client, 'app');
    await switchAuthOn(keys.client);
    const { sidecar } = await backupWith(cluster, ({ enabled }) => enabled);
    expect(sidecar.auth).to.deep.include({ users: ON.users, roleCount: 1 });
    await keys.client.raw.auth.userChangePassword({ name: 'app', password: 'another' });
    await backupWith(cluster, ({ revision }) => revision > sidecar.auth.revision);

    await keys.untilJournalled(await keys.put('/secret', 'first', await keys.grant(900)));
    expect(await cluster.untilHealthy()).to.deep.include({ advice: [], warnings: [] });
    await expectAuth();
    await ctlJson(cluster, 'backup', 'verify');
    await until("doctor's clean report", async () => {
      const { code, stdout } = await cluster.ctl('doctor');
      return expect(code, stdout).to.equal(0);
    });
    await change(cluster, ['defrag']);
  });

  it('restores a prefix and a later revision, and says in each plan what becomes of auth', async () => {
    const revision = await keys.put('/secret', 'second');
    await keys.untilJournalled(await keys.deletePrefix('/secret'));
    await ctlJson(cluster, 'restore', `--to-revision=${revision}`, '--prefix=/secret', '--yes');
    expect(await keys.values('/secret')).to.eql({ '/secret': 'second' });

    const back = await cluster.ctl('restore', withoutAuth, '--dry-run');
    expect(back.stdout.replace(/\s+/g, ' '))
      .to.include(`auth to its state in backup ${withoutAuth}: off, with no users`)
      .and.include('auth is on now and will be off');

    await keys.put('/secret', 'third');
    const { plan } = await change(cluster, ['restore', `--to-revision=${revision}`]);
    expect(plan.steps.join()).to.include('on, with 2 users ("app", "root") and 1 role');
    expect(await valuesOn(cluster.hosts, '/secret')).to.eql(['second', 'second', 'second']);
    await expectAuth();
    const [{ name }] = (await cluster.untilHealthy()).members[0].setAside;
    expect((await cluster.ctl('restore', name, '--dry-run')).stdout.replace(/\s+/g, ' ')).to.include(
      `${name}: on, with 2 users`,
    );
  });

  it('restores a snapshot with auth on into a healthy cluster that has it off', async () => {
    const withAuth = await backUp(cluster);
    await change(cluster, ['restore', withoutAuth]);
    expect(await until('the users', () => authOn(keys.client))).to.eql({
      enabled: false,
      users: [],
      roles: [],
    });
    const { plan } = await change(cluster, ['restore', withAuth]);
    expect(plan.warnings.join()).to.include('auth is off now and will be on');
    await cluster.untilHealthy();
    await expectAuth();
  });

  it('upgrades, and replaces a member', async () => {
    const version = etcdVersion(TO);
    await change(cluster, ['upgrade', version]);
    expect(await runningVersions(cluster)).to.eql([version, version, version]);
    // The witness is etcd-a while all are level, and a promotion that it passes on to the etcd leader is refused.
    const [, , last] = cluster.hosts;
    const { memberId } = await last.client().status();
    await until('etcd-c to lead etcd', async () => {
      const leading = (await cluster.untilHealthy()).members.find(({ etcdLeader }) => etcdLeader);
      await cluster.host(leading.name).client().moveLeader(memberId);
      return true;
    });
    await change(cluster, ['member', 'replace', 'etcd-b']);
    await cluster.untilHealthy();
    await expectAuth();
  });

  it('recovers from one survivor with a user that no backup has', async () => {
    const [survivor, ...others] = cluster.hosts;
    await Promise.all(cluster.hosts.map((host) => host.stop('SIGKILL')));
    await addUser(survivor.client(), 'late');
    await Promise.all(others.map((host) => host.powerOff()));
    survivor.start();
    // A daemon that has yet to open its volume is unavailable too, but lists no members.
    await cluster.until(
      'the outage',
      ({ health, members }) => health === 'unavailable' && members.length > 0,
    );
    await change(cluster, ['recover', '--lost=etcd-b,etcd-c']);
    await expectAuth({ ...ON, users: ['app', 'late', 'root'], roles: ['app', 'late'] });
  });
});

describe("a member whose etcd ignores certificates' names", function () {
  needs('etcd 3.5');
  this.timeout(300_000);
  const create = useClusters();

  it('says that auth refuses its daemon, and advises no recover', async () => {
    const cluster = await create({ hosts: 1, env: { ETCD_CLIENT_CERT_AUTH: 'false' } });
    await switchAuthOn((await cluster.start()).hosts[0].client());
    const { advice } = await cluster.until('the cause', ({ summary }) => summary.includes('auth refuses'));
    expect(advice.join()).to.include('ETCD_CLIENT_CERT_AUTH').and.not.include('recover');
  });
});

describe('a member without TLS', function () {
  needs('etcd 3.5');
  this.timeout(300_000);
  const create = useClusters();

  it('is backed up and restored with auth on, also by a daemon that has adopted it', async () => {
    const cluster = await create({ hosts: 1, flags: ['--etcd-insecure'] });
    const [host] = (await cluster.start()).hosts;
    const client = new EtcdClient({ url: host.clientUrl.replace('https:', 'http:') });
    cluster.onClose(() => client.close());
    await client.raw.put('key').value('value');
    await switchAuthOn(client);
    await host.stop('SIGUSR2');
    await cluster.start();

    const file = path.join(cluster.dir, 'snapshot.db');
    await ctlJson(cluster, 'backup', 'download', await backUp(cluster), file);
    const inGuide = (examples) => commandsOf('disasters.md', 'Only a snapshot file is left', examples);
    const { name } = await ctlJson(cluster, ...inGuide({ 'snapshot.db': file })[0]);
    expect((await describeBackup(cluster.store, name)).sidecar.auth).to.include({ enabled: true });
    await change(cluster, inGuide({ '2026-03-01T10:15:00Z-000042': name })[1]);
    await cluster.untilHealthy();
    const read = () => client.raw.get('key').string().catch(String);
    await until('a client with no user to be refused', async () => /user name is empty/.test(await read()));
  });
});
