import { archiveIn, ownerFrom, type Archive } from '../archive/archive.js';
import type { Announcement } from '../options/host-registry.js';
import { readKeyring } from '../options/key-files.js';
import { openMirror } from '../options/other-store.js';
import { ignoring, invalid, ManagerError } from '../runtime/errors.js';
import { readRecord } from '../store/record-object.js';
import type { Context } from './context.js';
import { sameStore } from './same-cluster.js';

export interface ArchiveSettings {
  keyFiles: string[];
  recipients: string[];
  mirrorStore?: string | undefined;
  mirrorEnvFile?: string | undefined;
}

/** The keys and the mirror that were given, or else those of this host's daemon. */
export function archiveSettings({ options }: Context, host: Announcement | undefined): ArchiveSettings {
  const { 'backup-key': files, 'backup-recipient': recipients } = options;
  if (recipients.length > 0 && files.length === 0)
    throw invalid('--backup-recipient needs --backup-key', 'add --backup-key FILE');
  const { 'mirror-store': mirrorStore, 'mirror-env-file': mirrorEnvFile } = options;
  if (mirrorEnvFile && !mirrorStore)
    throw invalid('--mirror-env-file needs --mirror-store', 'add --mirror-store URL');
  return {
    keyFiles: files.length > 0 ? files : (host?.backupKeyFiles ?? []),
    recipients: recipients.length > 0 ? recipients : (host?.backupRecipients ?? []),
    mirrorStore: mirrorStore ?? host?.mirrorStore,
    mirrorEnvFile: mirrorStore ? mirrorEnvFile : host?.mirrorEnvFile,
  };
}

/** The store, with those keys and that mirror. */
export async function openArchive(context: Context): Promise<Archive> {
  const [store, found] = await Promise.all([context.store(), context.host()]);
  const host = found && sameStore(found.backupStore, store.url) ? found : undefined;
  const settings = archiveSettings(context, host);
  const keyring = await readKeyring(settings.keyFiles, settings.recipients);
  const mirror = await openMirror(settings, context.terminal.env);
  // Backups must stay readable beside a record that is not.
  const stored = await readRecord(store)
    .catch(ignoring('damaged'))
    .catch((cause: unknown) => {
      if (!mirror || !(cause instanceof ManagerError)) throw cause;
      const hint = `${cause.hint ?? 'check the store and its credentials'}. To read the mirror alone, give --backup-store ${mirror.url}`;
      throw new ManagerError(cause.code, cause.message, { hint, cause });
    });
  const owner = ownerFrom(stored?.record, context.options['cluster-name'] ?? host?.clusterName, false);
  const setting = { keyring, owner: () => owner };
  return archiveIn(store, { ...setting, mirror: mirror && archiveIn(mirror, setting) });
}
