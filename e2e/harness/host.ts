import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { OPTIONS } from '../../src/options/option-table.js';
import { EtcdClient } from '../../src/etcd/client.js';
import { StatusServiceService, type ClusterStatus } from '../../src/generated/etcdmanager/v1/status.js';
import { endpointOf, urlHost } from '../../src/network/discovery.js';
import { DaemonChannel } from '../../src/api/channel.js';
import type { TestCluster } from './cluster.js';
import { CLEAN_ENV, DAEMON } from './programs.js';
import { until } from './until.js';

export const PORTS = { grpc: 3996, peer: 2380, client: 4001, quarantine: 3994 };

export type KeptChannels = Map<TestHost, DaemonChannel>;

/** The daemon refuses a flag that is given twice, so a later `--name=value` replaces an earlier one here. */
export function overriding(flags: string[]): string[] {
  const isReplaced = (flag: string, at: number) => {
    const [start, name] = /^--([^=]+)=/.exec(flag) ?? [];
    return (
      start &&
      OPTIONS[name]?.many !== 'repeats' &&
      flags.findLastIndex((other) => other.startsWith(start)) > at
    );
  };
  return flags.filter((flag, at) => !isReplaced(flag, at));
}

/** One host: a real daemon, the etcd that it starts, and a directory for a disk. */
export class TestHost {
  readonly dataDir: string;
  readonly logFile: string;
  /** Added at the next start, in place of the cluster's own of the same name. */
  flags: string[] = [];
  env: Record<string, string> = {};
  /** A command to start the daemon under, such as `ip netns exec`. It must end in `exec`. */
  wrapper: string[] = [];
  /** Another release's daemon may take its place. */
  program = DAEMON;
  daemon: ChildProcess | undefined;
  #client: { url: string; client: EtcdClient } | undefined;

  constructor(
    readonly cluster: TestCluster,
    readonly name: string,
    public address: string,
  ) {
    this.dataDir = path.join(cluster.dir, name);
    this.logFile = path.join(cluster.dir, `${name}.log`);
    mkdirSync(this.dataDir);
  }

  get endpoint(): string {
    return endpointOf({ host: this.address, port: PORTS.grpc });
  }

  get clientUrl(): string {
    return `https://${urlHost(this.address)}:${PORTS.client}`;
  }

  get isUp(): boolean {
    return this.daemon?.exitCode === null && this.daemon.signalCode === null;
  }

  get args(): string[] {
    const url = (port: number) => `https://${this.cluster.options.urlHost ?? '__address__'}:${port}`;
    return overriding([
      ...this.cluster.sharedFlags(),
      `--name=${this.name}`,
      `--address=${this.address}`,
      `--etcd-address=${this.address}`,
      `--grpc-port=${PORTS.grpc}`,
      `--peer-urls=${url(PORTS.peer)}`,
      `--client-urls=${url(PORTS.client)}`,
      `--quarantine-client-urls=${url(PORTS.quarantine)}`,
      `--data-dir=${this.dataDir}`,
      `--runtime-dir=${path.join(this.cluster.dir, `run-${this.name}`)}`,
      ...this.flags,
    ]);
  }

  start(): this {
    if (this.isUp) throw new Error(`${this.name}'s daemon is running already`);
    const [program, ...args] = [...this.wrapper, this.program, ...this.args];
    const log = openSync(this.logFile, 'a');
    this.daemon = spawn(program, args, {
      env: { ...CLEAN_ENV, ...this.cluster.env, ...this.env },
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    return this;
  }

  /** Signals the daemon and waits for its end. SIGTERM stops etcd too; SIGUSR2 and SIGKILL leave it. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null> {
    if (!this.isUp) return this.daemon?.exitCode ?? null;
    const ended = once(this.daemon, 'exit');
    this.daemon.kill(signal);
    return (await ended)[0];
  }

  /** The daemon and every etcd of this host die at once. */
  async powerOff(): Promise<void> {
    const ended = this.stop('SIGKILL');
    this.#killEtcds();
    await ended;
    await until(`${this.name}'s etcd to die`, () => this.#killEtcds() === 0, { everyMs: 10 });
  }

  /** Powers off, and comes back to a blank disk at the next start. */
  async wipe(): Promise<void> {
    await this.powerOff();
    rmSync(this.dataDir, { recursive: true });
    mkdirSync(this.dataDir);
  }

  /** The member's etcd, if it runs. */
  etcdPid(): number | undefined {
    return this.#etcdPids(path.join(this.dataDir, 'data/'))[0];
  }

  log(): string {
    return this.daemon ? readFileSync(this.logFile, 'utf8') : '';
  }

  /** A client of this host's etcd alone. */
  client(): EtcdClient {
    if (this.#client?.url !== this.clientUrl) {
      this.closeClient();
      const tls = { ...this.cluster.etcdCredentials, serverName: this.name };
      this.#client = { url: this.clientUrl, client: new EtcdClient({ url: this.clientUrl, tls }) };
    }
    return this.#client.client;
  }

  closeClient(): void {
    this.#client?.client.close();
    this.#client = undefined;
  }

  /** A new connection to the daemon, with an admin's certificate unless another is given. Close it. */
  channel(credentials = this.cluster.adminCredentials): DaemonChannel {
    return new DaemonChannel({
      endpoint: this.endpoint,
      tls: { ...credentials, serverName: 'etcd-manager-server' },
    });
  }

  /** Over a new connection, or over one that a caller who asks many times keeps and closes. */
  async status({
    local = false,
    kept,
  }: { local?: boolean; kept?: KeptChannels } = {}): Promise<ClusterStatus> {
    const channel = kept?.get(this) ?? this.channel();
    kept?.delete(this);
    try {
      const status = await channel.call(StatusServiceService.getStatus, { local }, { timeoutMs: 15_000 });
      kept?.set(this, channel);
      return status;
    } finally {
      if (!kept?.has(this)) channel.close();
    }
  }

  #killEtcds(): number {
    const pids = this.#etcdPids(`${this.dataDir}/`);
    for (const pid of pids) {
      try {
        process.kill(pid, 'SIGKILL');
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
    }
    return pids.length;
  }

  /** Only processes that name a path in this host's own temporary directory can match. */
  #etcdPids(under: string): number[] {
    return readdirSync('/proc')
      .filter((entry) => /^\d+$/.test(entry))
      .filter((pid) => {
        try {
          const [program, ...args] = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
          return /^etcd(utl)?$/.test(path.basename(program)) && args.some((arg) => arg.includes(under));
        } catch {
          return false;
        }
      })
      .map(Number);
  }
}
