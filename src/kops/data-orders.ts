import type { Archive } from '../archive/archive.js';
import { takeBackup } from '../archive/take-backup.js';
import type { AuthState } from '../cluster/auth-state.js';
import { lineageOf } from '../cluster/lineage.js';
import type { Membership } from '../cluster/membership.js';
import type { ClusterRecord } from '../cluster/record.js';
import type { EtcdClient } from '../etcd/client.js';
import type { DoBackupRequest, DoBackupResponse, DoRestoreRequest } from '../generated/kops/manager.js';
import { refused } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import type { OpenOptions } from '../snapshot/open-snapshot.js';

export interface DataOrdersOptions extends Pick<OpenOptions, 'binaries' | 'tuning' | 'workDir'> {
  /** Used whichever store an order names: every daemon of a cluster is given the same. */
  store: Archive;
  client: () => EtcdClient | undefined;
  readAuth?: (() => Promise<AuthState>) | undefined;
  member: () => { membership: Membership | undefined; record: ClusterRecord | undefined };
  log: Log;
}

/** The two orders of a Go leader that move a whole database. */
export class DataOrders {
  constructor(private readonly options: DataOrdersOptions) {}

  async backUp({ info }: DoBackupRequest): Promise<DoBackupResponse> {
    const { store, member, readAuth, log } = this.options;
    const { client, membership } = this.#running();
    const { token, etcdVersion, nodes } = membership;
    const { record } = member();
    const { name } = await takeBackup({
      store,
      client,
      readAuth,
      etcdVersion,
      reason: { kind: 'periodic' },
      lineage: record?.token === token ? lineageOf(record) : undefined,
      spec: info?.clusterSpec ?? { memberCount: nodes.length, etcdVersion },
    });
    log.debug(`stored backup ${name} on the Go leader's order`);
    return { name };
  }

  /** A Go leader restores by having the keys copied into a new, empty cluster. Leases come along here. */
  async restore({ backupName: name }: DoRestoreRequest): Promise<void> {
    const { client, membership } = this.#running();
    if (!membership.quarantined)
      throw refused('a backup is not copied into a cluster that clients are using');
    const { openBackup } = await import('../archive/open-backup.js');
    const { copyKeys } = await import('../snapshot/copy-prefix.js');
    const { store, binaries, tuning, workDir, log } = this.options;
    const source = await openBackup({ store, name, binaries, tuning, workDir });
    try {
      if (source.snapshot.auth.enabled) {
        throw refused(
          `backup ${name} has etcd's auth on, and a Go leader's restore would open its keys to every client`,
          `replace the Go daemons, and then run \`etcd-manager-ctl restore ${name}\``,
        );
      }
      const { created, overwritten, unchanged } = await copyKeys(source, client, '');
      log.info(
        `copied the ${created + overwritten + unchanged} keys of backup ${name} on the Go leader's order`,
      );
    } finally {
      await source.close();
    }
  }

  #running(): { client: EtcdClient; membership: Membership } {
    const client = this.options.client();
    const { membership } = this.options.member();
    if (!client || !membership) throw refused('etcd does not run here');
    return { client, membership };
  }
}
