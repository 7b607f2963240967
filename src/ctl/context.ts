import type { Announcement } from '../options/host-registry.js';
import { parseEnvFile } from '../options/env-file.js';
import { readSettingsFile } from '../options/settings-file.js';
import { endpointOf } from '../network/discovery.js';
import type { ChannelTls } from '../api/channel.js';
import { systemClock } from '../runtime/clock.js';
import { hasCode, invalid, ManagerError, messageOf, refused } from '../runtime/errors.js';
import type { ObjectStore } from '../store/object-store.js';
import type { DaemonClient } from './daemon-client.js';
import type { GlobalOptions } from './global-options.js';
import { Output } from './output/output.js';
import { checkClusterName, sameStore } from './same-cluster.js';
import type { Terminal } from './terminal.js';

const DEFAULT_PKI_DIR = '/etc/kubernetes/pki/etcd-manager';
const DEFAULT_GRPC_PORT = 8000;

/** How a command reaches the store and a daemon. Each is opened when first asked for, and closed afterwards. */
export class Context {
  readonly output: Output;
  #host: Promise<Announcement | undefined> | undefined;
  #daemon: Promise<DaemonClient> | undefined;
  #checked: Promise<void> | undefined;
  #hasOtherStore = false;
  #store: Promise<ObjectStore> | undefined;

  private constructor(
    readonly options: GlobalOptions,
    readonly terminal: Terminal,
  ) {
    this.output = new Output(terminal, options.output);
  }

  static async open(options: GlobalOptions, terminal: Terminal): Promise<Context> {
    const file = options['env-file'];
    if (file) Object.assign(terminal.env, parseEnvFile(await readSettingsFile('--env-file', file), file));
    return new Context(options, terminal);
  }

  /** The settings of the daemon on this host. One with another store than `--backup-store` is another cluster's. */
  host(): Promise<Announcement | undefined> {
    return (this.#host ??= import('./local-daemon.js').then(({ findLocalDaemon }) =>
      findLocalDaemon(this.options, this.terminal.env),
    ));
  }

  async pkiDir(): Promise<string> {
    return this.options['pki-dir'] ?? (await this.host())?.pkiDir ?? DEFAULT_PKI_DIR;
  }

  /** Where a daemon should be, if anything says so. */
  async endpoints(): Promise<string[]> {
    if (this.#remote)
      return this.options.endpoint.map(({ host, port }) =>
        endpointOf({ host, port: port ?? DEFAULT_GRPC_PORT }),
      );
    const host = await this.host();
    return host ? [host.endpoint] : [];
  }

  get #remote(): boolean {
    return this.options.endpoint.length > 0;
  }

  /** Fails with `unavailable` if no daemon is known. That it does not answer may show only at the first call. */
  async daemon({ evenIfDown = false } = {}): Promise<DaemonClient> {
    const daemon = await (this.#daemon ??= this.#connect());
    await (this.#checked ??= this.#check(daemon)).catch((error: unknown) => {
      this.#checked = undefined;
      if (!evenIfDown || !hasCode(error, 'unavailable')) throw error;
    });
    return daemon;
  }

  /** The store's URL, if it is known without asking a daemon. `--endpoint` may be another cluster's than this host's. */
  async knownStoreUrl(): Promise<string | undefined> {
    return this.options['backup-store'] ?? (this.#remote ? undefined : (await this.host())?.backupStore);
  }

  async storeUrl(fallback?: string): Promise<string> {
    const url =
      (await this.knownStoreUrl()) ??
      (this.#remote ? (await (await this.daemon()).status()).store?.url : fallback);
    if (url) return url;
    throw invalid(
      'no daemon is on this host, and no store was named',
      'give --backup-store URL, or --endpoint HOST:PORT with --pki-dir DIR',
    );
  }

  store({ fallback, create }: { fallback?: string; create?: boolean } = {}): Promise<ObjectStore> {
    return (this.#store ??= this.storeUrl(fallback).then(async (url) => {
      const { openStore } = await import('../store/open.js');
      const host = await this.host();
      const kmsKeyId = host && sameStore(host.backupStore, url) ? host.s3KmsKeyId : undefined;
      const store = await openStore(url, { env: this.terminal.env, kmsKeyId, create });
      const { 'cluster-name': name, 'backup-store': named } = this.options;
      if (name && named && !host) {
        const { readRecord } = await import('../store/record-object.js');
        // A record that cannot be read is for the command itself to report.
        const stored = await readRecord(store).catch(() => undefined);
        checkClusterName(name, stored?.record.clusterName, `the store ${url}`);
      }
      return store;
    }));
  }

  /**
   * For what both can do: asks the daemon, or the store where no daemon answers. With `storeWins`, also where
   * the daemon has another store than the one that was named.
   */
  async daemonOrStore<T>(
    ask: (daemon: DaemonClient) => Promise<T>,
    use: (store: ObjectStore) => Promise<T>,
    { storeWins = false } = {},
  ): Promise<T> {
    if ((await this.endpoints()).length > 0) {
      try {
        return await ask(await this.daemon());
      } catch (error) {
        const mayGoOn = this.#hasOtherStore ? storeWins : await isDown(error);
        if (!mayGoOn || !(await this.knownStoreUrl())) throw error;
        this.output.note(`${messageOf(error)}; using the store instead`);
      }
    }
    return use(await this.store());
  }

  /** Before a write that the store's cluster would obey: asks this host's daemon, if it answers, whose store it is. */
  async requireOwnStore(): Promise<void> {
    if ((await this.endpoints()).length === 0) return;
    const { requireOwnStore } = await import('../api/own-store.js');
    try {
      const daemon = await this.daemon();
      await requireOwnStore(() => daemon.status({ local: true }), systemClock);
    } catch (error) {
      if (hasCode(error, 'refused') || (hasCode(error, 'unavailable') && !(await isDown(error)))) throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.allSettled([
      this.#daemon?.then((daemon) => daemon.close()),
      this.#store?.then((store) => store.close()),
    ]);
  }

  /** `--endpoint` picks the daemon, so the other options that name a cluster must be true of it. */
  async #check(daemon: DaemonClient): Promise<void> {
    const { 'cluster-name': name, 'backup-store': url } = this.options;
    if (!this.#remote || !(name ?? url)) return;
    const { clusterName, store } = await daemon.status({ local: true });
    const what = `the daemon at ${daemon.channel.endpoint}`;
    checkClusterName(name, clusterName, what);
    if (!url || !store?.url || sameStore(store.url, url)) return;
    this.#hasOtherStore = true;
    throw refused(
      `${what} has the store ${store.url}, not ${url}`,
      'nothing was changed. Leave out --backup-store or --endpoint, whichever is not meant',
    );
  }

  async #connect(): Promise<DaemonClient> {
    const [endpoint, ...others] = await this.endpoints();
    if (!endpoint) {
      const which = this.options['backup-store'] ? 'no daemon with this store' : 'no daemon';
      throw new ManagerError('unavailable', `${which} is known on this host`, {
        hint: "give --endpoint HOST:PORT with --pki-dir DIR, or run this on a member's host as the daemon's user",
      });
    }
    return this.connect(endpoint, ...others);
  }

  /** Reaches any daemon of the cluster with the same credentials. The caller closes it. */
  async connect(...endpoints: [string, ...string[]]): Promise<DaemonClient> {
    const [{ DaemonClient }, tls] = await Promise.all([import('./daemon-client.js'), this.#tls()]);
    return DaemonClient.firstToAnswer(endpoints, tls);
  }

  async #tls(): Promise<ChannelTls | undefined> {
    if (this.options.insecure || (!this.#remote && (await this.host())?.insecure)) return undefined;
    return (await import('./client-tls.js')).clientTls(this.options, () => this.pkiDir());
  }
}

/** A daemon that answers with another CA is not down. It may be another cluster's, and so may its store. */
export async function isDown(error: unknown): Promise<boolean> {
  return hasCode(error, 'unavailable') && !(await import('../api/grpc-errors.js')).isFailedHandshake(error);
}
