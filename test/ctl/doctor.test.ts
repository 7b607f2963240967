import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { checkFreeSpace, judgeSyncs } from '../../src/ctl/doctor/disk-checks.js';
import { describeDisk, describeLoad, describeSwap, judgeMemory } from '../../src/ctl/doctor/host-checks.js';
import { checkClocks } from '../../src/ctl/doctor/peer-checks.js';
import { announce } from '../../src/options/host-registry.js';
import { createKeyFile } from '../../src/options/key-files.js';
import { DEFAULT_ETCD, ETCD_BIN_DIR } from '../parts/programs.js';
import { ctl, scratchDir, tooWide } from './run-ctl.js';

describe('doctor', () => {
  const scratch = scratchDir();

  /** A host with no provider, whose daemon has run and is down. */
  async function host(etcdVersion = DEFAULT_ETCD, more = {}) {
    const [pkiDir, backupStore, dataDir] = ['pki', 'store', 'data'].map((name) => scratch.path(name));
    mkdirSync(dataDir);
    await ctl(`certs init --pki-dir ${pkiDir}`);
    await ctl(
      `configure-cluster --backup-store ${backupStore} --member-count 1 --etcd-version ${etcdVersion}`,
    );
    const settings = {
      clusterName: 'etcd',
      endpoint: '127.0.0.1:1',
      insecure: false,
      etcdBinDir: ETCD_BIN_DIR,
    };
    await announce(scratch.path('run'), { ...settings, pkiDir, backupStore, dataDir, ...more });
  }
  async function examine(options = `--runtime-dir ${scratch.path('run')}`) {
    const { exit, stdout } = await ctl(`doctor ${options} -o json`);
    return { exit, ...Object.fromEntries(JSON.parse(stdout).checks.map((each) => [each.check, each])) };
  }

  it('checks the host while its daemon is down', async () => {
    await host();
    const report = await examine();
    expect(report.exit).to.equal(1);
    expect(report.daemon.result).to.equal('failed');
    for (const check of ['mount', 'certificates', 'store', 'mirror', 'backup-key'])
      expect(report[check]).to.include({ result: 'ok', fix: '' });
    expect(report.memory.detail).to.match(/^[\d.]+ \wB of [\d.]+ \wB is available$/);
    expect(report.load.detail).to.match(/^\d+\.\d for each of \d+ core/);
    for (const check of ['swap', 'disk-kind']) expect(report[check].result).to.equal('ok');
    expect(report.binaries.result).to.be.oneOf(['ok', 'warning']);
    for (const check of ['tags', 'peers', 'clocks']) expect(report[check].result).to.equal('skipped');
    expect(tooWide((await ctl(`doctor --runtime-dir ${scratch.path('run')}`)).stdout)).to.eql([]);
  });

  it('gives each fault with its fix', async () => {
    await host('3.5.99');
    rmSync(scratch.path('data'), { recursive: true });
    writeFileSync(scratch.path('pki/etcd-peers-ca.key'), 'not a key');
    const { mount, certificates, binaries, 'disk-sync': sync } = await examine();
    expect([mount, certificates, binaries, sync].map(({ result }) => result)).to.eql([
      'failed',
      'failed',
      'failed',
      'skipped',
    ]);
    expect(mount.fix).to.contain('mount its disk');
    expect(certificates.detail).to.contain('etcd-peers-ca.key');
    expect(binaries.fix).to.contain('etcd-v3.5.99');
  });

  it('fails a directory store that can be read and not written', async () => {
    await host();
    // Permissions would not stop root.
    mkdirSync(scratch.path('store/control/etcd-manager-probe/in-the-way'), { recursive: true });
    writeFileSync(scratch.path('store/control/etcd-manager-probe/in-the-way/file'), '');
    const { store } = await examine();
    expect(store.result).to.equal('failed');
    expect(store.detail).to.contain('cannot write');
  });

  it('fails a backup key that is missing, unreadable or malformed', async () => {
    const file = scratch.path('backup.key');
    await host(DEFAULT_ETCD, { backupKeyFiles: [file] });
    const found = async () => {
      const { result, detail } = (await examine())['backup-key'];
      rmSync(file, { recursive: true, force: true });
      return `${result}: ${detail}`;
    };
    expect(await found()).to.equal(`failed: --backup-key: ${file} does not exist`);
    mkdirSync(file);
    expect(await found()).to.match(/^failed: .* cannot be read/);
    writeFileSync(file, 'not a key');
    expect(await found()).to.match(/^failed: .* has no key of the form/);
    const { id } = await createKeyFile(file);
    expect(await found()).to.equal(`ok: this host has ${id}`);
  });

  it('fails a mirror that is not there or cannot be written', async () => {
    const mirrorStore = scratch.path('mirror');
    await host(DEFAULT_ETCD, { mirrorStore });
    expect((await examine()).mirror).to.include({ result: 'failed' });
    mkdirSync(`${mirrorStore}/control/etcd-manager-probe/in-the-way`, { recursive: true });
    const { store, mirror } = await examine();
    expect([store.result, mirror.result]).to.eql(['ok', 'failed']);
    expect(mirror.detail).to.contain('cannot write');
    rmSync(`${mirrorStore}/control`, { recursive: true });
    expect((await examine()).mirror).to.include({ result: 'ok' });
  });

  it('fails a given mirror that the daemon would refuse as the first store', async () => {
    const { mirror } = await examine(`--backup-store ${scratch.dir} --mirror-store ${scratch.dir}`);
    expect(mirror.result).to.equal('failed');
    expect(mirror.detail).to.contain('the same place');
  });

  it('checks a key and a mirror from elsewhere only if they are given', async () => {
    const results = async (more) => {
      const report = await examine(`--backup-store ${scratch.dir}${more}`);
      return [report['backup-key'].result, report.mirror.result];
    };
    const absent = scratch.path('absent');
    expect(await results('')).to.eql(['skipped', 'skipped']);
    expect(await results(` --backup-key ${absent} --mirror-store ${absent}`)).to.eql(['failed', 'failed']);
  });

  it("takes the daemon's env files, unless it is given one", async () => {
    const envFiles = ['unit.env', 'own.env', 'mine.env'].map((name) => scratch.path(name));
    for (const file of envFiles) writeFileSync(file, `PATH=${file}.bin\r\n`);
    mkdirSync(`${envFiles[1]}.bin`);
    symlinkSync(`${ETCD_BIN_DIR}/etcd-v${DEFAULT_ETCD}/etcd`, `${envFiles[1]}.bin/etcd`);
    await host('3.5.99', { envFiles: envFiles.slice(0, 2), etcdBinDir: undefined });
    const report = await examine();
    expect(report['env-file'].detail).to.equal(`using the daemon's ${envFiles[0]} and ${envFiles[1]}`);
    expect(report.binaries.detail).to.include(`PATH (which has ${DEFAULT_ETCD})`);
    const given = await examine(`--runtime-dir ${scratch.path('run')} --env-file ${envFiles[2]}`);
    expect(given.binaries.detail).to.match(/PATH$/);
    rmSync(envFiles[1]);
    expect((await examine())['env-file']).to.include({ result: 'warning' });
  });

  it('gives the facts that explain a slow etcd', () => {
    const memory = { total: 4e9, available: 1e9, swaptotal: 2e9, swapused: 5e8 };
    expect(judgeMemory(memory, 1e8)).to.eql({ detail: '1 GB of 4 GB is available' });
    expect(judgeMemory(memory, 2e9).fix).to.include('unless 2.27 GB is available');
    expect(describeSwap(memory).detail).to.include('500 MB of 2 GB is in use; an etcd that is swapped out');
    expect(describeLoad({ avgLoad: 3, currentLoadSteal: 30, cpus: [{}, {}] }).detail).to.match(
      /^3.0 for each of 2 cores; etcd may wait .* taken 30%/,
    );
    const devices = [
      { name: 'sda', type: 'disk', mount: '', physical: 'HDD', model: '', device: '/dev/sda' },
      { name: 'sda1', type: 'part', mount: '/', physical: '', model: '', device: '/dev/sda' },
      {
        name: 'nvme1n1',
        type: 'disk',
        mount: '/mnt/a',
        physical: 'SSD',
        model: 'EBS  ',
        device: '/dev/nvme1n1',
      },
    ];
    expect(['/mnt/a/data', '/mnt/ab'].map((directory) => describeDisk(devices, directory).detail)).to.eql([
      'nvme1n1, a solid-state disk (EBS)',
      'sda1, a spinning or virtual disk, which also holds the system',
    ]);
  });

  it('checks only the store from elsewhere', async () => {
    const report = await examine(`--backup-store ${scratch.dir}`);
    expect(report.store).to.include({ result: 'failed' });
    expect(report.store.fix).to.contain('configure-cluster');
    expect(report.mount).to.include({ result: 'skipped', detail: "this is not the daemon's host" });
    expect((await ctl('doctor')).exit).to.equal(2);
  });

  it('warns of slow syncs, but not of one in two hundred', () => {
    expect(judgeSyncs([...Array(199).fill(2), 80]).fix).to.equal(undefined);
    expect(judgeSyncs([...Array(195).fill(2), ...Array(5).fill(80)]).fix).to.contain('faster disk');
  });

  it('warns when a restore would not fit', async () => {
    expect(await checkFreeSpace(scratch.dir, 1e15)).to.include({ fix: 'enlarge the volume' });
  });

  it('warns of a skewed clock, but does not take a slow reply for one', () => {
    const readings = [
      { name: 'etcd-a', aheadMs: 1500, doubtMs: 900 },
      { name: 'etcd-b', aheadMs: -5000, doubtMs: 2 },
    ];
    expect(checkClocks(readings).detail).to.equal('etcd-b is 5s behind this host');
  });
});
