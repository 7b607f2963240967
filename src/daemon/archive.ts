import { archiveIn, ownerFrom, type Archive, type Owner } from '../archive/archive.js';
import { NO_KEYS, type Keyring } from '../archive/encryption/keys.js';
import type { Member } from '../member/member.js';
import type { DaemonOptions } from '../options/load-options.js';
import { readKeyring } from '../options/key-files.js';
import { explain, messageOf } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import type { ObjectStore } from '../store/object-store.js';

/** The stores as this daemon's backups see them. `member` gives undefined until the daemon has its volume. */
export async function openArchive(
  store: ObjectStore,
  mirror: ObjectStore | undefined,
  options: DaemonOptions,
  log: Log,
  member: () => Member | undefined,
): Promise<Archive> {
  const { recipients } = await readKeyring([], options.backupRecipients);
  // Safety rule 1: a key that is lost must not keep etcd down.
  const keyring = await readKeyring(options.backupKeyFiles, recipients).catch((error: unknown): Keyring => {
    log.error(`this daemon takes no backups: ${explain(error)}`);
    return { ...NO_KEYS, problem: messageOf(error) };
  });
  const owner = (): Owner => {
    const { record, ownRecord, membership } = member() ?? {};
    // Beside kOps' daemons there is data and no record, and they could not read an encrypted backup.
    return ownerFrom(record, options.clusterName, record ? record === ownRecord : membership !== undefined);
  };
  return archiveIn(store, { keyring, owner, mirror: mirror && archiveIn(mirror, { keyring, owner }) });
}
