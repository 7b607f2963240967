import { createHash } from 'node:crypto';
import type { Backup } from '../archive/catalog.js';
import { backupKey } from '../archive/names.js';
import { signAsAdmin } from '../pki/admin-signature.js';
import type { CommandSigner } from '../store/commands.js';
import type { ObjectStore } from '../store/object-store.js';
import { readRecord } from '../store/record-object.js';
import { clientTls } from './client-tls.js';
import type { Context } from './context.js';

/** Signs for this cluster, its present epoch and the backup's bytes. Undefined without an admin's credentials. */
export async function signerFor(
  context: Context,
  store: ObjectStore,
  backup: Backup,
): Promise<CommandSigner | undefined> {
  const { cert, key, cacert, 'pki-dir': pkiDir } = context.options;
  const credentials = await clientTls(context.options, () => context.pkiDir()).catch((error: unknown) => {
    // Credentials that were named must work.
    if (cert || key || cacert || pkiDir) throw error;
  });
  if (!credentials) return undefined;
  const { clusterUid = '', epoch = 0 } = (await readRecord(store))?.record ?? {};
  const sha256 = backup.sidecar?.sha256 ?? (await checksumOf(store, backup));
  return { clusterUid, epoch, sha256, sign: (text) => signAsAdmin(text, credentials) };
}

/** kOps' backups record none. */
async function checksumOf(store: ObjectStore, { name }: Backup): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of (await store.download(backupKey(name, 'data'))).body) hash.update(chunk);
  return hash.digest('hex');
}
