import { X509Certificate } from 'node:crypto';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { issueClientCertificate } from '../../src/pki/client-certificate.js';
import { listCertificates } from '../../src/pki/inventory.js';
import { operatorCredentials } from '../../src/pki/operator-credentials.js';
import { ANY_DAEMON_NAME, roleOf, VIEWER_ORGANIZATION } from '../../src/pki/roles.js';
import { fails } from '../store/contract.js';
import { DAY_MS, handshake, scratchPki } from './scratch-pki.js';

describe('client certificates', () => {
  const pki = scratchPki();
  const issue = (role, commonName = 'zoë') =>
    issueClientCertificate({ pkiDir: pki.dir, role, commonName, validityMs: DAY_MS });

  it('carry their role through a TLS handshake', async () => {
    const daemon = await pki.open({ etcdInsecure: true });
    await daemon.identify({ name: 'etcd-a', address: '127.0.0.1' });
    const subject = (credentials) => handshake(daemon.grpc(), credentials, ANY_DAEMON_NAME);
    const viewer = await subject(await issue('viewer'));
    expect(viewer.commonName).to.equal('zoë');
    expect(roleOf(viewer)).to.deep.equal({ role: 'viewer' });
    expect(roleOf(await subject(await issue('admin')))).to.deep.equal({ role: 'admin' });
    expect(roleOf(await subject(await operatorCredentials(pki.dir)))).to.deep.equal({ role: 'admin' });
  });

  it("never make a daemon of someone who takes a daemon's name", async () => {
    const commonName = 'etcd-manager-client-etcd-a';
    await fails(issue('admin', commonName), 'usage', 'reserved');
    await fails(issue('viewer', ` ${commonName}`), 'usage', 'reserved');
    await fails(issue('viewer', 'a\nb'), 'usage', 'control characters');
    expect(roleOf({ commonName, organizations: [VIEWER_ORGANIZATION] })).to.deep.equal({ role: 'viewer' });
  });

  it("are watched, with an early warning, and for etcd come from the clients' CA", async () => {
    const { cert } = await issue('etcd-client');
    const ca = new X509Certificate(readFileSync(pki.file('etcd-clients-ca.crt')));
    expect(new X509Certificate(cert).verify(ca.publicKey)).to.equal(true);
    const watchCerts = [pki.file('apiserver.crt'), pki.file('gone.crt')];
    writeFileSync(watchCerts[0], cert);
    const [soon, gone] = (await pki.open({ watchCerts })).expiries().filter(({ kind }) => kind === 'client');
    expect(soon.warning).to.include(`${watchCerts[0]} expires on 20`);
    expect(gone.warning).to.include(`${watchCerts[1]} does not exist`);
  });

  it('are listed with the CAs, each with its problem', async () => {
    writeFileSync(pki.file('viewer.crt'), (await issue('viewer')).cert);
    writeFileSync(pki.file('junk.crt'), 'junk');
    const rows = async (nowMs?) =>
      Object.fromEntries(
        (await listCertificates([pki.dir], nowMs)).map((row) => [row.path.slice(pki.dir.length + 1), row]),
      );
    const listed = await rows();
    expect(listed['viewer.crt']).to.deep.include({
      issuer: 'CN=etcd-manager-ca',
      usages: ['client'],
      problem: undefined,
    });
    expect(listed['etcd-peers-ca.crt']).to.deep.include({ usages: ['ca'], problem: undefined });
    expect(listed['junk.crt'].problem).to.include('no PEM certificate');
    expect((await rows(Date.now() + 2 * DAY_MS))['viewer.crt'].problem).to.include('expired on');
    copyFileSync(pki.file('etcd-peers-ca.crt'), pki.file('etcd-manager-ca.crt'));
    const swapped = await rows();
    expect(swapped['etcd-manager-ca.crt'].problem).to.include('does not match');
    expect(swapped['viewer.crt'].problem).to.include('not signed');
  });
});
