import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { run } from '../scripts/command.js';
import { RELEASE_NAME } from '../scripts/packaging/release-files.js';
import { relay } from '../test/aws-bed/cluster.js';
import { Switch } from '../test/aws-bed/machine.js';
import { blocksOf, scriptsOf } from '../test/docs/code-blocks.js';
import { startMinio } from '../test/parts/minio.js';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { claimSubnet } from '../test/parts/subnet.js';
import { AS_OPERATOR } from './harness/guide.js';
import { ApiServer } from './harness/kubernetes.js';
import { CLEAN_ENV, CTL } from './harness/programs.js';
import { until } from './harness/until.js';
import { bootSystemdHost } from './hosts/systemd-host.js';
import { makeTarballs } from './hosts/tarballs.js';

const VERSION = etcdVersion('3.5');
const slowly = { everyMs: 1000 };

/** Runs the command on the host whose first process is noted under that address. */
const SSH = `#!/bin/sh
exec nsenter --all --target="$(cat "\${0%/*}/$1")" sh -c "$2"`;

describe('a newcomer who follows the guides, on three hosts with systemd', function () {
  needs('root', 'nspawn', 'node 24', 'etcdutl', 'etcd 3.5', 'minio', 'kubernetes');
  this.timeout(400_000).bail(true);
  const cleanUps: (() => unknown)[] = [];
  const onClose = (cleanUp: () => unknown) => void cleanUps.push(cleanUp);
  let dir: string, subnet: string, hosts, store: string, printed: string, api: ApiServer;

  const onWorkstation = (script: string) =>
    run('sh', ['-ec', script], { cwd: dir, env: { ...CLEAN_ENV, PATH: `${dir}/bin:${CLEAN_ENV.PATH}` } });
  const on = (host, script: string) =>
    host.run('bash', '-ec', `${AS_OPERATOR}\ncd /downloads\n${script}`).catch((cause) => {
      throw new Error(`${script}\n${cause.stdout}${cause.stderr}`, { cause });
    });
  const status = async () => JSON.parse(await on(hosts[0], 'etcd-manager-ctl status -o json || :'));
  const untilStatus = (what: string, holds: (status) => unknown) =>
    until(what, async () => holds(await status()), slowly);
  const startDaemons = () => onWorkstation(printed.split('\n\n').find((part) => part.startsWith('tar ')));

  before(async () => {
    dir = mkdtempSync(path.join(tmpdir(), 'install-'));
    onClose(() => rmSync(dir, { recursive: true }));
    mkdirSync(`${dir}/bin`);
    symlinkSync(CTL, `${dir}/bin/etcd-manager-ctl`);
    writeFileSync(`${dir}/bin/ssh`, SSH, { mode: 0o755 });
    subnet = await claimSubnet();
    const network = await Switch.start(`${subnet}.254`);
    onClose(network.close);
    const [minio] = await Promise.all([startMinio(), makeTarballs(`${dir}/downloads`, VERSION)]);
    onClose(minio.stop);
    const S3_ENDPOINT = await relay({ address: `${subnet}.254`, onClose }, new URL(minio.endpoint));
    const variables = Object.entries({ ...minio.env, ...CLEAN_ENV, PATH: '', S3_ENDPOINT });
    writeFileSync(
      `${dir}/store.env`,
      variables.flatMap(([name, value]) => (value ? `${name}=${value}\n` : [])).join(''),
    );
    store = `s3://${await minio.bucket()}/etcd --env-file store.env`;

    hosts = await Promise.all(
      [1, 2, 3].map(async (n) => {
        const host = await bootSystemdHost(mkdtempSync(`${dir}/host-`), { '/downloads': `${dir}/downloads` });
        onClose(host.destroy);
        await network.plug(host.pid, 'eth0');
        const up = `ip address add ${subnet}.${n}/24 dev eth0; ip link set eth0 up`;
        await run('nsenter', ['--net', `--target=${host.pid}`, 'sh', '-ec', up]);
        writeFileSync(`${dir}/bin/root@${subnet}.${n}`, String(host.pid));
        return host;
      }),
    );
  });

  afterEach(async function () {
    for (const host of this.currentTest.state === 'failed' ? hosts : [])
      console.error(await host.run('journalctl', '-t', 'etcd-manager-main', '-n', '30'));
  });

  after(async () => {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  });

  it('has a cluster under kube-apiserver after four steps', async () => {
    const addresses = { '10.0.0.': `${subnet}.` };
    const [install] = scriptsOf('install.md', '1. Install the programs', { '3.5.30': VERSION });
    await Promise.all(hosts.map((host) => on(host, install)));

    const examples = { ...addresses, '3.5.30': VERSION, 's3://example-bucket/etcd': store };
    printed = await onWorkstation(
      scriptsOf('install.md', '2. Create the keys and the settings', examples)[0],
    );

    expect(printed).to.include(scriptsOf('install.md', '3. Start the daemons', addresses)[0]);
    await startDaemons();

    const [check, flags] = blocksOf('install.md', '4. Connect kube-apiserver', addresses);
    expect(await until('a healthy cluster', () => on(hosts[0], check.code), slowly)).to.match(
      /^etcd is healthy: 3 voters serving/,
    );
    expect(printed).to.include(flags.code);
    const [servers, ...files] = flags.code
      .trim()
      .split('\n')
      .map((flag) => flag.split('=')[1]);
    const [ca, cert, key] = files.map((file) => readFileSync(path.join(hosts[0].root, file)));
    const address = `${await claimSubnet('loopback')}.1`;
    api = new ApiServer({
      dir,
      hosts: [],
      newAddress: () => address,
      etcdCredentials: { ca, cert, key },
      onClose,
    });
    await api.start(servers.split(','));
    await api.create('configmap', 'first');
    await api.stop();
  });

  it('has opened every port that the hosts use', async () => {
    const listening = await run('nsenter', ['--net', `--target=${hosts[0].pid}`, 'ss', '-Hltn']);
    const guide = readFileSync('docs/guides/install.md', 'utf8');
    const ports = [...listening.matchAll(/:(\d+) /g)].map(([, port]) => port);
    expect(ports).to.include('2379');
    for (const port of ports) expect(guide).to.include(`| ${port} `);
  });

  it("cannot overwrite a host's keys by running step 3 again", async () => {
    expect(await startDaemons().catch(({ message }) => message)).to.include('File exists');
  });

  it("runs the runbook's commands, and finds the backups encrypted", async () => {
    // How fast a sync is depends on the machine, and a slow one is a warning.
    const [first] = scriptsOf('runbook.md', 'Runbook', { ' doctor': ' doctor || [ $? = 3 ]' });
    await until('a status and a doctor that find nothing wrong', () => on(hosts[1], first), slowly);
    await on(hosts[1], scriptsOf('runbook.md', 'Backups fail or are overdue')[0]);
    const { backups } = JSON.parse(await on(hosts[1], 'etcd-manager-ctl backup list -o json'));
    for (const { keyId } of backups)
      expect(readFileSync(`${dir}/etcd-hosts/etcd-a/backup.key`, 'utf8')).to.include(`key ${keyId}\n`);
    const names = { OLDER: backups[0].name, NEWER: backups.at(-1).name };
    expect(await on(hosts[1], scriptsOf('runbook.md', 'The key count fell', names)[0])).to.include(
      '/registry/configmaps/default/first',
    );
  });

  it('updates etcd-manager, changes a setting and may reboot a host, with no restart of etcd', async () => {
    const [host] = hosts;
    const etcd = await host.run('pidof', 'etcd');
    const daemon = () =>
      on(host, 'readlink /proc/$(systemctl show --value -p MainPID etcd-manager@main)/exe');
    const [update, tidy] = scriptsOf('upgrades.md', 'Update etcd-manager', {
      'etcd-manager-0.2.0-linux-x64': RELEASE_NAME,
    });
    await on(host, update);
    await until('the new daemon', async () => (await daemon()).startsWith(`/opt/${RELEASE_NAME}/`), slowly);
    await untilStatus('a healthy cluster', ({ health }) => health === 'healthy');
    await on(host, `release=${RELEASE_NAME}\n${tidy}\ntest -f /opt/etcd-manager/docs/guides/runbook.md`);

    await on(
      host,
      `echo log-format: json >> /etc/etcd-manager/main.yaml\n${scriptsOf('members.md', 'Change a setting')[0]}`,
    );
    await until('a log in JSON', () => on(host, `journalctl -u etcd-manager@main | grep '"level"'`), slowly);
    await on(host, scriptsOf('members.md', 'Reboot a host', { 'sleep 5': 'sleep 1' })[0]);
    expect(await host.run('pidof', 'etcd')).to.equal(etcd);
  });

  it('loses every disk, and gets the data back with the saved folders', async () => {
    const wipe = 'systemctl stop etcd-manager@main; rm -r /etc/etcd-manager /var/lib/etcd-manager';
    await Promise.all(hosts.map((host) => on(host, wipe)));
    await startDaemons();
    await untilStatus('their leader', ({ leader }) => leader);
    await on(hosts[2], scriptsOf('disasters.md', 'Every disk is lost')[0]);
    expect(await on(hosts[0], 'etcd-manager-ctl k8s get configmaps -n default -o name')).to.equal(
      'configmap/first',
    );
  });
});
