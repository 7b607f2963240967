import { appendFileSync, readFileSync } from 'node:fs';
import { expect } from 'chai';
import { watchChanges } from '../../src/journal/watch.js';
import { conditionOf } from '../../src/cluster/condition.js';
import { checkCertificates } from '../../src/ctl/doctor/setup-checks.js';
import { EtcdClient } from '../../src/etcd/client.js';
import { StatusServiceService as STATUS } from '../../src/generated/etcdmanager/v1/status.js';
import { probeEtcd } from '../../src/member/probe.js';
import { readAuthority } from '../../src/pki/authority.js';
import { issue } from '../../src/pki/issue.js';
import { keyPem, readCertificates } from '../../src/pki/pem.js';
import { newQuickKey } from '../../src/runtime/x509.js';
import { issueClientCertificate } from '../../src/pki/client-certificate.js';
import { cleanBundle, cleanClientPair } from '../../src/pki/given-tls.js';
import { initAuthorities } from '../../src/pki/init.js';
import { listCertificates } from '../../src/pki/inventory.js';
import { operatorCredentials } from '../../src/pki/operator-credentials.js';
import { ANY_DAEMON_NAME } from '../../src/pki/roles.js';
import { DaemonChannel } from '../../src/api/channel.js';
import { isFailedHandshake } from '../../src/api/grpc-errors.js';
import { serverCredentials } from '../../src/api/server-credentials.js';
import { RpcServer } from '../../src/api/server.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { until } from '../archive/workbench.js';
import { loopbackAddress, startPlainEtcd } from '../parts/plain-etcd.js';
import { fails } from '../store/contract.js';
import { opensslCa } from './openssl-cas.js';
import { DAY_MS, scratchPki } from './scratch-pki.js';

describe('CAs that others made', () => {
  const pki = scratchPki();
  const cleanUps = [];
  afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

  async function daemon() {
    const certificates = await pki.open();
    await certificates.identify({ name: 'etcd-a', address: '127.0.0.1' });
    const turnedAway = [];
    const server = new RpcServer(serverCredentials(certificates), (...told) =>
      turnedAway.push(told.join(': ')),
    );
    server.unary(STATUS.getTime, 'admin', async () => ({ time: 'now' }));
    const endpoint = `${loopbackAddress()}:8000`;
    await server.listen(endpoint);
    cleanUps.push(() => server.close());
    const call = (tls) => {
      const channel = new DaemonChannel({ endpoint, tls: { serverName: ANY_DAEMON_NAME, ...tls } });
      return channel.call(STATUS.getTime, {}, { timeoutMs: 20_000 }).finally(() => channel.close());
    };
    return { certificates, call, turnedAway };
  }

  for (const [kind, intermediate] of [
    ['P-256', false],
    ['P-256', true],
    ['P-384', true],
    ['P-521', false],
    ['Ed25519', false],
    ['Ed25519', true],
    ['RSA', true],
  ] as const) {
    it(`serve a daemon and etcd: ${kind}${intermediate ? ', an intermediate without its root' : ''}`, async () => {
      for (const name of ['manager', 'clients'])
        opensslCa(pki.file(`etcd-${name}-ca`), kind, { intermediate });
      const { certificates, call } = await daemon();
      expect(await call(await operatorCredentials(pki.dir))).to.deep.equal({ time: 'now' });

      const files = await certificates.issueForEtcd({
        dir: pki.file('member'),
        peerUrls: [],
        clientUrls: [],
      });
      const etcd = await startPlainEtcd({ tls: files.client });
      const tls = { ...certificates.etcdClient(), serverName: 'etcd-a' };
      const client = new EtcdClient({ url: etcd.url, tls });
      cleanUps.push(() => client.close(), etcd.stop);
      await client.raw.put('key').value('value');
      expect(await client.versions()).to.have.property('cluster');
      const watch = watchChanges(client, { after: 1n, clock, signal: new AbortController().signal });
      expect((await watch.next()).value[0].revision).to.equal(2n);
      await watch.return(undefined);
      expect((await listCertificates([pki.dir])).filter(({ problem }) => problem)).to.deep.equal([]);
    });
  }

  for (const [kind, extension, cause] of [
    ['Ed448', undefined, 'a key of the kind ed448'],
    ['secp256k1', undefined, 'a key of the kind secp256k1'],
    ['RSA-512', undefined, 'key too'],
    ['P-256', 'keyUsage=digitalSignature', 'is not a CA certificate'],
    ['P-256', 'extendedKeyUsage=serverAuth', 'may not sign client certificates'],
    ['P-256', 'nameConstraints=critical,permitted;DNS:example.com', 'name constraints must allow localhost'],
    // It excludes the directory name O=E.
    ['P-256', 'nameConstraints=critical,DER:3014a1123010a40e300c310a3008060355040a0c0145', 'such as dirName'],
    ['compressed', undefined, 'an EC key in compressed form'],
    ['explicit', undefined, 'an EC key with explicit curve parameters'],
    ['P-256', '1.2.3.4=critical,DER:05:00', 'unhandled critical extension'],
  ] as const) {
    it(`are refused by the daemon, doctor and certs init alike: ${extension ?? kind}`, async () => {
      opensslCa(pki.file('etcd-peers-ca'), kind, {
        intermediate: true,
        extensions: extension && [extension],
      });
      for (const use of [
        pki.open,
        () => checkCertificates(pki.dir, undefined, undefined),
        () => initAuthorities(pki.dir),
      ])
        await fails(use(), 'refused', pki.file('etcd-peers-ca.crt'), cause);
    });
  }

  it("are tried with the host's real names, at a start, at a renewal and by doctor", async () => {
    const request = { dir: pki.file('member'), peerUrls: ['https://a.corp.test:2380'], clientUrls: [] };
    const identity = { name: 'etcd-a', address: '10.0.0.1' };
    const open = async () => {
      const certificates = await pki.open();
      await certificates.identify(identity);
      return certificates;
    };
    const running = await open();
    const { peer } = await running.issueForEtcd(request);
    const trusted = readFileSync(peer.caFile);
    const exclude = (name) =>
      opensslCa(pki.file('etcd-peers-ca'), 'P-256', {
        extensions: [`nameConstraints=critical,excluded;${name}`],
      });
    const said = ['refused', pki.file('etcd-peers-ca.crt'), 'name constraints must allow etcd-a'] as const;
    for (const name of ['DNS:corp.test', 'IP:10.0.0.0/255.0.0.0']) {
      exclude(name);
      await fails((await open()).tryFor(request), ...said, 'a.corp.test, 10.0.0.1');
      await fails(running.renew(), ...said);
      expect(readFileSync(peer.caFile)).to.eql(trusted);
    }
    await fails(
      checkCertificates(pki.dir, { name: 'etcd-a', endpoint: '10.0.0.1:8000' }, undefined),
      ...said,
    );
    exclude('DNS:other.test');
    await (await open()).tryFor(request);
  });

  it('do not sign while the running etcd rejects them', async () => {
    const { certificates } = await daemon();
    const env = {};
    const request = { dir: pki.file('member'), peerUrls: [], clientUrls: [], runningEnv: () => env };
    const { client: files } = await certificates.issueForEtcd(request);
    const etcd = await startPlainEtcd({ tls: files });
    cleanUps.push(etcd.stop);
    Object.assign(env, {
      ETCD_LISTEN_CLIENT_URLS: etcd.url,
      ETCD_CERT_FILE: files.certFile,
      ETCD_KEY_FILE: files.keyFile,
    });
    await certificates.renew();
    opensslCa(pki.file('etcd-clients-ca'), 'P-256');
    await fails(certificates.renew(), 'refused', 'the running etcd rejects', pki.file('etcd-clients-ca.crt'));
    const client = new EtcdClient({
      url: etcd.url,
      tls: { ...certificates.etcdClient(), serverName: 'etcd-a' },
    });
    cleanUps.push(() => client.close());
    expect(await client.linearizableRevision()).to.equal(1n);
  });

  it('lend no trust to the root in their file', async () => {
    const root = pki.file('root');
    for (const name of ['clients', 'manager']) {
      opensslCa(pki.file(`etcd-${name}-ca`), 'P-256', { intermediate: true, root });
      appendFileSync(pki.file(`etcd-${name}-ca.crt`), readFileSync(`${root}.crt`));
    }
    const { certificates, call } = await daemon();
    const ours = await operatorCredentials(pki.dir);
    expect(await call(ours)).to.deep.equal({ time: 'now' });
    const ca = await readAuthority({ certFile: `${root}.crt`, keyFile: `${root}.key` }, Date.now());
    const key = newQuickKey();
    const { pem } = issue(ca, { commonName: 'printer', usages: ['client'] }, key, {
      nowMs: Date.now(),
      validityMs: DAY_MS,
    });
    expect(
      isFailedHandshake(await call({ ca: ours.ca, cert: pem, key: keyPem(key) }).catch((error) => error)),
    ).to.equal(true);
    const { client } = await certificates.issueForEtcd({
      dir: pki.file('member'),
      peerUrls: [],
      clientUrls: [],
    });
    expect((await readCertificates(client.caFile)).map(({ subject }) => subject)).to.eql([
      'O=Example Ltd\nCN=etcd-clients-ca',
    ]);
  });

  it('give the reason for a failed handshake, at the end that knows it', async () => {
    const { call, turnedAway } = await daemon();
    const ours = await operatorCredentials(pki.dir);
    opensslCa(pki.file('etcd-manager-ca'), 'P-256');
    const theirs = await operatorCredentials(pki.dir);
    for (const [tls, reason] of [
      [theirs, /handshake with .* failed: .*certificate/],
      [{ ...ours, serverName: 'etcd-manager-server-etcd-b' }, /failed: .*altnames/],
      [{ ...theirs, ca: ours.ca }, /failed: it hung up/],
    ]) {
      const error = await call(tls).catch((caught) => caught);
      expect(error.message).to.match(reason);
      expect(isFailedHandshake(error)).to.equal(true);
    }
    await until(() => turnedAway.length > 0);
    expect(turnedAway.at(-1)).to.match(/^127\.[\d.]+: its certificate is not from a CA in this host's/);
  });

  it("give the reason when etcd rejects its daemon's certificate, as the member's condition", async () => {
    const { certificates } = await daemon();
    const files = await certificates.issueForEtcd({ dir: pki.file('member'), peerUrls: [], clientUrls: [] });
    const etcd = await startPlainEtcd({ tls: files.client });
    const tls = { ...(await operatorCredentials(pki.dir)), ca: certificates.etcdClient().ca };
    const client = new EtcdClient({ url: etcd.url, tls: { ...tls, serverName: 'etcd-a' } });
    cleanUps.push(() => client.close(), etcd.stop);
    const process = { phase: 'running' };
    // With TLS 1.3, etcd's reset of the connection can overtake its alert.
    await until(async () => {
      const probe = await probeEtcd({ client: () => client, state: () => process });
      const report = { disk: { holds: 'member' }, process, probe, jobs: [] };
      return /the TLS handshake failed: .*alert/.test(conditionOf({ report }));
    });
  });

  it("read a client's files however they were saved, and name the fault of a pair that cannot work", async () => {
    const request = { pkiDir: pki.dir, role: 'etcd-client', commonName: 'a', validityMs: DAY_MS } as const;
    const { ca, cert, key } = await issueClientCertificate(request);
    const given = (pem, what = 'FILE') => ({ what, text: `\ufeff${pem}`.replaceAll('\n', ' \r\n  ') });
    expect(cleanBundle(given(ca))).to.deep.equal(ca);
    expect(cleanClientPair(given(ca + cert), given(key), Date.now())).to.deep.equal({
      cert: Buffer.concat([cert, ca]),
      key,
    });
    const other = given(readFileSync(pki.file('etcd-peers-ca.key')), 'KEY');
    expect(() => cleanClientPair(given(cert), other, Date.now())).to.throw('KEY is not the key of FILE');
    expect(() => cleanClientPair(given(cert), given(key), Date.now() + 2 * DAY_MS)).to.throw('FILE expired');
    const { serverCert, key: serverKey } = (await daemon()).certificates.grpc();
    expect(() => cleanClientPair(given(serverCert), given(serverKey), Date.now())).to.throw(
      'may not be used by a client',
    );
  });
});
