import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Client, credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import type { TestHost } from '../../../e2e/harness/host.js';
import { Serial } from '../../../src/runtime/serial.js';
import { certify } from './certify.js';
import { DoubleLeader } from './leader.js';
import { Crash, DoubleMember } from './member.js';
import { METHODS } from './wire.js';

const HEALTHY_FOR_MS = 60_000;
const CYCLE_MS = 700;
const TOKEN_CHECKED = ['JoinCluster', 'Reconfigure', 'DoBackup', 'DoRestore', 'StopEtcd'];

/**
 * Stands in for kOps' Go daemon on one host, with real TLS and a real etcd. It cycles faster than the
 * original, and neither adds nor replaces members.
 */
export class GoDouble {
  readonly member: DoubleMember;
  readonly leader = new DoubleLeader(this);
  /** Inputs that would have killed the real daemon. */
  readonly crashes: string[] = [];
  /** The last view that it accepted, and the last addresses that it was given. */
  view;
  memberMap;
  readonly #server = new Server();
  readonly #clients = new Map<string, Client>();
  readonly #contactMs = new Map<string, number>();
  readonly #cycles = new Serial();
  #credentials;
  #running: Promise<void> | undefined;
  #stopped = false;

  constructor(readonly host: TestHost) {
    this.member = new DoubleMember(host);
  }

  async start(): Promise<this> {
    const { cluster, name, endpoint } = this.host;
    const serverName = `etcd-manager-server-${name}`;
    const server = await certify(cluster, 'etcd-manager-ca', serverName, [serverName]);
    const client = await certify(cluster, 'etcd-manager-ca', `etcd-manager-client-${name}`, []);
    this.#credentials = credentials.createSsl(client.ca, client.key, client.cert);
    await this.member.start();
    for (const [method, { path, responseSerialize, requestDeserialize }] of Object.entries(METHODS)) {
      const handler = ({ request }, reply) =>
        this.#answer(method, request).then(
          (value) => reply(null, value ?? {}),
          (error) => reply(this.#noted(error)),
        );
      this.#server.register(path, handler, responseSerialize, requestDeserialize, 'unary');
    }
    const pair = { cert_chain: server.cert, private_key: server.key };
    const bind = promisify(this.#server.bindAsync.bind(this.#server));
    await bind(endpoint, ServerCredentials.createSsl(server.ca, [pair], true));
    this.#running = this.#run();
    return this;
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#running;
    this.#server.forceShutdown();
    for (const client of this.#clients.values()) client.close();
    await this.member.stop();
  }

  /** For a change that must not fall in the middle of a cycle. */
  betweenCycles<T>(change: () => Promise<T>): Promise<T> {
    return this.#cycles.run(change);
  }

  /** The first one leads. */
  healthy() {
    const isHealthy = (name: string) => Date.now() - (this.#contactMs.get(name) ?? 0) < HEALTHY_FOR_MS;
    const names = this.host.cluster.hosts.map(({ name }) => name).filter(isHealthy);
    return names.map((id) => ({ id, endpoints: this.endpointsOf(id) }));
  }

  endpointsOf(name: string): string[] {
    return [this.host.cluster.host(name).endpoint];
  }

  call(name: string, method: string, request: object) {
    if (!this.#clients.has(name)) {
      const options = {
        'grpc.ssl_target_name_override': `etcd-manager-server-${name}`,
        'grpc.default_authority': `etcd-manager-server-${name}`,
        'grpc.max_reconnect_backoff_ms': 1000,
        'grpc.enable_http_proxy': 0,
      };
      this.#clients.set(name, new Client(this.endpointsOf(name)[0], this.#credentials, options));
    }
    const { path, requestSerialize, responseDeserialize } = METHODS[method];
    const client = this.#clients.get(name);
    const send = promisify(client.makeUnaryRequest.bind(client));
    return send(path, requestSerialize, responseDeserialize, request, { deadline: Date.now() + 60_000 });
  }

  async #run(): Promise<void> {
    const { name, cluster } = this.host;
    while (!this.#stopped) {
      await Promise.all(
        cluster.hosts.map((peer) => this.#ping(peer.name).catch((error) => this.#noted(error))),
      );
      if (this.healthy()[0]?.id === name) await this.betweenCycles(() => this.leader.cycle());
      await delay(CYCLE_MS);
    }
  }

  async #ping(name: string): Promise<void> {
    const { info } = await this.call(name, 'Ping', { info: this.#ownInfo() });
    if (info?.id !== name) throw new Crash('a PingResponse without the right info');
    this.#contactMs.set(name, Date.now());
  }

  async #answer(method: string, request) {
    if (TOKEN_CHECKED.includes(method)) {
      if (!request.header) throw new Crash(`${method} without a header`);
      const { cluster_name, leadership_token } = request.header;
      if (cluster_name !== 'etcd' || leadership_token !== this.view?.leadership_token)
        throw new Error('the sender does not lead');
    }
    switch (method) {
      case 'Ping':
        this.#contactMs.set(request.info.id, Date.now());
        return { info: this.#ownInfo() };
      case 'LeaderNotification': {
        const healthy = this.healthy();
        if (healthy.some(({ id }) => !request.view.healthy.some((listed) => listed.id === id)))
          return { accepted: false, view: { healthy } };
        this.view = request.view;
        return { accepted: true };
      }
      case 'UpdateEndpoints':
        return void (this.memberMap = request.member_map);
      default:
        return this.member[method](request);
    }
  }

  #ownInfo() {
    return { id: this.host.name, endpoints: [this.host.endpoint] };
  }

  #noted(error: Error): Error {
    if (error instanceof Crash) this.crashes.push(error.message);
    return error;
  }
}
