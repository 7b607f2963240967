import { cp, mkdir } from 'node:fs/promises';
import { expect } from 'chai';
import { firstRecord } from '../../src/cluster/record.js';
import { announce } from '../../src/options/host-registry.js';
import { readPause } from '../../src/store/control-files.js';
import { openStore } from '../../src/store/open.js';
import { swapRecord } from '../../src/store/record-object.js';
import { ctl, scratchDir, startCtl, tooWide } from './run-ctl.js';
import { member, ScriptedDaemon } from './scripted-daemon.js';

const DEGRADED = {
  health: 'degraded',
  summary: '1 of 3 voters is down',
  revision: 2n ** 60n,
  waitingFor:
    'etcd-c to come back; restarting another member now would lose quorum, so nothing else is changed',
  advice: ['start its host'],
  members: [
    member('etcd-a', { canStop: false, cannotStopReason: 'etcd-c is down', etcdLeader: true }),
    member('etcd-c', { healthy: false, state: `etcd failed: ${'open /a/long/path'.repeat(8)}` }),
  ],
};

describe('status, history and pause', () => {
  const scratch = scratchDir();
  let daemon;
  beforeEach(async () => {
    daemon = new ScriptedDaemon();
    daemon.set({});
    await daemon.start();
  });
  afterEach(() => daemon.stop());

  async function formedStore() {
    await cp('test/fixtures/kops/store', scratch.path('store'), { recursive: true });
    const store = await openStore(scratch.path('store'), { env: {} });
    const content = firstRecord({
      clusterName: 'etcd',
      clusterUid: 'uid',
      token: 'a'.repeat(22),
      voters: [{ name: 'etcd-z', diskId: 'disk' }],
      spec: { memberCount: 1, etcdVersion: '3.5.16' },
    });
    const history = [{ atMs: 0, leader: 'etcd-z', text: 'formed the cluster', attempts: 1 }];
    await swapRecord(
      store,
      { ...content, format: 1, term: 1, serial: 1, nonce: 'n', leader: 'etcd-z', history },
      undefined,
    );
    return store;
  }

  it('gives the verdict, the members, the wait and the advice, in 80 columns', async () => {
    daemon.set(DEGRADED);
    const { exit, stdout } = await ctl(`status ${daemon.flags}`);
    expect(exit).to.equal(3);
    expect(stdout).to.match(
      /^etcd is degraded: 1 of 3 voters is down\n\nMEMBER.*etcd-a +voter +3.5.16 +25 MB.*Waiting for.*start its host\n$/s,
    );
    expect(tooWide(stdout)).to.be.empty;
    const json = JSON.parse((await ctl(`-o json status ${daemon.flags}`)).stdout);
    expect(json).to.include({ health: 'degraded', revision: '1152921504606846976', operation: null });
  });

  it('takes whichever of several endpoints answers, and names the first if none does', async () => {
    const gone = new ScriptedDaemon();
    await gone.start();
    await gone.stop();
    const command = `status --insecure --endpoint 127.0.0.1:${gone.port},127.0.0.1:${daemon.port}`;
    expect((await ctl(command)).stdout).to.match(/^etcd is healthy/);
    await daemon.stop();
    const { exit, stdout } = await ctl(command);
    expect(exit).to.equal(4);
    expect(stdout).to.include(`127.0.0.1:${gone.port}`);
    expect((await ctl(`cancel ${daemon.flags}`)).stderr).to.match(
      /^error: cannot reach.*\nhint: +.*--endpoint/s,
    );
  });

  it("gives the store's error once", async () => {
    const store = { url: 's3://bucket', error: 'access denied' };
    for (const waitingFor of ['', 'the store: access denied']) {
      daemon.set({ store, waitingFor });
      expect((await ctl(`status ${daemon.flags}`)).stdout.match(/access denied/g)).to.have.length(1);
    }
  });

  it('uses colour only on a terminal without NO_COLOR', async () => {
    const shown = async (options) => (await ctl(`status ${daemon.flags}`, options)).stdout;
    expect(await shown({ tty: true })).to.include('\x1b[32mhealthy');
    expect(await shown({ tty: true, env: { NO_COLOR: '1' } })).not.to.include('\x1b');
    expect(await shown({})).not.to.include('\x1b');
  });

  it("never passes on the cluster's control characters", async () => {
    const text = 'a\x1b[2J\x9b\r\u202e';
    daemon.set({ summary: text, leader: text, warnings: [text], members: [member(text, { state: text })] });
    for (const format of ['text', 'json']) {
      const { stdout } = await ctl(`status -o ${format} ${daemon.flags}`);
      expect(stdout.replaceAll('\n', ''))
        .to.include('a\\u001b')
        .and.not.match(/[\p{Cc}\u202e]/u);
    }
  });

  it('answers --can-stop by exit status', async () => {
    daemon.set(DEGRADED);
    const ask = (name) => ctl(`status --can-stop ${name} ${daemon.flags}`);
    expect(await ask('etcd-c')).to.include({ exit: 0 });
    expect(await ask('etcd-a')).to.include({ exit: 1, stdout: 'etcd-a must not stop now: etcd-c is down\n' });
    expect(await ask('etcd-x')).to.include({ exit: 2 });
    daemon.set({ ...DEGRADED, members: [], summary: 'no volume yet' });
    expect((await ask('etcd-c')).stderr).to.contain('cannot tell whether etcd-c may stop: no volume yet');
    daemon.stop();
    expect(await ask('etcd-c')).to.include({ exit: 4 });
  });

  it('watches across a restart of the daemon', async () => {
    const watch = startCtl(`status --watch -o json ${daemon.flags}`);
    await watch.printed('"healthy"');
    daemon.stop();
    await watch.printed('"unavailable"');
    daemon.set(DEGRADED);
    await daemon.start();
    await watch.printed('"degraded"');
    watch.interrupt();
    const lines = (await watch.result).stdout.trim().split('\n');
    expect(lines.map((line) => JSON.parse(line).health)).to.deep.equal([
      'healthy',
      'unavailable',
      'degraded',
    ]);
  });

  it("needs no options on a member's host, and turns to the store when the daemon is down", async () => {
    const store = await formedStore();
    await announce(scratch.path('run'), {
      clusterName: 'etcd',
      endpoint: `127.0.0.1:${daemon.port}`,
      pkiDir: '/none',
      insecure: true,
      backupStore: store.url,
    });
    const onHost = (line) => ctl(`${line} --runtime-dir ${scratch.path('run')}`);
    expect(await onHost('status')).to.include({ exit: 0 });
    expect((await onHost('history')).stdout).to.include(
      '2026-03-01 10:15:00  etcd-a  added etcd-b (2 attempts)',
    );
    await onHost('pause --yes');
    expect(daemon.requests).to.deep.equal([{ paused: true }]);

    // Another store means another cluster, and an empty one most likely a slip.
    await mkdir(scratch.path('other'));
    expect(await onHost(`pause --backup-store ${scratch.path('other')}`)).to.include({ exit: 1 });
    expect(daemon.requests).to.have.length(1);

    daemon.stop();
    const { exit, stdout } = await onHost('status');
    expect(exit).to.equal(4);
    expect(stdout).to.match(/no daemon answers.*etcd-z +voter.*2026-12-25T11:01:33Z-000002/s);
    expect((await onHost('history')).stdout).to.include('formed the cluster');
    await onHost('pause');
    expect(await readPause(store)).to.be.true;
    await onHost('resume');
    expect(await readPause(store)).to.be.false;
  });

  it('says so when it knows of no daemon', async () => {
    const { exit, stdout } = await ctl('status');
    expect(exit).to.equal(4);
    expect(stdout).to.include('--endpoint');
  });
});
