import { X509Certificate } from 'node:crypto';
import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { readKeyring } from '../../src/options/key-files.js';
import { loadOptions } from '../../src/options/load-options.js';
import { filesUnder } from '../docs/pages.js';
import { ctl, scratchDir } from './run-ctl.js';

const HOSTS = 'etcd-a=10.0.0.1 etcd-b=10.0.0.2 etcd-c=10.0.0.3';

describe('init', function () {
  this.timeout(60_000);
  const scratch = scratchDir();
  const read = (...parts) => readFileSync(scratch.path(...parts), 'utf8');
  const init = (line = `${HOSTS} --etcd-version 3.5.30`, out = 'out') =>
    ctl(`init ${line} --backup-store ${scratch.path('store')} --out-dir "${scratch.path(out)}"`);

  /** As the daemon reads them, with the host's folder in place of /etc/etcd-manager. */
  function optionsOf(...folder: string[]) {
    const config = scratch.path('config.yaml');
    writeFileSync(
      config,
      read(...folder, 'main.yaml').replaceAll('/etc/etcd-manager', scratch.path(...folder)),
    );
    return loadOptions(new Map([['config', { texts: [config], origin: '--config' }]]), {});
  }

  it('gives every host the same secrets and its own settings, and the store a spec', async () => {
    const { stdout, stderr } = await init(`${HOSTS} --etcd-version 3.5.30 -o json`);
    expect(stderr).to.equal('');
    expect(JSON.parse(read('store/control/etcd-cluster-spec'))).to.eql({
      memberCount: 3,
      etcdVersion: '3.5.30',
    });
    expect(readdirSync(scratch.dir)).to.have.members(['out', 'store']);
    expect(readdirSync(scratch.path('out'))).to.eql(['etcd-a', 'etcd-b', 'etcd-c']);
    for (const file of filesUnder(scratch.path('out/etcd-a'))) {
      const isSame = readFileSync(file).equals(readFileSync(file.replace('/etcd-a/', '/etcd-c/')));
      expect(isSame, file).to.equal(!file.endsWith('main.yaml'));
    }
    const secrets = filesUnder(scratch.path('out')).filter((file) => file.endsWith('.key'));
    expect(secrets).to.have.length(15);
    for (const file of [...secrets, scratch.path('out'), scratch.path('out/etcd-b')])
      expect(statSync(file).mode & 0o077, file).to.equal(0);

    expect(await optionsOf('out/etcd-b')).to.deep.include({ name: 'etcd-b', address: '10.0.0.2', notes: [] });
    const { keys } = await readKeyring([scratch.path('out/etcd-b/backup.key')], []);
    expect(JSON.parse(stdout).backupKeyId).to.equal(keys[0].id);
    expect(stdout).not.to.include(keys[0].identity);
    const certificate = (name) => new X509Certificate(read('out/etcd-b', name));
    const { publicKey } = certificate('pki/etcd-clients-ca.crt');
    expect(certificate('kube-apiserver/etcd-client.crt').verify(publicKey)).to.equal(true);
  });

  it("takes IPv6, names that YAML would misread, odd paths and the store's variables", async () => {
    writeFileSync(scratch.path('keys'), 'S3_REGION=far\n');
    const more = `--etcd-version 3.5.30 --cluster-name no --env-file ${scratch.path('keys')} --data-dir "/it's $HOME"`;
    const { stdout } = await init(`010=fd00::1,true=[fd00::2],1e3=fd00::3 ${more} -o json`, "Bob's hosts");
    const options = await optionsOf("Bob's hosts/010");
    expect(options).to.include({
      clusterName: 'no',
      name: '010',
      address: 'fd00::1',
      dataDir: "/it's $HOME",
    });
    expect(options.peers.map(({ name }) => name)).to.eql(['010', 'true', '1e3']);
    expect(options.env).to.eql({ S3_REGION: 'far' });
    const { commands, kubeApiserverFlags } = JSON.parse(stdout);
    expect(kubeApiserverFlags[0]).to.include('=https://[fd00::1]:2379,https://[fd00::2]:2379,');
    const standIns = `ssh() { eval "$2"; }; mkdir() { echo "$@"; }; systemctl() { :; }
      tar() { if [ $1 = -c ]; then ls "$3/main.yaml"; else cat; fi; }`;
    expect(execFileSync('sh', ['-ec', [standIns, ...commands].join('\n')], { encoding: 'utf8' })).to.include(
      `${scratch.path("Bob's hosts/true/main.yaml")}\n-p /it's $HOME\n`,
    );
  });

  for (const [line, words] of [
    ['a=10.0.0.1 b=10.0.0.2 --etcd-version 3.5.30', '1, 3, 5 or 7 hosts, not 2'],
    ['a b c --etcd-version 3.5.30', '"a" is not NAME=ADDRESS'],
    ['a=host.example --etcd-version 3.5.30', 'HOSTS: "host.example" is not an IP address'],
    ['../a=10.0.0.1 --etcd-version 3.5.30', '"../a" is not a valid name'],
    ['a=10.0.0.1 A=10.0.0.2 c=10.0.0.3 --etcd-version 3.5.30', 'two hosts are named A'],
    ['a=fd00::1 b=fd00:0::1 c=fd00::3 --etcd-version 3.5.30', 'two hosts have the address'],
    ['a=127.0.0.1 b=10.0.0.2 c=10.0.0.3 --etcd-version 3.5.30', 'cannot reach a at 127.0.0.1'],
    [`${HOSTS} --etcd-version 3.5.03`, '"3.5.03" has a number with a leading zero'],
    [HOSTS, 'needs --etcd-version'],
    [`${HOSTS} --etcd-version 3.5.1`, 'can corrupt data'],
    [`${HOSTS} --etcd-version 3.5.30 --data-dir data`, 'must begin with /'],
    [`${HOSTS} --etcd-version 3.5.30 --backup-key mine`, 'does not take --backup-key'],
  ]) {
    it(`writes nothing for: ${line}`, async () => {
      const { exit, stderr } = await init(line);
      expect(stderr).to.include(words);
      expect([exit, readdirSync(scratch.dir)]).to.eql([2, []]);
    });
  }

  it('needs a store', async () => {
    expect((await ctl(`init ${HOSTS} --etcd-version 3.5.30`)).stderr).to.include('needs --backup-store');
  });

  for (const store of ['bucket/etcd', 'file://share']) {
    it(`does not take ${store} for a folder on this machine`, async () => {
      const { exit, stderr } = await ctl(
        `init ${HOSTS} --etcd-version 3.5.30 --backup-store ${store} --out-dir ${scratch.path('out')}`,
      );
      expect(stderr).to.include('neither a URL nor a path that begins with /');
      expect([exit, readdirSync(scratch.dir)]).to.eql([2, []]);
    });
  }

  it('says that a directory must be shared, and how to go on when it is run twice', async () => {
    expect((await init()).stdout.replace(/\s+/g, ' ')).to.include('shared by this machine and every host');
    expect((await init()).stderr).to.include('go on with step 3');
  });

  it('says how to correct a mistake, and that works', async () => {
    await init('a=10.0.0.11 --etcd-version 3.5.30');
    const corrected = 'a=10.0.0.1 --etcd-version 3.5.30';
    expect((await init(corrected)).stderr).to.include(`rename ${scratch.path('out')} and run init again`);
    renameSync(scratch.path('out'), scratch.path('mistyped'));
    expect((await init(corrected)).exit).to.equal(0);
  });

  it('changes the spec of an earlier run only by way of the command that it advises', async () => {
    await init();
    const spec = read('store/control/etcd-cluster-spec');
    expect((await init(`${HOSTS} --etcd-version 3.5.16`, 'other')).exit).to.equal(1);
    const single = 'a=10.0.0.9 --etcd-version 3.5.30';
    const { stderr } = await init(single, 'other');
    expect(stderr).to.include('another spec: member count 3, etcd 3.5.30');
    expect([read('store/control/etcd-cluster-spec'), existsSync(scratch.path('other'))]).to.eql([
      spec,
      false,
    ]);
    await ctl(/`etcd-manager-ctl (.*)`/.exec(stderr)[1]);
    expect((await init(single, 'other')).exit).to.equal(0);
  });

  it('puts no keys in the store', async () => {
    for (const out of ['store', 'store/etcd-hosts', 'store/..hosts']) {
      const { exit, stderr } = await init(undefined, out);
      expect(stderr).to.include('is inside the store');
      expect([exit, readdirSync(scratch.dir)]).to.eql([2, []]);
    }
    expect((await init(undefined, 'store-hosts')).exit).to.equal(0);
  });

  it('replaces no file', async () => {
    mkdirSync(scratch.path('out'));
    writeFileSync(scratch.path('out/backup.key'), 'mine');
    expect((await init()).stderr).to.include('is not empty');
    expect((await init(undefined, 'out/backup.key')).stderr).to.include('cannot write');
    expect([read('out/backup.key'), existsSync(scratch.path('store'))]).to.eql(['mine', false]);
  });

  for (const key of [
    'control/etcd-cluster-created',
    'control/etcd-manager-record.json',
    '2026-03-01T10:15:00Z-000042/_etcd_backup.meta',
  ]) {
    it(`leaves a store alone that holds ${key}`, async () => {
      const file = scratch.path('store', key);
      mkdirSync(path.dirname(file), { recursive: true });
      writeFileSync(file, '{}');
      const { exit, stderr } = await init();
      expect(stderr).to.include('already holds a cluster');
      expect([exit, filesUnder(scratch.dir)]).to.eql([1, [file]]);
    });
  }

  it('leaves no keys behind when the spec cannot be written', async () => {
    mkdirSync(scratch.path('store/control/etcd-cluster-spec/in-the-way'), { recursive: true });
    writeFileSync(scratch.path('store/control/etcd-cluster-spec/in-the-way/file'), '');
    expect((await init()).stderr).to.include('etcd-cluster-spec');
    expect(readdirSync(scratch.dir)).to.eql(['store']);
  });
});
