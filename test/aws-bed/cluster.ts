// Built daemons on the bed's machines, with real etcd and a bucket in MinIO.
import { once } from 'node:events';
import { cpSync, readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import path from 'node:path';
import { createServer as createTlsServer, type TlsOptions } from 'node:tls';
import { expect } from 'chai';
import { CTL, DAEMON, run } from '../../e2e/harness/programs.js';
import { DaemonClient } from '../../src/ctl/daemon-client.js';
import { EtcdClient } from '../../src/etcd/client.js';
import { operatorCredentials } from '../../src/pki/operator-credentials.js';
import { ANY_DAEMON_NAME } from '../../src/pki/roles.js';
import { toJson } from '../../src/runtime/json.js';
import { startMinio } from '../parts/minio.js';
import { DEFAULT_ETCD, ETCD_BIN_DIR } from '../parts/programs.js';
import { AwsBed, type BedInstance, SELECTOR } from './bed.js';
import { untilOrExplain } from './programs.js';

export const DNS_SUFFIX = 'internal.example.test';
/** Room for etcd's preallocated log and for a restore. */
export const VOLUME_MIB = 800;

export class AwsCluster {
  /** Added to every daemon's command line. */
  flags: string[] = [];
  daemonCommand = [process.execPath, DAEMON];
  #log = '';
  #store = '';
  #storeEnv = {};

  /** Any bed will do that launches machines as `AwsBed` does. */
  constructor(
    readonly bed: AwsBed,
    private readonly selectorOf: (instance: BedInstance) => object = () => ({
      ...SELECTOR,
      volumeProvider: 'aws',
    }),
  ) {}

  static async start(memberCount: number): Promise<AwsCluster> {
    const cluster = new AwsCluster(await AwsBed.start({ machines: true }));
    await cluster.configure(memberCount, await minioStore(cluster.bed, 's3'));
    return cluster;
  }

  /** Writes the spec and makes the CAs. `ctlEnv` is for the test's own host. */
  async configure(memberCount: number, { url, env, ctlEnv }): Promise<void> {
    const { dir } = this.bed;
    [this.#store, this.#storeEnv] = [url, env];
    const ctl = async (...args) => {
      const { code, stderr } = await run(process.execPath, [CTL, `--runtime-dir=${dir}`, ...args], {
        env: ctlEnv,
      });
      expect(code, stderr).to.equal(0);
    };
    const pkiDir = `--pki-dir=${dir}/pki`;
    const spec = [`--member-count=${memberCount}`, `--etcd-version=${DEFAULT_ETCD}`];
    await Promise.all([
      ctl('configure-cluster', `--backup-store=${url}`, ...spec),
      ctl('certs', 'init', pkiDir),
    ]);
    await ctl('certs', 'issue', pkiDir, '--role=etcd-client', '--name=client', `--out-dir=${dir}`);
  }

  /** Launches an instance that has only what an image would give it: the CAs and the flags. */
  async launch(zone: string) {
    const instance = await this.bed.launch({ zone });
    cpSync(path.join(this.bed.dir, 'pki'), instance.machine.path('/run/pki'), { recursive: true });
    return Object.assign(instance, { daemon: this.startDaemon(instance) });
  }

  startDaemon(instance: BedInstance) {
    const { machine, env, address } = instance;
    const { clusterName, volumeProvider, volumeNameTag, volumeTags } = this.selectorOf(instance);
    const child = machine.spawn(
      [
        ...this.daemonCommand,
        ...[`--cluster-name=${clusterName}`, `--volume-provider=${volumeProvider}`],
        ...[`--volume-name-tag=${volumeNameTag}`, ...volumeTags.map((tag) => `--volume-tag=${tag}`)],
        ...[`--backup-store=${this.#store}`, '--pki-dir=/run/pki', `--etcd-bin-dir=${ETCD_BIN_DIR}`],
        ...[`--dns-suffix=.${DNS_SUFFIX}`, '--grpc-port=3996', '--peer-urls=https://__name__:2380'],
        ...['--client-urls=https://__name__:4001', '--quarantine-client-urls=https://__name__:3994'],
        ...this.flags,
      ],
      { ...env, ...this.#storeEnv },
    );
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (text) => (this.#log += String(text).replace(/^(?=.)/gm, `${address} `)));
    }
    return {
      pid: () => machine.programPid(child),
      kill: () => Promise.all([once(child, 'exit'), process.kill(machine.programPid(child), 'SIGKILL')]),
    };
  }

  /** Runs etcd-manager-ctl on an instance, with no options but these. */
  async ctl({ machine, env }: BedInstance, ...args: string[]) {
    const child = machine.spawn([process.execPath, CTL, ...args], { ...env, ...this.#storeEnv });
    const said = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr']) child[name].on('data', (text) => (said[name] += text));
    const [exit] = await once(child, 'close');
    return { exit, ...said };
  }

  /** Asks from this process, since starting the ctl for each poll would cost more than the cluster does. */
  async statusWhen({ address }: BedInstance, what: string, holds: (status) => boolean) {
    const tls = { ...(await operatorCredentials(`${this.bed.dir}/pki`)), serverName: ANY_DAEMON_NAME };
    let last;
    const probe = async () => {
      const daemon = new DaemonClient(`${address}:3996`, tls);
      last = await daemon.status().finally(() => daemon.close());
      return holds(last) && last;
    };
    return untilOrExplain(what, probe, () => `${toJson(last ?? {}, 1)}\n${this.log}`, 400);
  }

  etcd(address: string): EtcdClient {
    const [ca, cert, key] = ['-ca.crt', '.crt', '.key'].map((end) =>
      readFileSync(`${this.bed.dir}/client${end}`),
    );
    const client = new EtcdClient({
      url: `https://${address}:4001`,
      tls: { ca, cert, key, serverName: 'localhost' },
    });
    this.bed.onClose(() => client.close());
    return client;
  }

  get log(): string {
    return this.#log.slice(-12_000);
  }
}

export async function minioStore(bed: AwsBed, scheme: string) {
  const minio = await startMinio();
  bed.onClose(minio.stop);
  return {
    url: `${scheme}://${await minio.bucket()}/backups/etcd/main`,
    env: { ...minio.env, S3_ENDPOINT: await relay(bed, new URL(minio.endpoint)) },
    ctlEnv: minio.env,
  };
}

/** Lets the machines reach a server on our loopback. With a key and a certificate, it is reached over TLS. */
export async function relay(
  bed: Pick<AwsBed, 'address' | 'onClose'>,
  { hostname, port }: URL,
  identity?: TlsOptions,
): Promise<string> {
  const server = (identity ? createTlsServer : createServer)(identity ?? {}, (inner) => {
    const outer = connect(Number(port), hostname);
    inner.pipe(outer).pipe(inner);
    for (const socket of [inner, outer])
      socket.unref().on('error', () => [inner, outer].map((each) => each.destroy()));
  });
  await once(server.listen(0, bed.address), 'listening');
  bed.onClose(() => void server.close());
  return `http${identity ? 's' : ''}://${bed.address}:${server.address().port}`;
}
