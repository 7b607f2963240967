// The double's own volume and etcd, and the orders that concern them.
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import {
  closeSync,
  createWriteStream,
  existsSync,
  mkdirSync,
  openSync,
  renameSync,
  writeFileSync,
} from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { PORTS, type TestHost } from '../../../e2e/harness/host.js';
import { copyKeys } from '../../../src/snapshot/copy-prefix.js';
import { EtcdClient } from '../../../src/etcd/client.js';
import { testBinaries } from '../../parts/plain-etcd.js';
import { partPath } from '../../parts/programs.js';
import { openBackup } from '../../../src/archive/open-backup.js';
import { certify } from './certify.js';
import { readState } from './strict.js';
import { PHASE, STATE } from './wire.js';

let backups = 0;

/** The real daemon would have died here. */
export class Crash extends Error {}

export class DoubleMember {
  state;
  readonly node;
  #etcd: ChildProcess | undefined;
  #reserved: string | undefined;

  constructor(private readonly host: TestHost) {
    const urls = (port: number) => [`https://${host.address}:${port}`];
    this.state = readState(host.dataDir);
    this.node = {
      name: host.name,
      peer_urls: urls(PORTS.peer),
      client_urls: urls(PORTS.client),
      quarantined_client_urls: urls(PORTS.quarantine),
    };
  }

  GetInfo() {
    const disk_empty = !existsSync(path.join(this.host.dataDir, 'state'));
    return { cluster_name: 'etcd', node_configuration: this.node, etcd_state: this.state, disk_empty };
  }

  async JoinCluster({ phase, cluster_token, nodes, etcd_version }) {
    if (this.#etcd) throw new Error('etcd runs already');
    if (phase === PHASE.prepare) return void (this.#reserved = cluster_token);
    if (this.#reserved !== cluster_token) throw new Error('not prepared');
    const isNew = phase === PHASE.initialCluster;
    this.#save({ new_cluster: isNew, cluster: { cluster_token, nodes }, etcd_version, quarantined: isNew });
    await this.start();
    this.#save({ ...this.state, new_cluster: false });
  }

  async Reconfigure({ set_etcd_version, quarantined }) {
    if (!this.state) throw new Crash('Reconfigure with an empty state');
    this.#save({ ...this.state, etcd_version: set_etcd_version || this.state.etcd_version, quarantined });
    await this.stop();
    await this.start();
  }

  async StopEtcd() {
    if (!this.state) throw new Crash('StopEtcd with an empty state');
    const place = (folder: string) => path.join(this.host.dataDir, folder, this.state.cluster.cluster_token);
    await this.stop();
    mkdirSync(path.dirname(place('data-trashcan')), { recursive: true });
    renameSync(place('data'), place('data-trashcan'));
    this.#save(undefined);
  }

  async DoBackup({ storage, info }) {
    const now = new Date();
    const name = `${now.toISOString().slice(0, 19)}Z-${String(900_000 + ++backups)}`;
    const folder = path.join(storage.replace('file://', ''), name);
    mkdirSync(folder);
    await this.withEtcd(this.GetInfo(), (etcd) =>
      pipeline(etcd.snapshot(), createGzip(), createWriteStream(path.join(folder, 'etcd.backup.gz'))),
    );
    const meta = {
      etcdVersion: this.state.etcd_version,
      timestamp: String(Math.floor(now.getTime() / 1000)),
      clusterSpec: info.cluster_spec,
    };
    writeFileSync(path.join(folder, 'meta.tmp'), JSON.stringify(meta, undefined, 2));
    renameSync(path.join(folder, 'meta.tmp'), path.join(folder, '_etcd_backup.meta'));
    return { name };
  }

  async DoRestore({ backup_name: name }) {
    const { store, dir: workDir } = this.host.cluster;
    const source = await openBackup({
      store,
      name,
      workDir,
      binaries: testBinaries,
      tuning: { variables: {} },
    });
    await this.withEtcd(this.GetInfo(), (etcd) => copyKeys(source, etcd, '')).finally(() => source.close());
  }

  /** Reaches the member that a GetInfo reply describes. */
  async withEtcd<T>({ node_configuration: node, etcd_state }, use: (etcd: EtcdClient) => Promise<T>) {
    const [url] = etcd_state.quarantined ? node.quarantined_client_urls : node.client_urls;
    const etcd = new EtcdClient({
      url,
      tls: { ...this.host.cluster.etcdCredentials, serverName: node.name },
    });
    return use(etcd).finally(() => etcd.close());
  }

  async start(): Promise<void> {
    if (!this.state) return;
    const { name, address, dataDir, cluster } = this.host;
    const { cluster_token: token, nodes } = this.state.cluster;
    const tlsFiles = async (prefix: string, ca: string, folder: string, leaf: string) => {
      const made = await certify(cluster, ca, name, [name, address, '127.0.0.1']);
      const file = (base: string, content: Buffer) => {
        const where = path.join(dataDir, 'pki', token, folder, base);
        mkdirSync(path.dirname(where), { recursive: true });
        writeFileSync(where, content);
        return where;
      };
      return {
        [`${prefix}CLIENT_CERT_AUTH`]: 'true',
        [`${prefix}TRUSTED_CA_FILE`]: file('ca.crt', made.ca),
        [`${prefix}CERT_FILE`]: file(`${leaf}.crt`, made.cert),
        [`${prefix}KEY_FILE`]: file(`${leaf}.key`, made.key),
      };
    };
    const [peerUrl] = nodes.find((node) => node.name === name).peer_urls;
    const [clientUrl] = this.state.quarantined ? this.node.quarantined_client_urls : this.node.client_urls;
    const env = {
      ETCD_NAME: name,
      ETCD_DATA_DIR: path.join(dataDir, 'data', token),
      ETCD_INITIAL_CLUSTER_TOKEN: token,
      ETCD_INITIAL_CLUSTER: nodes.map((node) => `${node.name}=${node.peer_urls[0]}`).join(),
      ETCD_INITIAL_CLUSTER_STATE: this.state.new_cluster ? 'new' : 'existing',
      ETCD_INITIAL_ADVERTISE_PEER_URLS: peerUrl,
      ETCD_LISTEN_PEER_URLS: peerUrl,
      ETCD_ADVERTISE_CLIENT_URLS: clientUrl,
      ETCD_LISTEN_CLIENT_URLS: clientUrl,
      ...(await tlsFiles('ETCD_PEER_', 'etcd-peers-ca', 'peers', 'me')),
      ...(await tlsFiles('ETCD_', 'etcd-clients-ca', 'clients', 'server')),
    };
    const log = openSync(path.join(cluster.dir, `${name}-go-etcd.log`), 'a');
    this.#etcd = spawn(partPath(`etcd ${this.state.etcd_version}`, 'etcd'), {
      env,
      stdio: ['ignore', log, log],
    });
    closeSync(log);
  }

  async stop(): Promise<void> {
    const etcd = this.#etcd;
    this.#etcd = undefined;
    if (etcd?.kill('SIGKILL')) await once(etcd, 'exit');
  }

  #save(state): void {
    this.state = state;
    writeFileSync(path.join(this.host.dataDir, 'state'), STATE.serialize(state ?? {}));
  }
}
