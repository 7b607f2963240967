import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fillOnce } from '../../scripts/parts/cache.js';
import type { ClusterStatus } from '../../src/generated/etcdmanager/v1/status.js';
import { issueClientCertificate } from '../../src/pki/client-certificate.js';
import { initAuthorities } from '../../src/pki/init.js';
import { operatorCredentials } from '../../src/pki/operator-credentials.js';
import { ownFile } from '../../src/pki/own-certificates.js';
import { serverNameOf } from '../../src/pki/roles.js';
import { toJson } from '../../src/runtime/json.js';
import { writeSpec } from '../../src/store/control-files.js';
import type { ObjectStore } from '../../src/store/object-store.js';
import { openStore } from '../../src/store/open.js';
import { DEFAULT_ETCD, ETCD_BIN_DIR, PARTS_DIR } from '../../test/parts/programs.js';
import { claimSubnet } from '../../test/parts/subnet.js';
import { TestHost, type KeptChannels } from './host.js';
import { CTL, run, type Ran } from './programs.js';
import { PATIENCE_MS, until } from './until.js';
import { Writer, type WriterOptions } from './writer.js';

export interface ClusterOptions {
  /** How many hosts there are: etcd-a, etcd-b and so on. */
  hosts?: number;
  /** The spec's; by default every host. */
  memberCount?: number;
  version?: string;
  /** For every daemon. */
  flags?: string[];
  /** For every daemon and the ctl, such as an S3 endpoint and its keys. */
  env?: Record<string, string>;
  /** By default a directory of the cluster's own. */
  storeUrl?: string;
  /** The host part of etcd's URLs, such as `__name__`. */
  urlHost?: string;
  /** By default, loopback addresses that no other test has. */
  addresses?: string[];
  /** Each daemon makes its own key, as at a real first boot. By default it finds one, which is quicker. */
  firstBoot?: boolean;
}

type Credentials = { ca: Buffer; cert: Buffer; key: Buffer };

/** Making keys is slow, so all test clusters share their CAs, which are kept with the parts. */
let authorities: Promise<{ dir: string; admin: Credentials; etcd: Credentials }> | undefined;

async function makeAuthorities() {
  const dir = path.join(PARTS_DIR, `test-authorities-${new Date().getFullYear()}`);
  await fillOnce(dir, (staging) => initAuthorities(staging));
  const etcd = await issueClientCertificate({
    pkiDir: dir,
    role: 'etcd-client',
    commonName: 'test',
    validityMs: 86_400_000,
  });
  return { dir, admin: await operatorCredentials(dir), etcd };
}

/** Real daemons and real etcd with TLS, each host on a loopback address of its own. */
export class TestCluster {
  readonly dir = mkdtempSync(path.join(tmpdir(), 'etcd-manager-e2e-'));
  readonly pkiDir = path.join(this.dir, 'pki');
  readonly storeDir = path.join(this.dir, 'store');
  readonly storeUrl: string;
  readonly env: Record<string, string>;
  readonly hosts: TestHost[];
  /** The value of `--peers`. It stays as it is when a host moves. */
  peers: string;
  store: ObjectStore;
  adminCredentials: Credentials;
  etcdCredentials: Credentials;
  readonly #writers: Writer[] = [];
  readonly #cleanUps: (() => unknown)[] = [];
  #lastAddress = 0;

  private constructor(
    readonly options: ClusterOptions,
    private readonly subnet: string,
  ) {
    this.storeUrl = options.storeUrl ?? `file://${this.storeDir}`;
    this.env = { ...options.env };
    this.hosts = Array.from({ length: options.hosts ?? 3 }, (_, index) => {
      return new TestHost(
        this,
        `etcd-${'abcdefghi'[index]}`,
        options.addresses?.[index] ?? this.newAddress(),
      );
    });
    this.peers = this.hosts.map(({ name, endpoint }) => `${name}=${endpoint}`).join();
  }

  /** Makes the CAs, the store and the spec, and starts nothing. */
  static async create(options: ClusterOptions = {}): Promise<TestCluster> {
    const cluster = new TestCluster(options, await claimSubnet('loopback'));
    const { dir, admin, etcd } = await (authorities ??= makeAuthorities());
    cpSync(dir, cluster.pkiDir, { recursive: true });
    for (const { name } of options.firstBoot ? [] : cluster.hosts)
      writeFileSync(ownFile(cluster.pkiDir, serverNameOf(name), 'key'), etcd.key, { mode: 0o600 });
    mkdirSync(cluster.storeDir);
    cluster.adminCredentials = admin;
    cluster.etcdCredentials = etcd;
    cluster.store = await openStore(cluster.storeUrl, { env: cluster.env });
    await writeSpec(cluster.store, {
      memberCount: options.memberCount ?? cluster.hosts.length,
      etcdVersion: options.version ?? DEFAULT_ETCD,
    });
    return cluster;
  }

  /** Blank hosts elsewhere, with the same names and store. They have copies of its CAs, or CAs of their own. */
  async twin({ sharesCas }: { sharesCas: boolean }): Promise<TestCluster> {
    const options = { ...this.options, addresses: undefined, storeUrl: this.storeUrl, env: this.env };
    const twin = new TestCluster(options, await claimSubnet('loopback'));
    if (sharesCas) cpSync(this.pkiDir, twin.pkiDir, { recursive: true });
    else await initAuthorities(twin.pkiDir);
    twin.adminCredentials = await operatorCredentials(twin.pkiDir);
    twin.etcdCredentials = this.etcdCredentials;
    twin.store = await openStore(twin.storeUrl, { env: twin.env });
    this.onClose(() => twin.close());
    return twin;
  }

  newAddress(): string {
    return `${this.subnet}.${++this.#lastAddress}`;
  }

  sharedFlags(): string[] {
    return [
      '--cluster-name=etcd',
      `--peers=${this.peers}`,
      `--pki-dir=${this.pkiDir}`,
      `--backup-store=${this.storeUrl}`,
      `--etcd-bin-dir=${ETCD_BIN_DIR}`,
      `--hosts-file=${path.join(this.dir, 'hosts')}`,
      ...(this.options.flags ?? []),
    ];
  }

  /** Starts every daemon that is down, and waits until the cluster is healthy. */
  async start(): Promise<this> {
    for (const host of this.hosts) if (!host.isUp) host.start();
    // No `afterEach` prints the logs when this fails in a `before`.
    await this.untilHealthy().catch((error) => {
      throw new Error(`${error.message}\n${this.logs()}`, { cause: error });
    });
    return this;
  }

  host(name: string): TestHost {
    const host = this.hosts.find((each) => each.name === name);
    if (!host) throw new Error(`there is no host called "${name}"`);
    return host;
  }

  async leader(): Promise<TestHost> {
    const isUp = (name: string) => this.hosts.some((host) => host.name === name && host.isUp);
    return this.host((await this.until('a leader', (status) => isUp(status.leader))).leader);
  }

  /** From the first running daemon that answers. */
  async status(kept?: KeptChannels): Promise<ClusterStatus> {
    let failure = new Error('no daemon is running');
    for (const host of this.hosts.filter(({ isUp }) => isUp)) {
      try {
        return await host.status({ kept });
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  }

  /** Resolves with the first status that passes the check. A failure shows the last one. */
  async until(
    what: string,
    check: (status: ClusterStatus) => unknown,
    { timeoutMs = PATIENCE_MS, everyMs = 250 } = {},
  ): Promise<ClusterStatus> {
    let last: ClusterStatus | undefined;
    const kept: KeptChannels = new Map();
    try {
      return await until(what, async () => Boolean(await check((last = await this.status(kept)))) && last, {
        timeoutMs,
        everyMs,
      });
    } catch (error) {
      throw new Error(
        `${error.message} (${error.cause?.message ?? 'no error'}); the last status was ${toJson(last, 1)}`,
        { cause: error },
      );
    } finally {
      for (const channel of kept.values()) channel.close();
    }
  }

  /** Healthy, with nothing left to do. */
  untilHealthy(): Promise<ClusterStatus> {
    return this.until(
      'a healthy cluster',
      (status) => status.health === 'healthy' && !status.waitingFor && !status.operation,
    );
  }

  /** Runs `etcd-manager-ctl` with the first running daemon and that daemon's store, since it refuses any other. */
  ctl(...args: string[]): Promise<Ran> {
    const host = this.hosts.find(({ isUp }) => isUp);
    const reach = host ? [`--endpoint=${host.endpoint}`, `--pki-dir=${this.pkiDir}`] : [];
    const store = host?.flags.findLast((flag) => flag.startsWith('--backup-store='));
    return run(CTL, [store ?? `--backup-store=${this.storeUrl}`, ...reach, ...args], { env: this.env });
  }

  /** What an operator reads when they ask for the status. */
  async shown(): Promise<Ran> {
    const ran = await this.ctl('status');
    if (process.env.SHOW_LOGS) console.error(ran.stdout);
    return { ...ran, stdout: ran.stdout.replace(/\s+/g, ' ') };
  }

  /** Starts writing at once, to any host. */
  writer(options?: WriterOptions): Writer {
    const writer = new Writer(() => this.hosts.map((host) => host.client()), options);
    this.#writers.push(writer);
    return writer;
  }

  /** The ends of every daemon's and etcd's log. */
  logs(): string {
    const tail = (file: string, lines: number) =>
      existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(-lines) : [];
    return this.hosts
      .flatMap(({ name, daemon, logFile, dataDir }) => [
        `--- ${name} (exit: ${daemon?.exitCode ?? daemon?.signalCode ?? 'none'})`,
        ...tail(logFile, 50),
        ...tail(path.join(dataDir, 'etcd-manager/etcd.log'), 4).map((line) => line.slice(0, 300)),
      ])
      .join('\n');
  }

  /** For anything else that a story starts beside the cluster. */
  onClose(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  async close(): Promise<void> {
    await Promise.all([
      ...this.#cleanUps.map((cleanUp) => cleanUp()),
      ...this.#writers.map((writer) => writer.stop()),
      ...this.hosts.map((host) => host.powerOff()),
    ]);
    for (const host of this.hosts) host.closeClient();
    this.store.close();
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
  }
}

/**
 * For use inside `describe`: gives a function that creates clusters, which are closed after each test
 * (or after the suite, where its tests tell one story), with their logs printed if a test failed
 * or `SHOW_LOGS` is set.
 */
export function useClusters({ per = 'test' }: { per?: 'test' | 'suite' } = {}) {
  const open: TestCluster[] = [];
  const closeAll = () => Promise.all(open.splice(0).map((cluster) => cluster.close()));
  afterEach(async function () {
    const { currentTest: test } = this;
    if (test.state === 'failed' || process.env.SHOW_LOGS)
      console.error(`${test.fullTitle()}\n${open.map((cluster) => cluster.logs()).join('\n')}`);
    if (per === 'test') await closeAll();
  });
  after(closeAll);
  return async (options?: ClusterOptions) => {
    const cluster = await TestCluster.create(options);
    open.push(cluster);
    return cluster;
  };
}
