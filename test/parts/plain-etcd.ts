import { spawn, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { Binaries } from '../../src/etcd/binaries.js';
import { EtcdClient } from '../../src/etcd/client.js';
import { DEFAULT_ETCD, ETCD_BIN_DIR } from './programs.js';

export const testBinaries = new Binaries({ binDir: ETCD_BIN_DIR, path: process.env.PATH ?? '' });

/** One of 16 million loopback addresses, so that its ports are free however many tests run at once. */
export function loopbackAddress(): string {
  return `127.${randomInt(1, 255)}.${randomInt(256)}.${randomInt(1, 255)}`;
}

export interface PlainOptions {
  version?: string;
  size?: number;
  /** For a lone member. Default: one of its own. */
  address?: string;
  /** `ETCD_*` settings for every member. */
  variables?: Record<string, string>;
  /** Serves clients over mutual TLS. The certificate must name 127.0.0.1, and allow both usages. */
  tls?: { caFile: string; certFile: string; keyFile: string };
}

/** An etcd that nothing supervises. */
export class PlainMember {
  readonly url: string;
  readonly peerUrl: string;
  readonly dataDir: string;
  readonly client: EtcdClient;
  process: ChildProcess | undefined;
  #initial: string[] = [];

  constructor(
    readonly name: string,
    private readonly program: string,
    directory: string,
    private readonly options: PlainOptions,
  ) {
    const { tls } = options;
    const { address = loopbackAddress() } = options;
    this.url = `${tls ? 'https' : 'http'}://${address}:23790`;
    this.peerUrl = `http://${address}:23800`;
    this.dataDir = path.join(directory, name);
    const [ca, cert, key] = tls
      ? [tls.caFile, tls.certFile, tls.keyFile].map((file) => readFileSync(file))
      : [];
    this.client = new EtcdClient({ url: this.url, tls: ca && { ca, cert, key, serverName: '127.0.0.1' } });
  }

  /** Spawns it. The arguments matter at the first start only. */
  start(cluster?: PlainMember[], state = 'existing'): void {
    const { tls, variables } = this.options;
    if (cluster) {
      const members = cluster.map(({ name, peerUrl }) => `${name}=${peerUrl}`);
      this.#initial = [`--initial-cluster=${members.join()}`, `--initial-cluster-state=${state}`];
    }
    const env = {
      ETCD_NAME: this.name,
      ETCD_DATA_DIR: this.dataDir,
      ETCD_LISTEN_CLIENT_URLS: this.url,
      ETCD_ADVERTISE_CLIENT_URLS: this.url,
      ETCD_LISTEN_PEER_URLS: this.peerUrl,
      ETCD_INITIAL_ADVERTISE_PEER_URLS: this.peerUrl,
      // A lone member need not wait for anyone before it elects itself.
      ...((this.options.size ?? 1) === 1 && { ETCD_HEARTBEAT_INTERVAL: '20', ETCD_ELECTION_TIMEOUT: '200' }),
      ...(tls && {
        ETCD_CLIENT_CERT_AUTH: 'true',
        ETCD_TRUSTED_CA_FILE: tls.caFile,
        ETCD_CERT_FILE: tls.certFile,
        ETCD_KEY_FILE: tls.keyFile,
      }),
      ...variables,
    };
    const log = openSync(`${this.dataDir}.log`, 'a');
    this.process = spawn(this.program, this.#initial, { env, stdio: ['ignore', log, log] });
    closeSync(log);
  }

  async untilServing(): Promise<void> {
    const deadline = Date.now() + 50_000;
    while (!(await this.client.linearizableRevision({ timeoutMs: 1000 }).catch(() => false))) {
      if (!this.#running || Date.now() > deadline)
        throw new Error(`${this.name} does not serve:\n${this.log()}`);
      await delay(20);
    }
  }

  async kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    if (this.#running && this.process?.kill(signal)) await once(this.process, 'exit');
  }

  log(): string {
    return readFileSync(`${this.dataDir}.log`, 'utf8');
  }

  get #running(): boolean {
    return this.process?.exitCode === null && this.process.signalCode === null;
  }
}

/** Starts a cluster and waits until every member serves. `client` and `url` are the first member's. */
export async function startPlainEtcd(options: PlainOptions = {}) {
  const program = await testBinaries.find(options.version ?? DEFAULT_ETCD);
  const directory = await mkdtemp(path.join(tmpdir(), 'plain-etcd-'));
  const members: PlainMember[] = [];
  /** Makes one more member, neither added to the cluster nor started. */
  const newMember = () => {
    const member = new PlainMember(`plain-${members.length}`, program, directory, options);
    members.push(member);
    return member;
  };
  const stop = async () => {
    for (const member of members) member.client.close();
    await Promise.all(members.map((member) => member.kill()));
    await rm(directory, { recursive: true, force: true });
  };
  const first = newMember();
  while (members.length < (options.size ?? 1)) newMember();
  for (const member of members) member.start(members, 'new');
  try {
    await Promise.all(members.map((member) => member.untilServing()));
  } catch (error) {
    await stop();
    throw error;
  }
  return { members, client: first.client, url: first.url, directory, newMember, stop };
}

export type PlainEtcd = Awaited<ReturnType<typeof startPlainEtcd>>;
