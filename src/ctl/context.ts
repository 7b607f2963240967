import type { Announcement } from '../daemon/host-registry.js';
import { parseEnvFile } from '../daemon/settings/env-file.js';
import { readSettingsFile } from '../daemon/settings/settings-file.js';
import { endpointOf } from '../network/discovery.js';
import type { ChannelTls } from '../rpc/channel.js';
import { systemClock } from '../runtime/clock.js';
import { hasCode, ManagerError } from '../runtime/errors.js';
import type { ObjectStore } from '../store/object-store.js';
import type { DaemonClient } from './daemon-client.js';
import type { GlobalOptions } from './global-options.js';
import { Output } from './output/output.js';
import type { Terminal } from './terminal.js';

const DEFAULT_PKI_DIR = '/etc/kubernetes/pki/etcd-manager';
const DEFAULT_GRPC_PORT = 8000;

/** How a command reaches the store and a daemon. Each is opened when first asked for, and closed afterwards. */
export class Context {
  readonly output: Output;
  #host: Promise<Announcement | undefined> | undefined;
  #daemon: Promise<DaemonClient> | undefined;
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
    return (this.#host ??= this.#findHost());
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

  /** Fails with `unavailable` if no daemon is known. Whether it answers shows at the first call. */
  daemon(): Promise<DaemonClient> {
    return (this.#daemon ??= this.#connect());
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
    throw new ManagerError('usage', 'no daemon is on this host, and no store was named', {
      hint: 'give --backup-store URL, or --endpoint HOST:PORT with --pki-dir DIR',
    });
  }

  store({ fallback, create }: { fallback?: string; create?: boolean } = {}): Promise<ObjectStore> {
    return (this.#store ??= this.storeUrl(fallback).then(async (url) => {
      const { openStore } = await import('../store/open.js');
      const host = await this.host();
      const kmsKeyId = host && sameStore(host.backupStore, url) ? host.s3KmsKeyId : undefined;
      return openStore(url, { env: this.terminal.env, kmsKeyId, create });
    }));
  }

  /** For what both can do: asks the daemon, or the store where no daemon answers. */
  async daemonOrStore<T>(
    ask: (daemon: DaemonClient) => Promise<T>,
    use: (store: ObjectStore) => Promise<T>,
  ): Promise<T> {
    if ((await this.endpoints()).length > 0) {
      try {
        return await ask(await this.daemon());
      } catch (error) {
        if (!(error instanceof ManagerError && error.code === 'unavailable' && (await this.knownStoreUrl())))
          throw error;
        this.output.note(`${error.message}; using the store instead`);
      }
    }
    return use(await this.store());
  }

  /** Before a write that the store's cluster would obey: asks this host's daemon, if it answers, whose store it is. */
  async requireOwnStore(): Promise<void> {
    if ((await this.endpoints()).length === 0) return;
    const { requireOwnStore } = await import('../rpc/own-store.js');
    try {
      const daemon = await this.daemon();
      await requireOwnStore(() => daemon.status({ local: true }), systemClock);
    } catch (error) {
      if (hasCode(error, 'refused')) throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.allSettled([
      this.#daemon?.then((daemon) => daemon.close()),
      this.#store?.then((store) => store.close()),
    ]);
  }

  async #findHost(): Promise<Announcement | undefined> {
    const { chooseAnnouncement, readAnnouncements, usualRuntimeDirs } =
      await import('../daemon/host-registry.js');
    const { 'runtime-dir': runtimeDir, 'backup-store': url, 'cluster-name': clusterName } = this.options;
    const all = await readAnnouncements(runtimeDir ? [runtimeDir] : usualRuntimeDirs(this.terminal.env));
    const candidates = all.filter(({ backupStore }) => !url || sameStore(backupStore, url));
    return candidates.length === 0 && (url || this.#remote)
      ? undefined
      : chooseAnnouncement(candidates, clusterName);
  }

  async #connect(): Promise<DaemonClient> {
    const [endpoint, ...others] = await this.endpoints();
    if (!endpoint) {
      const which = this.options['backup-store'] ? 'no daemon with this store' : 'no daemon';
      throw new ManagerError('unavailable', `${which} is known on this host`, {
        hint: "give --endpoint HOST:PORT with --pki-dir DIR, or run this on a member's host as the daemon's user",
      });
    }
    const [{ DaemonClient }, tls] = await Promise.all([import('./daemon-client.js'), this.#tls()]);
    return DaemonClient.firstToAnswer([endpoint, ...others], tls);
  }

  /** Reaches any daemon of the cluster with the same credentials. The caller closes it. */
  async connect(endpoint: string): Promise<DaemonClient> {
    const [{ DaemonClient }, tls] = await Promise.all([import('./daemon-client.js'), this.#tls()]);
    return new DaemonClient(endpoint, tls);
  }

  async #tls(): Promise<ChannelTls | undefined> {
    if (this.options.insecure || (!this.#remote && (await this.host())?.insecure)) return undefined;
    return (await import('./client-tls.js')).clientTls(this.options, () => this.pkiDir());
  }
}

export function sameStore(one: string, other: string): boolean {
  const bare = (url: string): string => url.replace(/^file:\/\//, '').replace(/(?<!\/)\/+$/, '');
  return bare(one) === bare(other);
}
