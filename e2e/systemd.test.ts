import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { run } from '../scripts/command.js';
import { stageRelease } from '../scripts/packaging/release-files.js';
import { DEFAULT_ETCD, needs } from '../test/parts/needs.js';
import { ETCD_BIN_DIR } from '../test/parts/programs.js';
import { until } from './harness/until.js';
import { bootSystemdHost } from './hosts/systemd-host.js';

const UNIT = 'etcd-manager@main';
const DROP_IN = `etc/systemd/system/${UNIT}.service.d/test.conf`;
const [PKI, STORE, VOLUME] = ['/etc/etcd-manager/pki/main', 'file:///var/lib/store', '/mnt/volume'];

const STATIC_CONFIG = JSON.stringify({
  etcdVersion: DEFAULT_ETCD,
  nodes: [{ id: 'events-0', ip: ['127.0.0.1'] }],
});

/** The lines of docs/guides/install.md. */
const INSTALL = `
  ln -s /opt/etcd-manager/bin/etcd-manager /opt/etcd-manager/bin/etcd-manager-ctl /usr/local/bin/
  cp /opt/etcd-manager/systemd/*.service /etc/systemd/system/`;

const files = (disk) => ({
  'etc/hosts': '127.0.0.1 localhost',
  'etc/etcd-manager/main.env': `DAEMON_FLAGS="--cluster-name=etcd --name=etcd-a --address=127.0.0.1 \\
    --peers=etcd-a=127.0.0.1 --data-dir=${VOLUME} --pki-dir=${PKI} --backup-store=${STORE}"
    NODE_OPTIONS=--require=/hang.cjs`,
  // A second cluster, on a disk that someone else has mounted.
  'mnt/disks/events-0/mnt/.keep': '',
  'etc/etcd-manager/events.env': `DAEMON_FLAGS="--cluster-name=etcd-events --volume-provider=external \\
    --volume-tag=events- --address=127.0.0.1 --pki-dir=${PKI} --backup-store=file:///var/lib/events \\
    --grpc-port=3997 --peer-urls=https://__address__:2381 --client-urls=https://__address__:4002 \\
    --quarantine-client-urls=https://__address__:3995 --config=/etc/etcd-manager/events.yaml"`,
  'etc/etcd-manager/events.yaml': `static-config: '${STATIC_CONFIG}'`,
  // Blocks the event loop for good, as a bug would. A stopped process would not do: systemd wakes it.
  'hang.cjs': `process.on('SIGURG', () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0));`,
  // Formats and mounts under the unit's own restrictions, as the daemon does with a cloud volume.
  [DROP_IN]: `[Service]
    WatchdogSec=12
    ExecStartPre=sh -c 'mountpoint -q ${VOLUME} || { mkfs.ext4 -q ${disk} && mount --mkdir ${disk} ${VOLUME}; }'`,
});

describe('the systemd unit', function () {
  needs('root', 'nspawn', 'node 24', 'etcdutl');
  this.timeout(180_000);
  let dir, disk, host;

  const show = (property, unit = UNIT) =>
    host.run('systemctl', 'show', '--value', `--property=${property}`, unit);
  const signalDaemon = (signal) =>
    host.run('systemctl', 'kill', '--kill-who=main', `--signal=${signal}`, UNIT);
  const etcdPid = () => host.run('pidof', 'etcd').catch(() => 'none');
  const healthy = (unit = UNIT) =>
    until('a healthy cluster', async () => expect(await show('StatusText', unit)).to.match(/healthy/), {
      everyMs: 300,
    });

  async function keepsEtcdAcross(event) {
    const [daemon, etcd] = [await show('MainPID'), await etcdPid()];
    await event();
    await until('a new daemon', async () => {
      expect(await show('MainPID')).not.to.be.oneOf([daemon, '0']);
      return expect(await show('SubState')).to.equal('running');
    });
    await healthy();
    await until('the ctl to agree', () => host.run('etcd-manager-ctl', 'status'));
    expect(await etcdPid()).to.equal(etcd);
  }

  async function stopEndsBoth() {
    await host.run('systemctl', 'stop', UNIT);
    expect(await show('MainPID')).to.equal('0');
    await until('etcd to stop', async () => expect(await etcdPid()).to.equal('none'));
  }

  before(async () => {
    dir = await mkdtemp(path.join(tmpdir(), 'systemd-'));
    await stageRelease(path.join(dir, 'release'));
    await run('truncate', ['--size=512M', path.join(dir, 'disk')]);
    disk = (await run('losetup', ['--find', '--show', path.join(dir, 'disk')])).trim();
    host = await bootSystemdHost(dir, {
      '/opt/etcd-manager': path.join(dir, 'release'),
      [`/opt/etcd-v${DEFAULT_ETCD}`]: path.join(ETCD_BIN_DIR, `etcd-v${DEFAULT_ETCD}`),
      [disk]: disk,
    });
    for (const [name, text] of Object.entries(files(disk))) {
      await mkdir(path.dirname(path.join(host.root, name)), { recursive: true });
      await writeFile(path.join(host.root, name), `${text}\n`);
    }
    await host.run('sh', '-ec', `${INSTALL}\nmkdir /var/lib/store /var/lib/events`);
    await host.run('etcd-manager-ctl', 'certs', 'init', `--pki-dir=${PKI}`);
    const spec = ['--member-count=1', `--etcd-version=${DEFAULT_ETCD}`];
    await host.run('etcd-manager-ctl', 'configure-cluster', `--backup-store=${STORE}`, ...spec);
  });

  beforeEach(async () => {
    await host.run('systemctl', 'start', UNIT);
    await healthy();
    expect(await etcdPid()).to.match(/^\d+$/);
  });

  afterEach(async function () {
    if (this.currentTest.state !== 'passed')
      console.log(await host.run('journalctl', '--unit=etcd-manager*', '-n', '80'));
  });

  after(async () => {
    await host?.destroy();
    if (disk) await run('losetup', ['--detach', disk]);
    await rm(dir, { recursive: true });
  });

  it('passes systemd-analyze verify without a word', async () => {
    const verify = `systemd-analyze verify --recursive-errors=no ${UNIT}.service etcd-manager-stop@main.service 2>&1 || echo failed`;
    expect(await host.run('sh', '-c', verify)).to.equal('');
  });

  it('becomes ready, shows its status, keeps pinging, and shares its mounts with the host', async () => {
    const daemon = await show('MainPID');
    const pings = new Set();
    await until('watchdog pings', async () =>
      expect(pings.add(await show('WatchdogTimestampMonotonic')).size).to.be.above(2),
    );
    expect(await show('MainPID')).to.equal(daemon);
    expect(await host.run('findmnt', '-no', 'SOURCE', VOLUME)).to.equal(disk);
  });

  it('keeps etcd running when the daemon is killed', () => keepsEtcdAcross(() => signalDaemon('SIGKILL')));

  it('keeps etcd running when the daemon is replaced', () => keepsEtcdAcross(() => signalDaemon('SIGUSR2')));

  it('restarts a hung daemon and keeps etcd running', async () => {
    await keepsEtcdAcross(() => signalDaemon('SIGURG'));
    expect(await host.run('journalctl', `--unit=${UNIT}`)).to.contain('Watchdog timeout');
  });

  it('runs a second cluster beside the first, and stops it alone', async () => {
    const etcd = await etcdPid();
    await host.run('systemctl', 'start', 'etcd-manager@events');
    await healthy('etcd-manager@events');
    expect((await etcdPid()).split(' ')).to.have.length(2);
    const status = () => host.run('etcd-manager-ctl', 'status', '--cluster-name=etcd-events');
    expect(await until('its status', status)).to.contain('events-0');
    await host.run('systemctl', 'stop', 'etcd-manager@events');
    expect(await etcdPid()).to.equal(etcd);
  });

  it('stops the daemon and etcd', async () => {
    await host.run('systemctl', 'stop', UNIT);
    expect([await show('Result'), await etcdPid()]).to.deep.equal(['success', 'none']);
  });

  it('stops etcd when the daemon is hung', async () => {
    await host.run('sh', '-ec', `echo TimeoutStopSec=2 >>/${DROP_IN}; systemctl daemon-reload`);
    await signalDaemon('SIGURG');
    await stopEndsBoth();
    expect(await show('Result')).to.equal('timeout');
  });

  it('keeps etcd running while the daemon cannot start, and stops it when asked', async () => {
    const etcd = await etcdPid();
    await host.run('sh', '-c', 'echo DAEMON_FLAGS=--no-such-flag >>/etc/etcd-manager/main.env');
    await signalDaemon('SIGKILL');
    await until('restarts', async () => expect(Number(await show('NRestarts'))).to.be.above(1));
    expect(await etcdPid()).to.equal(etcd);
    await stopEndsBoth();
  });
});
