import { cpSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { issueClientCertificate } from '../src/pki/client-certificate.js';
import { operatorCredentials } from '../src/pki/operator-credentials.js';
import { opensslCa } from '../test/pki/openssl-cas.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { Keyspace } from './harness/keyspace.js';
import { ctlJson } from './harness/restoring.js';
import { until } from './harness/until.js';

describe("a cluster under a company's intermediate CAs, without their roots", function () {
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;

  it('says on both sides why it cannot form while one host has another CA', async () => {
    cluster = await create({ flags: ['--journal-interval=200ms'] });
    const { pkiDir } = cluster;
    const [a, b, c] = cluster.hosts;
    const foreign = path.join(cluster.dir, 'foreign');
    for (const [name, kind] of [
      ['manager', 'Ed25519'],
      ['peers', 'P-384'],
      ['clients', 'P-256'],
    ] as const)
      opensslCa(path.join(pkiDir, `etcd-${name}-ca`), kind, { intermediate: true });
    cpSync(pkiDir, foreign, { recursive: true });
    opensslCa(path.join(foreign, 'etcd-manager-ca'), 'RSA');
    cluster.adminCredentials = await operatorCredentials(pkiDir);
    const client = { pkiDir, role: 'etcd-client', commonName: 'test', validityMs: 86_400_000 } as const;
    cluster.etcdCredentials = await issueClientCertificate(client);

    c.flags = [`--pki-dir=${foreign}`];
    for (const host of cluster.hosts) host.start();
    for (const [host, other] of [
      [a, c],
      [c, b],
    ]) {
      const line = `cannot call ${other.name}: the TLS handshake with ${other.endpoint} failed: .*certificate`;
      await until(`${host.name} to log it`, () => expect(host.log()).to.match(new RegExp(line)));
    }
    const stranger = a.channel({ ...(await operatorCredentials(foreign)), ca: cluster.adminCredentials.ca });
    cluster.onClose(() => stranger.close());
    await stranger.settled(30_000);
    await until('a to log the caller', () =>
      expect(a.log()).to.include('its certificate is not from a CA in'),
    );
    await c.stop();
    c.flags = [];
  });

  it('forms, journals and restores, and doctor finds the certificates sound', async () => {
    await cluster.start();
    const keys = new Keyspace(cluster);
    await cluster.until('the first backup', ({ journal }) => journal?.restorableFrom);
    const revision = await keys.put('/kept');
    await keys.untilJournalled(await keys.put('/undone'));
    await ctlJson(cluster, 'restore', `--to-revision=${revision}`, '--yes');
    expect(await keys.values()).to.deep.equal({ '/kept': '/kept' });
    const { checks } = JSON.parse((await cluster.ctl('doctor', '-o', 'json')).stdout);
    expect(checks.find(({ check }) => check === 'certificates')).to.include({ result: 'ok' });
  });
});
