import { spawn, type ChildProcess } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { partPath } from '../../test/parts/programs.js';
import type { TestCluster } from './cluster.js';
import { CLEAN_ENV, run } from './programs.js';
import { until } from './until.js';

const PORT = 6443;

/** A real kube-apiserver on a test cluster, which stops it when it closes. Declare `needs('kubernetes')`. */
export class ApiServer {
  readonly #dir: string;
  readonly #address: string;
  readonly #token = randomUUID();
  #process: ChildProcess | undefined;

  constructor(
    private readonly cluster: Pick<
      TestCluster,
      'dir' | 'hosts' | 'newAddress' | 'etcdCredentials' | 'onClose'
    >,
    private readonly flags: string[] = [],
  ) {
    this.#dir = mkdtempSync(path.join(cluster.dir, 'kubernetes-'));
    this.#address = cluster.newAddress();
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const { ca, cert, key } = cluster.etcdCredentials;
    const files = {
      'accounts.key': privateKey.export({ type: 'sec1', format: 'pem' }),
      'tokens.csv': `${this.#token},admin,1,system:masters\n`,
      'etcd-ca.crt': ca,
      'etcd.crt': cert,
      'etcd.key': key,
    };
    for (const [name, content] of Object.entries(files)) writeFileSync(this.#file(name), content);
    cluster.onClose(() => this.stop());
  }

  /** Resolves once it is ready. The URLs may be another etcd's, with plain HTTP or this cluster's CA. */
  async start(etcdUrls = this.cluster.hosts.map(({ clientUrl }) => clientUrl)): Promise<this> {
    const tls = [
      `--etcd-cafile=${this.#file('etcd-ca.crt')}`,
      `--etcd-certfile=${this.#file('etcd.crt')}`,
      `--etcd-keyfile=${this.#file('etcd.key')}`,
    ];
    const args = [
      `--etcd-servers=${etcdUrls.join()}`,
      ...(etcdUrls[0].startsWith('https:') ? tls : []),
      `--cert-dir=${this.#dir}`,
      `--bind-address=${this.#address}`,
      `--advertise-address=${this.#address}`,
      `--secure-port=${PORT}`,
      '--endpoint-reconciler-type=none',
      `--service-account-key-file=${this.#file('accounts.key')}`,
      `--service-account-signing-key-file=${this.#file('accounts.key')}`,
      '--service-account-issuer=https://kubernetes.test',
      `--token-auth-file=${this.#file('tokens.csv')}`,
      '--service-cluster-ip-range=10.0.0.0/24',
      ...this.flags,
    ];
    const log = openSync(this.#file('log'), 'a');
    this.#process = spawn(partPath('kubernetes', 'kube-apiserver'), args, {
      env: CLEAN_ENV,
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    await this.untilReady();
    // It makes its namespaces in the background, and may be ready before they exist.
    await until('the default namespace', () => this.kubectl('get', '--raw=/api/v1/namespaces/default'));
    return this;
  }

  /** Writes an admin's kubeconfig, and gives its path. */
  kubeconfig(): string {
    const cluster = {
      server: `https://${this.#address}:${PORT}`,
      'certificate-authority': this.#file('apiserver.crt'),
    };
    const config = {
      clusters: [{ name: 'test', cluster }],
      users: [{ name: 'test', user: { token: this.#token } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      'current-context': 'test',
    };
    writeFileSync(this.#file('kubeconfig'), JSON.stringify(config));
    return this.#file('kubeconfig');
  }

  /** Runs kube-controller-manager until the cluster closes. With no scheduler or kubelet, Pods stay pending. */
  startControllers(): void {
    const args = [
      `--kubeconfig=${this.kubeconfig()}`,
      '--secure-port=0',
      '--leader-elect=false',
      `--flex-volume-plugin-dir=${this.#file('plugins')}`,
    ];
    const log = openSync(this.#file('log'), 'a');
    const controllers = spawn(partPath('kubernetes', 'kube-controller-manager'), args, {
      env: CLEAN_ENV,
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    this.cluster.onClose(() => controllers.kill('SIGKILL'));
  }

  async untilReady(): Promise<void> {
    await until('kube-apiserver to be ready', () => this.kubectl('get', '--raw=/readyz'), {
      everyMs: 500,
    }).catch((cause) => {
      throw new Error(`${cause.message}:\n${this.log().slice(-2000)}`, { cause });
    });
  }

  /** Gives what kubectl printed, and throws if it failed. */
  async kubectl(...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await run(partPath('kubernetes', 'kubectl'), [
      ...this.#access(),
      '--request-timeout=15s',
      ...args,
    ]);
    if (code !== 0) throw new Error(`kubectl ${args.join(' ')}: ${stderr}`);
    return stdout;
  }

  /** Runs `kubectl create` until the object exists. A try that failed in an election may still have made it. */
  async create(...args: string[]): Promise<void> {
    await until(`kubectl to create ${args.join(' ')}`, () =>
      this.kubectl('create', ...args).catch((error) => {
        if (!error.message.includes('already exists')) throw error;
        return true;
      }),
    );
  }

  /** Starts `kubectl get --watch`, which runs until the server ends it or the cluster closes. */
  watch(...args: string[]): { printed: string; ended: boolean } {
    const watch = { printed: '', ended: false };
    const kubectl = spawn(partPath('kubernetes', 'kubectl'), [...this.#access(), 'get', '--watch', ...args], {
      env: CLEAN_ENV,
    });
    for (const stream of [kubectl.stdout, kubectl.stderr])
      stream.on('data', (text) => (watch.printed += text));
    kubectl.on('close', () => (watch.ended = true));
    this.cluster.onClose(() => kubectl.kill('SIGKILL'));
    return watch;
  }

  /** The names of the default namespace's config maps. */
  async configMaps(): Promise<string[]> {
    const { items } = JSON.parse(await this.kubectl('get', '--raw=/api/v1/namespaces/default/configmaps'));
    return items.map(({ metadata }) => metadata.name);
  }

  log(): string {
    return readFileSync(this.#file('log'), 'utf8');
  }

  /** It can be started again, and then has no cache. */
  async stop(): Promise<void> {
    const running = this.#process;
    if (running?.exitCode !== null || running.signalCode) return;
    running.kill('SIGKILL');
    await once(running, 'exit');
  }

  #access(): string[] {
    return [
      `--server=https://${this.#address}:${PORT}`,
      `--certificate-authority=${this.#file('apiserver.crt')}`,
      `--token=${this.#token}`,
      `--cache-dir=${this.#file('cache')}`,
    ];
  }

  #file(name: string): string {
    return path.join(this.#dir, name);
  }
}
