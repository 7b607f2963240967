import { mkdir } from 'node:fs/promises';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { FileStore } from './file/store.js';
import { FOLDER_MODE } from './file/tree.js';
import type { ObjectStore } from './object-store.js';
import { s3Settings } from './s3/settings.js';
import { parseStoreUrl } from './store-url.js';

export interface StoreOptions {
  env: NodeJS.ProcessEnv;
  kmsKeyId?: string | undefined;
  /** Makes a file store's root. Daemons never do, since a missing root may be a share that is not mounted. */
  create?: boolean | undefined;
}

/** Does not contact the store, so a daemon starts while the store is down. */
export async function openStore(url: string, options: StoreOptions): Promise<ObjectStore> {
  const location = parseStoreUrl(url);
  if (location.kind === 's3') {
    const settings = s3Settings(options.env, options.kmsKeyId, location.scheme);
    const { S3Store } = await import('./s3/store.js');
    return new S3Store(location, settings);
  }
  if (location.kind !== 'file') {
    const open =
      location.kind === 'gcs'
        ? (await import('./gcs/store.js')).gcsStore
        : (await import('./azure/store.js')).azureStore;
    return open(location, options.env);
  }
  if (options.create) {
    await mkdir(location.root, { recursive: true, mode: FOLDER_MODE }).catch((cause: unknown) => {
      throw new ManagerError('failed', `cannot create the backup store: ${messageOf(cause)}`, {
        cause,
        hint: 'name a directory that this user may write',
      });
    });
  }
  return new FileStore(location.root);
}
