import { existsSync } from 'node:fs';
import { authOfMember } from '../snapshot/read-auth.js';
import type { AuthState } from '../cluster/auth-state.js';
import type { ProcessState } from '../cluster/etcd-facts.js';
import type { Membership, MemberUrls } from '../cluster/membership.js';
import { EtcdClient } from '../etcd/client.js';
import type { EtcdEndpoint } from '../etcd/connection.js';
import { type EtcdLaunch, readTlsFiles } from '../etcd/launch.js';
import { findMembers } from '../etcd/member-process.js';
import { reachPeerPorts } from '../etcd/peer-port.js';
import { rootSocketEndpoint, rootSocketPath } from '../etcd/root-socket.js';
import { listenersOf, localUrls } from '../etcd/settings.js';
import { Supervisor, type SupervisorOptions } from '../etcd/supervisor.js';
import type { DaemonCertificates } from '../pki/daemon-certificates.js';
import { explain, ManagerError, refused } from '../runtime/errors.js';
import { refuseChangedName, refuseChangedPeerUrls, refuseOtherVolume } from './changed-settings.js';
import type { DiskVolume } from './disk-volume.js';
import type { LocalEtcd } from './local-etcd.js';
import { makeRoom } from './make-room.js';
import { advertisedPeerUrls, currentUrls, nextPeerUrls, storedPeerUrls } from './peer-urls.js';
import { isEtcdRunningOn } from '../etcd/processes.js';

export interface SupervisedEtcdOptions
  extends
    Omit<SupervisorOptions, 'runDir' | 'beforeStart'>,
    Pick<EtcdLaunch, 'name' | 'listenAddress' | 'metricsUrls' | 'tuning'> {
  urls: MemberUrls;
  volume: DiskVolume;
  certificates: DaemonCertificates;
}

/** A real etcd process, with its certificates and a client for it. */
export class SupervisedEtcd implements LocalEtcd {
  readonly #supervisor: Supervisor;
  #launch: EtcdLaunch | undefined;
  /** Why etcd got no certificates, and so never reached the supervisor. */
  #fault: string | undefined;
  /** Reading a large database must not hold up a stop. */
  #checking: AbortController | undefined;
  #client: EtcdClient | undefined;
  /** Kept open for one more turn, since a backup may be streaming through it. */
  #previousClient: EtcdClient | undefined;

  constructor(private readonly options: SupervisedEtcdOptions) {
    const { binaries, volume, clock, log, onChange, forwardLog } = options;
    const runDir = volume.layout.ownDir;
    const beforeStart = (): Promise<void> => this.#checkData();
    this.#supervisor = new Supervisor({ binaries, runDir, clock, log, onChange, beforeStart, forwardLog });
    options.certificates.onRenewed(() => this.#replaceClient());
  }

  async run(membership: Membership, { inUnison = false } = {}): Promise<void> {
    const { name, volume, certificates, listenAddress, metricsUrls, tuning } = this.options;
    const urls = currentUrls(this.options.urls, membership, name);
    const tls = await certificates
      .issueForEtcd({
        dir: volume.layout.pkiDir(membership.token),
        // The others dial the stored URLs until etcd's member list has the new ones.
        peerUrls: [...this.options.urls.peer, ...storedPeerUrls(membership, name)],
        clientUrls: [...urls.client, ...urls.quarantine],
        runningEnv: () => this.#supervisor.runningEnv(),
      })
      .catch((error: unknown) => {
        this.#fault = explain(error);
        throw error;
      });
    this.#fault = undefined;
    const peerUrls = advertisedPeerUrls(this.options.urls, membership, name);
    this.#launch = {
      name,
      version: membership.etcdVersion,
      dataDir: volume.layout.dataDir(membership.token),
      token: membership.token,
      initialCluster: membership.nodes.map((node) => ({
        name: node.name,
        peerUrls: node.name === name ? peerUrls : node.urls.peer,
      })),
      inUnison,
      initialState: membership.founding ? 'new' : 'existing',
      peerUrls,
      nextPeerUrls: nextPeerUrls(this.options.urls, membership, name),
      clientUrls: membership.quarantined ? urls.quarantine : urls.client,
      quarantined: membership.quarantined,
      listenAddress,
      metricsUrls,
      tls,
      tuning,
    };
    await this.#supervisor.run(this.#launch);
  }

  async stop(graceMs: number): Promise<void> {
    this.#checking?.abort();
    this.#launch = undefined;
    this.#fault = undefined;
    // An open stream of ours would make etcd wait out the whole grace.
    this.#closeClients();
    this.options.onChange();
    await this.#supervisor.stop({ graceMs });
  }

  async refuseNewSettings(membership: Membership | undefined): Promise<void> {
    if (membership) await this.#refuseChangedName(membership);
    const { name, urls, listenAddress, certificates, volume } = this.options;
    const { layout } = volume;
    if (membership) refuseChangedPeerUrls(urls, membership, name);
    else await refuseOtherVolume({ name, peerUrls: urls.peer, listenAddress }, layout.dataRoot);
    const { serving } = membership ? await findMembers(layout.ownDir, layout.dataDir(membership.token)) : {};
    const clientUrls = [...urls.client, ...urls.quarantine];
    await certificates.tryFor({ peerUrls: urls.peer, clientUrls, runningEnv: () => serving?.env });
  }

  isLeftRunning({ token }: Membership): Promise<boolean> {
    return isEtcdRunningOn(this.options.volume.layout.dataDir(token));
  }

  release(): void {
    this.#checking?.abort();
    this.#launch = undefined;
    this.#closeClients();
    this.#supervisor.release();
  }

  state(): ProcessState {
    const state = this.#supervisor.state();
    return this.#fault && state.phase === 'stopped' ? { ...state, lastError: this.#fault } : state;
  }

  checkSettings(): Promise<void> {
    return this.#supervisor.checkSettings();
  }

  untilListening(atMostMs: number): Promise<void> {
    return this.#supervisor.untilListening(atMostMs);
  }

  reach(peerUrls: string[]): Promise<void> {
    return reachPeerPorts(peerUrls);
  }

  actualVersion(version: string): Promise<string> {
    return this.options.binaries.actualVersion(version);
  }

  /** It dials the running process's own listener, so it works while names do not resolve or the settings have changed. */
  client(): EtcdClient | undefined {
    const { name, listenAddress, certificates, volume } = this.options;
    if (!this.#launch) return this.#client;
    const env = this.#supervisor.runningEnv();
    if (!env && this.#client) return this.#client;
    const { client = localUrls(this.#launch.clientUrls, listenAddress)[0] ?? '', http: httpUrl } =
      listenersOf(env ?? {});
    // An adopted etcd may have been started without the socket.
    const { pid } = this.#supervisor.state();
    const hasSocket = !this.#launch.tls && existsSync(rootSocketPath(pid));
    const { url, httpUrl: httpUrlBefore } = this.#client?.endpoint ?? {};
    const isSamePlace = hasSocket ? url?.endsWith(rootSocketPath(pid)) : url === client;
    if (isSamePlace && httpUrl === httpUrlBefore) return this.#client;
    if (this.#client) this.#replaceClient();
    const credentials = client.startsWith('https:') ? certificates.etcdClient() : undefined;
    const place = hasSocket
      ? rootSocketEndpoint(volume.layout.ownDir, pid)
      : { url: client, tls: credentials && { ...credentials, serverName: name } };
    return (this.#client = new EtcdClient({ ...place, httpUrl }));
  }

  /** From its database, so it needs no quorum. */
  async auth(): Promise<AuthState> {
    if (!this.#launch) throw new ManagerError('unavailable', 'its etcd is not running');
    return authOfMember(this.#launch.dataDir);
  }

  /** Its peer port, as another member would call it. */
  async peerEndpoint(): Promise<EtcdEndpoint> {
    const { name } = this.options;
    const url = listenersOf(this.#supervisor.runningEnv() ?? {}).peer;
    if (url === undefined) throw new ManagerError('unavailable', 'its etcd is not running');
    const files = this.#launch?.tls?.peer;
    return files ? { url, tls: { ...(await readTlsFiles(files)), serverName: name } } : { url };
  }

  /** Only the record says whose disk this is. The member reports a copy that cannot be read. */
  async #refuseChangedName({ token }: Membership): Promise<void> {
    const { name, volume } = this.options;
    const record = await volume.readRecord().catch(() => undefined);
    if (record?.token === token) refuseChangedName(name, (await volume.read()).diskId, record.voters);
  }

  /** Safety rule 11, and the guard against restarting on a directory that was emptied under us. */
  async #checkData(): Promise<void> {
    const launch = this.#launch;
    const { volume } = this.options;
    const { lastError: error } = this.#supervisor.state();
    const { signal } = (this.#checking = new AbortController());
    if (launch && (await volume.mayStart(launch.token, error ? { error, signal } : undefined)))
      return error ? makeRoom(volume.layout) : undefined;
    throw refused('its data is damaged, or no longer on the volume');
  }

  #replaceClient(): void {
    this.#previousClient?.close();
    this.#previousClient = this.#client;
    this.#client = undefined;
  }

  #closeClients(): void {
    this.#replaceClient();
    this.#replaceClient();
  }
}
