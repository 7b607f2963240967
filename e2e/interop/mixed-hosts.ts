import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { readStore } from '../../test/kops/double/strict.js';
import { ETCD_BIN_DIR, etcdVersion, etcdVersions } from '../../test/parts/programs.js';
import { TestCluster } from '../harness/cluster.js';
import { PORTS, type TestHost } from '../harness/host.js';
import { PrivateNetwork } from '../harness/private-network.js';
import { run } from '../harness/programs.js';
import { until } from '../harness/until.js';
import { DNS_SUFFIX, GoDaemon } from './go-daemon.js';

export type Kind = 'go' | 'ours';

/** The Go daemon makes 4096-bit keys, cycles every 10 s, and misses a peer only after 60 s. */
export const SLOWLY = { timeoutMs: 300_000, everyMs: 500 };

/** The scenes wait for backups and for new addresses, which by default take 15 minutes and one. */
const HURRIED = {
  ours: ['--backup-interval=15s'],
  go: ['--backup-interval=15s', '--discovery-poll-interval=5s'],
};

/** The versions whose folder the Go daemon opens to read a backup, whichever patch took it. */
const BACKUP_READERS = { '3.4.13': '3.4', '3.5.30': '3.5' };

/** Three volumes, each under a daemon of either kind. As in a rolling update, every new daemon has a new address. */
export class MixedHosts {
  readonly #go = new Map<TestHost, GoDaemon>();

  private constructor(
    readonly cluster: TestCluster,
    private readonly network: PrivateNetwork,
    private readonly programs: string,
    private readonly goTimings: string[],
  ) {}

  /** With `asShipped`, both kinds keep their default timings and make their own keys. */
  static async create(programs: string, version: string, { asShipped = false } = {}): Promise<MixedHosts> {
    const timings = asShipped ? { ours: [], go: [] } : HURRIED;
    const network = await PrivateNetwork.start('IPv4');
    const flags = [`--dns-suffix=.${DNS_SUFFIX}`, ...timings.ours];
    const cluster = await TestCluster.create({ version, urlHost: '__name__', flags, firstBoot: asShipped });
    for (const folder of ['discovery', 'opt']) mkdirSync(path.join(cluster.dir, folder));
    for (const name of new Set([...etcdVersions(), ...Object.keys(BACKUP_READERS)])) {
      const real = etcdVersions().includes(name) ? name : etcdVersion(BACKUP_READERS[name]);
      symlinkSync(`/mnt/etcd/etcd-v${real}`, path.join(cluster.dir, 'opt', `etcd-v${name}`));
    }
    for (const host of cluster.hosts) host.address = network.newAddress();
    return new MixedHosts(cluster, network, programs, timings.go);
  }

  get hosts(): TestHost[] {
    return this.cluster.hosts;
  }

  /** Ends the host's daemon and etcd, and gives its volume to a new host with a daemon of this kind. */
  async replace(host: TestHost, kind: Kind): Promise<void> {
    await Promise.all([this.stopGo(host), host.stop()]);
    await this.place(host);
    this.start(host, kind);
  }

  /** Gives the volume a new host, on which nothing runs yet. */
  async place(host: TestHost): Promise<void> {
    const { cluster, network } = this;
    host.address = network.newAddress();
    await network.place(host);
    // These stand in for the cloud's discovery, which tells either kind where every volume is.
    cluster.peers = this.hosts.map(({ name, endpoint }) => `${name}=${endpoint}`).join();
    const entry = { id: host.name, endpoints: [{ ip: host.address, port: PORTS.grpc }] };
    writeFileSync(path.join(cluster.dir, 'discovery', host.name), JSON.stringify(entry));
  }

  start(host: TestHost, kind: Kind): void {
    const { programs, goTimings: timings } = this;
    if (kind === 'ours') host.start();
    else this.#go.set(host, new GoDaemon(host, { programs, etcdDir: ETCD_BIN_DIR, timings }));
  }

  goDaemon(host: TestHost): GoDaemon {
    return this.#go.get(host);
  }

  async stopGo(host: TestHost): Promise<void> {
    await this.#go.get(host)?.stop();
    this.#go.delete(host);
  }

  goLog(host: TestHost): string {
    return this.goDaemon(host).log();
  }

  async untilServing(): Promise<void> {
    for (const host of this.hosts)
      await until(`${host.name} to serve`, () => host.client().linearizableRevision(), SLOWLY);
  }

  /** Waits for what a rolling update relies on, and for signs that whoever leads does its job. */
  async settle(): Promise<void> {
    const { cluster, network, hosts } = this;
    await this.untilServing();
    const lines = hosts.map(({ name, address }) => `${address}\t${name}.${DNS_SUFFIX}`);
    const knowsAll = (host: TestHost) => lines.every((line) => network.hostsOf(host).includes(line));
    await until('every hosts file to have every address', () => hosts.every(knowsAll), SLOWLY);

    const backups = () => readStore(cluster.storeDir).backups.at(-1)?.name;
    const newest = backups();
    const [first] = hosts;
    const marks = new Map([...this.#go.values()].map((daemon) => [daemon, daemon.log().length]));
    const says = (daemon: GoDaemon, pattern: RegExp) => pattern.test(daemon.log().slice(marks.get(daemon)));
    if (this.#go.has(first)) {
      await until(
        'a whole cycle of the Go leader',
        () => says(this.#go.get(first), /controller loop complete/),
        SLOWLY,
      );
    } else {
      const follows = new RegExp(`Got LeaderNotification.*leader:\\s*\\{\\s*id:\\s*"${first.name}"`);
      await until(
        'the Go daemons to follow',
        () => [...marks.keys()].every((each) => says(each, follows)),
        SLOWLY,
      );
    }
    if (this.#go.size === 0) await cluster.untilHealthy();
    else if (this.#go.size < hosts.length) {
      const isHeld = ({ leader, waitingFor }) =>
        leader === first.name && waitingFor.includes("kOps' etcd-manager");
      await cluster.until(
        'the hold to show',
        (status) => isHeld(status) && status.health === 'healthy',
        SLOWLY,
      );
    }
    await until('a new backup', () => backups() !== newest, SLOWLY);
    for (const [host, daemon] of this.#go)
      expect(daemon.isUp, `${host.name}'s Go daemon runs`).to.equal(true);
  }

  /** Runs either kind's ctl on the store, as kOps' documents do. */
  async ctl(kind: Kind, ...args: string[]): Promise<string> {
    const store = `-backup-store=${this.cluster.storeUrl}`;
    const { code, stdout, stderr } = await (kind === 'go'
      ? run(path.join(this.programs, 'etcd-manager-ctl'), [store, ...args])
      : this.cluster.ctl(...args));
    expect(code, stderr).to.equal(0);
    return stdout;
  }

  logs(): string {
    const ofGo = [...this.#go].map(
      ([{ name }, daemon]) => `--- ${name} (Go)\n${daemon.log().split('\n').slice(-60).join('\n')}`,
    );
    return [this.cluster.logs(), ...ofGo].join('\n');
  }

  async close(): Promise<void> {
    await Promise.all([...this.#go.values()].map((daemon) => daemon.stop()));
    await this.cluster.close();
    await this.network.close();
  }
}
