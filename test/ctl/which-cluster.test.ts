import { cpSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { expect } from 'chai';
import { announce } from '../../src/options/host-registry.js';
import { DaemonCertificates } from '../../src/pki/daemon-certificates.js';
import { readCertificates } from '../../src/pki/pem.js';
import { serverCredentials } from '../../src/api/server-credentials.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { silentLog as log } from '../../src/runtime/log.js';
import { opensslCa } from '../pki/openssl-cas.js';
import { ctl, scratchDir } from './run-ctl.js';
import { ScriptedDaemon } from './scripted-daemon.js';

describe('which cluster a command acts on', () => {
  const scratch = scratchDir();
  const daemons = {};
  const run = (line) => ctl(`${line} --runtime-dir ${scratch.path('run')}`);
  const storeOf = (name) => scratch.path(`store-${name}`);
  const controlFiles = (name) => readdirSync(`${storeOf(name)}/control`);
  /** Each of kOps' pods has its own CA at the same path. */
  const enterPod = (name) => cpSync(scratch.path(`pki-${name}`), scratch.path('pki'), { recursive: true });

  async function tell(clusterName, more = {}) {
    const [ca] = await readCertificates(scratch.path(`pki-${clusterName}/etcd-manager-ca.crt`));
    await announce(scratch.path('run'), {
      clusterName,
      endpoint: `127.0.0.1:${daemons[clusterName].port}`,
      pkiDir: scratch.path('pki'),
      authorities: [ca.fingerprint256],
      insecure: false,
      backupStore: storeOf(clusterName),
      ...more,
    });
  }

  beforeEach(async () => {
    for (const name of ['etcd', 'etcd-events']) {
      const pkiDir = scratch.path(`pki-${name}`);
      mkdirSync(pkiDir);
      opensslCa(`${pkiDir}/etcd-manager-ca`, 'P-256');
      const settings = { pkiDir, validityMs: 1e9, insecure: false, etcdInsecure: true, watchCerts: [] };
      const certificates = await DaemonCertificates.open({ ...settings, clock, log });
      await certificates.identify({ name: undefined, address: '127.0.0.1' });
      daemons[name] = new ScriptedDaemon();
      daemons[name].set({ clusterName: name, store: { url: storeOf(name) } });
      await daemons[name].start(serverCredentials(certificates));
      await ctl(`configure-cluster --backup-store ${storeOf(name)} --etcd-version 3.5.16`);
      await tell(name);
    }
  });
  afterEach(() => Object.values(daemons).forEach((daemon) => daemon.stop()));

  async function refused(line, words) {
    const { exit, stderr } = await run(line);
    expect(stderr, line).to.match(words);
    expect(exit, line).not.to.equal(0);
    for (const name of Object.keys(daemons))
      expect([daemons[name].requests, controlFiles(name)], line).to.deep.equal([[], ['etcd-cluster-spec']]);
  }

  it("is the one whose CA the pod has, also while that pod's daemon is down", async () => {
    for (const name of ['etcd-events', 'etcd']) {
      enterPod(name);
      expect(await run('pause')).to.include({ exit: 0, stderr: '' });
      expect(daemons[name].requests).to.have.length(1);
      expect((await run('list-commands')).stdout).to.equal(`Backup Store: ${storeOf(name)}\n`);
    }
    enterPod('etcd-events');
    daemons['etcd-events'].stop();
    expect((await run('pause')).stderr).to.include('using the store instead');
    expect([controlFiles('etcd').length, controlFiles('etcd-events').length]).to.deep.equal([1, 2]);
  });

  it("is never another pod's, whether it is named or the only one that has started", async () => {
    enterPod('etcd-events');
    const mismatch = /is not the CA of this host's daemon of the cluster etcd\n/;
    await refused('pause --cluster-name etcd', mismatch);
    rmSync(scratch.path('run/etcd-events.json'));
    for (const line of ['pause', 'restore-backup a', 'configure-cluster --member-count 3'])
      await refused(line, mismatch);
  });

  it('does not pass to another cluster of the host because its CA files were replaced', async () => {
    enterPod('etcd-events');
    await tell('etcd-events', { pkiDir: scratch.path('pki-etcd-events') });
    await refused('pause', /not the CA of this host's daemon of the cluster etcd\n/);
  });

  it('is not reached through its store after a failed handshake', async () => {
    enterPod('etcd-events');
    await tell('etcd', { authorities: undefined });
    for (const line of [
      'pause --cluster-name etcd',
      `pause --backup-store ${storeOf('etcd')}`,
      'status',
      'backup list',
    ])
      await refused(line, /the TLS handshake with .* failed/);
  });

  it("is this host's for a command that reads only its files", async () => {
    enterPod('etcd');
    const shown = await run(`certs show --endpoint 127.0.0.1:${daemons.etcd.port}`);
    expect(shown.stdout).to.include(scratch.path('pki/etcd-manager-ca.crt'));
    await refused('certs show --endpoint 127.0.0.1:1', /does not take --endpoint/);
  });

  it('must be the same for --endpoint, --cluster-name and --backup-store', async () => {
    const main = `--endpoint 127.0.0.1:${daemons.etcd.port} --pki-dir ${scratch.path('pki-etcd')}`;
    await refused(
      `pause ${main} --cluster-name etcd-events`,
      /belongs to the cluster etcd, not to etcd-events/,
    );
    await refused(
      `cancel -y ${main} --backup-store ${storeOf('etcd-events')}`,
      /has the store .*store-etcd, not/,
    );
    const listed = await run(`backup list ${main} --backup-store ${storeOf('etcd-events')}`);
    expect(listed.stderr).to.match(/using the store instead\n.*holds no backup/);
    expect(
      await run(`pause ${main} --cluster-name etcd --backup-store file://${storeOf('etcd')}/`),
    ).to.include({ exit: 0 });
  });
});
