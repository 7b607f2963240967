import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { stringify } from 'yaml';
import { EtcdClient } from '../../src/etcd/client.js';
import { Machine, Switch } from '../../test/aws-bed/machine.js';
import { etcdVersion, partPath } from '../../test/parts/programs.js';
import { claimSubnet } from '../../test/parts/subnet.js';
import { CLEAN_ENV, CTL, DAEMON, run, type Ran } from '../harness/programs.js';
import { until } from '../harness/until.js';
import { SYSTEMCTL } from '../hosts/systemctl-stand-in.js';

const VERSION = etcdVersion('3.5');
const MANIFESTS = '/etc/kubernetes/manifests';

/** Runs a static Pod's command for as long as its manifest is there, and again when it ends or the manifest changes. */
const KUBELET = `#!/bin/bash
manifest=${MANIFESTS}/$1.yaml
while :; do
  until [ -e $manifest ]; do sleep 0.2; done
  seen=$(<$manifest)
  mapfile -t command < <(sed -n '/^ *- command:/,/^ *image:/s/^ *- \\(.*\\)/\\1/p' $manifest | tail -n +2)
  "\${command[@]}" >>/var/lib/$1.log 2>&1 &
  while kill -0 $! && [ -e $manifest ] && [ "$(<$manifest)" = "$seen" ]; do sleep 0.3; done
  [ $1 = etcd ] && kill $! || kill -9 $!
  wait
done`;

/** A control-plane host with its own processes, network, /etc and /var/lib. */
export class KubeadmHost {
  #client: EtcdClient | undefined;

  constructor(
    readonly name: string,
    readonly address: string,
    readonly machine: Machine,
    private readonly env: Record<string, string>,
  ) {}

  run(program: string, ...args: string[]): Promise<Ran> {
    const spaces = `/proc/${this.machine.pid}/ns`;
    const entry = [`--net=${spaces}/net`, `--mount=${spaces}/mnt`, `--pid=${spaces}/pid_for_children`];
    return run('nsenter', [...entry, '--', program, ...args], {
      env: { ...this.env, NAME: this.name, ADDRESS: this.address },
    });
  }

  /** Gives what it printed, and throws if it failed. */
  async must(program: string, ...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await this.run(program, ...args);
    expect(code, `${this.name}: ${program} ${args.join(' ')}\n${stdout}${stderr}`).to.equal(0);
    return stdout;
  }

  shell(script: string): Promise<string> {
    return this.must('bash', '-ec', script);
  }

  read(file: string): string {
    return readFileSync(this.machine.path(file), 'utf8');
  }

  write(file: string, text: string): void {
    writeFileSync(this.machine.path(file), text);
  }

  startStaticPod(name: string): Promise<string> {
    return this.shell(`setsid kubelet-stand-in ${name} >/dev/null 2>&1 </dev/null &`);
  }

  /** With kube-apiserver's own certificate, on kubeadm's client port. */
  client(): EtcdClient {
    const file = (name: string) => Buffer.from(this.read(`/etc/kubernetes/pki/${name}`));
    const tls = () => ({
      ca: file('etcd/ca.crt'),
      cert: file('apiserver-etcd-client.crt'),
      key: file('apiserver-etcd-client.key'),
      serverName: this.name,
    });
    return (this.#client ??= new EtcdClient({ url: `https://${this.address}:2379`, tls: tls() }));
  }

  close(): Promise<void> {
    this.#client?.close();
    return this.machine.destroy();
  }
}

/** Three hosts that kubeadm has set up with a stacked etcd. The first also runs kube-apiserver. */
export class ControlPlane {
  readonly dir = mkdtempSync(path.join(tmpdir(), 'kubeadm-'));
  readonly store = path.join(this.dir, 'store');
  readonly hosts: KubeadmHost[] = [];
  #switch: Switch;
  #files = 0;

  get first(): KubeadmHost {
    return this.hosts[0];
  }

  async start(): Promise<void> {
    const subnet = await claimSubnet();
    this.#switch = await Switch.start(`${subnet}.1`);
    const members = [1, 2, 3].map((n) => ({ name: `cp-${n}`, address: `${subnet}.${n + 1}` }));
    const env = {
      PATH: [
        this.#makeBin(),
        ...['kubernetes', 'etcd 3.5'].map((part) => partPath(part, '.')),
        CLEAN_ENV.PATH,
      ].join(':'),
      HOME: this.dir,
      KUBECONFIG: '/etc/kubernetes/super-admin.conf',
      PEERS: members.map(({ name, address }) => `${name}=${address}`).join(),
      COUNT: '3',
      VERSION,
      STORE: this.store,
    };
    mkdirSync(this.store);
    for (const { name, address } of members) {
      const host = new KubeadmHost(name, address, await Machine.boot(this.#switch, address), env);
      this.hosts.push(host);
      await host.shell(`mkdir /run/etc /run/work ${this.dir}/${name}
        mount -n -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work /etc
        mount -n --bind ${this.dir}/${name} /var/lib
        mkdir -p /etc/kubernetes/pki/etcd`);
      // One host has a disk of its own for etcd.
      if (host === this.first)
        await host.shell('install -d -m 700 /var/lib/etcd; mount -n --bind /var/lib/etcd /var/lib/etcd');
      // As `kubeadm join` would: each host gets the CAs, and its etcd the others' URLs.
      for (const file of host === this.first ? [] : ['etcd/ca.crt', 'etcd/ca.key'])
        host.write(`/etc/kubernetes/pki/${file}`, this.first.read(`/etc/kubernetes/pki/${file}`));
      const initialCluster = members.map((each) => `${each.name}=https://${each.address}:2380`).join();
      const etcd = {
        local: { imageTag: `${VERSION}-0`, extraArgs: [{ name: 'initial-cluster', value: initialCluster }] },
      };
      await this.kubeadm(host, { etcd }, 'certs all', 'etcd local');
      if (host === this.first) await this.kubeadm(host, { etcd }, 'kubeconfig all', 'control-plane all');
      await host.startStaticPod('etcd');
    }
    await this.first.startStaticPod('kube-apiserver');
    await this.untilReady();
  }

  /** Runs phases of `kubeadm init` with these settings in its ClusterConfiguration. */
  async kubeadm(host: KubeadmHost, settings: object, ...phases: string[]): Promise<void> {
    const apiVersion = 'kubeadm.k8s.io/v1beta4';
    const file = this.file(
      [
        {
          apiVersion,
          kind: 'InitConfiguration',
          localAPIEndpoint: { advertiseAddress: host.address },
          nodeRegistration: { name: host.name, criSocket: 'unix:///run/none.sock' },
        },
        {
          apiVersion,
          kind: 'ClusterConfiguration',
          kubernetesVersion: 'v1.34.3',
          encryptionAlgorithm: 'ECDSA-P256',
          ...settings,
        },
      ]
        .map((document) => stringify(document))
        .join('---\n'),
    );
    for (const phase of phases)
      await host.must('kubeadm', 'init', 'phase', ...phase.split(' '), '--config', file);
  }

  async untilReady(): Promise<void> {
    await until('kube-apiserver to be ready', () => this.kubectl('get --raw=/readyz'), { everyMs: 1000 });
  }

  /** The words of the first argument, and then the others as they are. */
  kubectl(line: string, ...more: string[]): Promise<string> {
    return this.first.must('kubectl', '--request-timeout=30s', ...line.split(' '), ...more);
  }

  async get(line: string) {
    return JSON.parse(await this.kubectl(`get ${line} -o json`));
  }

  async ctlJson(line: string, ...more: string[]) {
    return JSON.parse(await this.first.must('etcd-manager-ctl', ...line.split(' '), ...more, '-o', 'json'));
  }

  async untilHealthy(): Promise<void> {
    await until('a healthy cluster', async () => (await this.ctlJson('status')).health === 'healthy', {
      everyMs: 700,
    });
  }

  copyToOthers(folder: string): void {
    for (const host of this.hosts.slice(1))
      cpSync(this.first.machine.path(folder), host.machine.path(folder), { recursive: true });
  }

  /** A new file that every host sees. */
  file(text: string): string {
    const file = path.join(this.dir, `file-${++this.#files}`);
    writeFileSync(file, text);
    return file;
  }

  logOf({ name }: KubeadmHost, program: string): string {
    const file = path.join(this.dir, name, `${program}.log`);
    return existsSync(file) ? readFileSync(file, 'utf8') : '';
  }

  /** The end of each program's log. */
  logs(): string {
    return this.hosts
      .flatMap((host) =>
        ['etcd-manager', 'etcd', 'kube-apiserver'].flatMap((program) => [
          `--- ${program} on ${host.name}`,
          ...this.logOf(host, program)
            .split('\n')
            .slice(program === 'etcd-manager' ? -25 : -6)
            .map((line) => line.slice(0, 300)),
        ]),
      )
      .join('\n');
  }

  async close(): Promise<void> {
    await Promise.all([...this.hosts.map((host) => host.close()), this.#switch?.close()]);
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
  }

  #makeBin(): string {
    const bin = path.join(this.dir, 'bin');
    mkdirSync(bin);
    symlinkSync(DAEMON, path.join(bin, 'etcd-manager'));
    symlinkSync(CTL, path.join(bin, 'etcd-manager-ctl'));
    writeFileSync(path.join(bin, 'systemctl'), SYSTEMCTL, { mode: 0o755 });
    writeFileSync(path.join(bin, 'kubelet-stand-in'), KUBELET, { mode: 0o755 });
    return bin;
  }
}
