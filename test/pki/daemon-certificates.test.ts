import { X509Certificate } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import tls from 'node:tls';
import { expect } from 'chai';
import { keptEtcdCertificates } from '../../src/pki/etcd-certificates.js';
import { ANY_DAEMON_NAME, roleOf, serverNameOf } from '../../src/pki/roles.js';
import { silentLog } from '../../src/runtime/log.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { fails } from '../store/contract.js';
import { DAY_MS, handshake, scratchPki } from './scratch-pki.js';

describe("a daemon's certificates", () => {
  const pki = scratchPki();
  const read = (file) => new X509Certificate(readFileSync(file));
  const asClient = ({ ca, clientCert, key }) => ({ ca, cert: clientCert, key });
  const request = (token = 'token') => ({
    dir: pki.file('volume', token),
    peerUrls: ['https://a.internal:2380'],
    clientUrls: ['https://[fd00::7]:4001', 'https://api.internal:4001'],
  });
  async function start(options?) {
    const daemon = await pki.open(options);
    await daemon.identify({ name: 'etcd-a', address: 'fd00::5' });
    return { daemon, files: await daemon.issueForEtcd(request()) };
  }
  async function until(condition) {
    for (const deadline = Date.now() + 30_000; !condition(); await delay(10))
      expect(Date.now()).to.be.below(deadline);
  }

  it("serves with no name, then under kOps' name with the same key", async () => {
    const daemon = await pki.open();
    expect(() => daemon.grpc()).to.throw('identify');
    await daemon.identify({ name: undefined, address: '10.0.0.5' });
    const nameless = daemon.grpc();
    expect(roleOf(await handshake(nameless, asClient(nameless), ANY_DAEMON_NAME)).role).to.equal('viewer');
    await fails(
      handshake(nameless, asClient(nameless), serverNameOf('etcd-a')),
      'ERR_TLS_CERT_ALTNAME_INVALID',
    );

    await daemon.identify({ name: 'etcd-a', address: '10.0.0.5' });
    const named = daemon.grpc();
    const caller = await handshake(named, asClient(named), serverNameOf('etcd-a'));
    expect(roleOf(caller)).to.deep.equal({ role: 'daemon', name: 'etcd-a' });
    expect(named.key).to.deep.equal(nameless.key);
    expect(read(pki.file('etcd-manager-server-etcd-a.crt')).checkIP('10.0.0.5')).to.equal('10.0.0.5');
  });

  it("gives etcd both usages, the host's address and the URLs' hosts", async () => {
    const { files } = await start();
    expect(files.peer.certFile).to.equal(pki.file('volume/token/peers/me.crt'));
    expect(files.client.keyFile).to.equal(pki.file('volume/token/clients/server.key'));
    for (const [{ certFile, caFile }, ca] of [
      [files.peer, 'peers'],
      [files.client, 'clients'],
    ]) {
      const certificate = read(certFile);
      expect(readFileSync(caFile)).to.deep.equal(readFileSync(pki.file(`etcd-${ca}-ca.crt`)));
      expect(certificate.verify(read(caFile).publicKey)).to.equal(true);
      expect(certificate.keyUsage).to.have.members(['1.3.6.1.5.5.7.3.1', '1.3.6.1.5.5.7.3.2']);
      for (const ip of ['fd00::5', '127.0.0.1', '::1']) expect(certificate.checkIP(ip)).to.equal(ip);
      for (const host of ['etcd-a', 'a.internal']) expect(certificate.checkHost(host)).to.equal(host);
    }
    expect(read(files.client.certFile).checkIP('fd00::7')).to.equal('fd00::7');
  });

  it('replaces expired certificates at a start, keeping good keys and replacing damaged ones', async () => {
    const first = await start();
    const peerKey = readFileSync(first.files.peer.keyFile);
    writeFileSync(first.files.client.keyFile, 'damaged');
    pki.skewMs = 200 * DAY_MS;
    const { daemon, files } = await start();
    expect(daemon.grpc().key).to.deep.equal(first.daemon.grpc().key);
    expect(readFileSync(files.peer.keyFile)).to.deep.equal(peerKey);
    expect(readFileSync(files.client.keyFile)).to.deep.equal(peerKey);
    expect(Date.parse(read(files.peer.certFile).validTo)).to.be.above(Date.now() + 299 * DAY_MS);
    expect(daemon.expiries().filter(({ warning }) => warning)).to.deep.equal([]);
  });

  it("lets etcd keep the volume's certificates only while they are valid, and of today's CAs", async () => {
    const { daemon, files } = await start();
    const kept = (nowMs, changed = {}) =>
      keptEtcdCertificates(request().dir, { ...daemon.authorities, ...changed }, nowMs);
    expect([...(await kept(Date.now())).keys()]).to.deep.equal([files.peer.certFile, files.client.certFile]);
    expect(await kept(Date.now() + 101 * DAY_MS)).to.equal(undefined);
    const { peers, clients } = daemon.authorities;
    expect(await kept(Date.now(), { peers: { ...peers, signer: clients.signer } })).to.equal(undefined);
    const bundle = Buffer.concat([peers.bundle, clients.bundle]);
    expect(await kept(Date.now(), { peers: { ...peers, bundle } })).to.equal(undefined);
  });

  it('warns as a CA nears its end, and issues nothing that outlives it', async () => {
    pki.skewMs = 950 * DAY_MS;
    const { daemon, files } = await start();
    expect(read(files.peer.certFile).validTo).to.equal(read(files.peer.caFile).validTo);
    const warnings = daemon.expiries().flatMap(({ warning }) => warning ?? []);
    expect(warnings).to.have.length(3);
    expect(warnings[0]).to.include(`${pki.file('etcd-manager-ca.crt')} expires on 20`);
    pki.skewMs = 1001 * DAY_MS;
    await fails(daemon.issueForEtcd(request()), 'refused', 'expired on');
  });

  it('picks up a changed bundle on renewal', async () => {
    const { daemon, files } = await start();
    appendFileSync(pki.file('etcd-peers-ca.crt'), readFileSync(pki.file('etcd-clients-ca.crt')));
    await daemon.renew();
    expect(readFileSync(files.peer.caFile)).to.deep.equal(readFileSync(pki.file('etcd-peers-ca.crt')));
  });

  it("lets go of an earlier epoch's certificates, and of a directory that was removed", async () => {
    const { daemon } = await start();
    const reported = (token) => daemon.expiries().filter(({ path }) => path.includes(`/${token}/`));
    await daemon.issueForEtcd(request('restored'));
    expect(reported('token')).to.deep.equal([]);
    expect(reported('restored')).to.have.length(2);
    rmSync(request('restored').dir, { recursive: true });
    await daemon.renew();
    expect(existsSync(request('restored').dir)).to.equal(false);
    expect(reported('restored')).to.deep.equal([]);
  });

  it('renews by itself at half time, goes on while a CA file is broken, and says so once', async () => {
    const errors = [];
    const startMs = Date.now();
    let wake;
    const { daemon } = await start({
      log: { ...silentLog, error: (line) => errors.push(line) },
      clock: {
        monotonicMs: () => 0,
        wallMs: () => startMs + pki.skewMs,
        after(_, callback) {
          wake = callback;
          return () => {};
        },
      },
    });
    let renewals = 0;
    daemon.onRenewed(() => renewals++);
    const stop = new AbortController();
    const running = daemon.keepFresh(stop.signal);
    async function renewalsByDay(day) {
      pki.skewMs = day * DAY_MS;
      const last = wake;
      wake();
      await until(() => wake !== last);
      return renewals;
    }
    expect(await renewalsByDay(49)).to.equal(0);
    expect(await renewalsByDay(51)).to.equal(1);
    const good = readFileSync(pki.file('etcd-peers-ca.crt'));
    writeFileSync(pki.file('etcd-peers-ca.crt'), '');
    expect(await renewalsByDay(102)).to.equal(2);
    expect(await renewalsByDay(103)).to.equal(3);
    writeFileSync(pki.file('etcd-peers-ca.crt'), good);
    expect(await renewalsByDay(104)).to.equal(4);
    expect(await renewalsByDay(105)).to.equal(4);
    expect(await renewalsByDay(10), 'after the clock is set back').to.equal(5);
    expect(errors).to.have.length(1);
    expect(errors[0]).to.include('etcd-peers-ca.crt');
    stop.abort();
    await running;
  });

  it('works where it cannot save its own certificates', async () => {
    mkdirSync(pki.file('etcd-manager-server-etcd-a.key'));
    const grpc = (await start()).daemon.grpc();
    expect(roleOf(await handshake(grpc, asClient(grpc), serverNameOf('etcd-a'))).role).to.equal('daemon');
  });

  it('needs no CA with TLS off', async () => {
    const { daemon, files } = await start({ pkiDir: pki.file('none'), insecure: true, etcdInsecure: true });
    expect([files, daemon.grpc(), daemon.etcdClient(), ...daemon.expiries()]).to.deep.equal([
      undefined,
      undefined,
      undefined,
    ]);
  });

  it('is accepted by etcd, which serves a renewed certificate with no restart', async () => {
    const { daemon, files } = await start();
    const etcd = await startPlainEtcd({ tls: files.client });
    async function servedSerial() {
      const { hostname: host, port } = new URL(etcd.url);
      const socket = tls.connect({ ...daemon.etcdClient(), host, port, servername: 'etcd-a' });
      await once(socket, 'secureConnect');
      const { serialNumber } = socket.getPeerCertificate();
      socket.write('GET /version HTTP/1.0\r\n\r\n');
      expect(String(await once(socket, 'data'))).to.include('200 OK');
      socket.destroy();
      return serialNumber;
    }
    try {
      const before = await servedSerial();
      await daemon.renew();
      expect(await servedSerial())
        .to.equal(read(files.client.certFile).serialNumber)
        .and.not.equal(before);
    } finally {
      await etcd.stop();
    }
  });
});
