import { X509Certificate } from 'node:crypto';
import { cp, readFile, stat, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { ServerCredentials } from '@grpc/grpc-js';
import { expect } from 'chai';
import { announce } from '../../src/options/host-registry.js';
import { DaemonCertificates } from '../../src/pki/daemon-certificates.js';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog } from '../../src/runtime/log.js';
import { ctl, scratchDir, tooWide } from './run-ctl.js';
import { ScriptedDaemon } from './scripted-daemon.js';

describe('certs', () => {
  const scratch = scratchDir();
  const run = (line) => ctl(`${line} --pki-dir ${scratch.path('pki')}`);

  it('makes the CAs once, and shows them and their faults', async () => {
    expect(await run('certs show')).to.include({ exit: 1 });
    expect(JSON.parse((await run('certs init -o json')).stdout).created).to.have.length(3);
    expect(JSON.parse((await run('certs init -o json')).stdout).kept).to.have.length(3);
    const shown = await run('certs show');
    expect(shown.exit).to.equal(0);
    expect(shown.stdout).to.include('etcd-peers-ca (ca)');
    expect(tooWide(shown.stdout)).to.be.empty;
    await writeFile(scratch.path('pki', 'etcd-peers-ca.crt'), 'not a certificate');
    expect(await run('certs show')).to.include({ exit: 3 });
  });

  it("copies kubeadm's etcd CA, never Kubernetes' own, and replaces none", async () => {
    const from = (dir) => run(`certs init --from-kubeadm ${scratch.path(dir)}`);
    await ctl(`certs init --pki-dir ${scratch.path('old')}`);
    const copy = (name, file) =>
      cp(scratch.path('old', name + path.extname(file)), scratch.path('kube/pki', file));
    for (const file of ['ca.crt', 'ca.key']) await copy('etcd-peers-ca', file);
    expect((await from('kube/pki')).stderr).to.include('holds no etcd/ca.crt');
    await copy('etcd-clients-ca', 'etcd/ca.crt');
    expect((await from('kube/pki')).stderr).to.include('ca.key does not exist');
    await copy('etcd-clients-ca', 'etcd/ca.key');
    for (const dir of ['kube', 'kube/pki', 'kube/pki/etcd/'])
      expect(await from(dir), dir).to.include({ exit: 0 });
    expect(await readFile(scratch.path('pki/etcd-clients-ca.crt'))).to.deep.equal(
      await readFile(scratch.path('kube/pki/etcd/ca.crt')),
    );
    for (const file of ['etcd/ca.crt', 'etcd/ca.key']) await copy('etcd-peers-ca', file);
    expect((await from('kube')).stderr).to.include('is another CA than');
  });

  it("shows the certificates that this host's daemon watches", async () => {
    await run('certs init');
    await run(`certs issue --role etcd-client --name apiserver --out-dir ${scratch.dir}`);
    await announce(scratch.path('run'), {
      clusterName: 'etcd',
      endpoint: '127.0.0.1:1',
      pkiDir: scratch.path('pki'),
      insecure: false,
      backupStore: scratch.path('store'),
      watchCerts: [scratch.path('apiserver.crt')],
    });
    const { exit, stdout } = await ctl(`certs show --runtime-dir ${scratch.path('run')}`);
    expect(exit).to.equal(0);
    expect(stdout).to.include('CN=apiserver (client)');
  });

  it('issues a certificate that reaches a daemon, as the CA itself does, and replaces no file', async () => {
    await run('certs init');
    const issue = `certs issue --role viewer --name alice --out-dir ${scratch.dir} -o json`;
    const { cert, key, cacert } = JSON.parse((await run(issue)).stdout);
    expect(new X509Certificate(await readFile(cert)).subject)
      .to.include('CN=alice')
      .and.include('viewers');
    expect((await stat(key)).mode & 0o777).to.equal(0o600);
    expect((await run(issue)).stderr).to.include('exists already');

    const own = await DaemonCertificates.open({
      pkiDir: scratch.path('pki'),
      validityMs: 3_600_000,
      insecure: false,
      etcdInsecure: true,
      watchCerts: [],
      clock: systemClock,
      log: silentLog,
    });
    await own.identify({ name: 'etcd-a', address: '127.0.0.1' });
    const [ca, serverKey, serverCert] = await Promise.all(
      ['ca.crt', 'server-etcd-a.key', 'server-etcd-a.crt'].map((file) =>
        readFile(scratch.path('pki', `etcd-manager-${file}`)),
      ),
    );
    const daemon = new ScriptedDaemon();
    daemon.set({});
    await daemon.start(
      ServerCredentials.createSsl(ca, [{ private_key: serverKey, cert_chain: serverCert }], true),
    );
    try {
      const status = `status --endpoint 127.0.0.1:${daemon.port}`;
      expect(await run(status)).to.include({ exit: 0 });
      expect(await ctl(`${status} --cert ${cert} --key ${key} --cacert ${cacert}`)).to.include({ exit: 0 });
      const otherKey = scratch.path('pki', 'etcd-peers-ca.key');
      expect((await ctl(`${status} --cert ${cert} --key ${otherKey} --cacert ${cacert}`)).stderr).to.include(
        'is not the key of',
      );
    } finally {
      daemon.stop();
    }
  });
});
