import * as z from 'zod';
import { ManagerError } from '../runtime/errors.js';
import { parseVersioned, toJson } from '../runtime/json.js';
import { CONTROL_PREFIX } from './control-files.js';
import type { ControlStore } from './object-store.js';

const FORMAT = 2;

/** PEM. They are kept out of the record, which is copied to every volume and outlives the import. */
const credentialsSchema = z.object({ ca: z.string(), cert: z.string(), key: z.string() });
export type ImportCredentials = z.infer<typeof credentialsSchema>;

const storedSchema = credentialsSchema.extend({ format: z.int() });

export function credentialsKeyOf(id: string): string {
  return `${CONTROL_PREFIX}etcd-manager-import-${id}.json`;
}

/** The private key must have been sealed. */
export async function writeCredentials(
  store: ControlStore,
  key: string,
  credentials: ImportCredentials,
): Promise<void> {
  await store.put(key, toJson({ format: FORMAT, ...credentials }));
}

/** Format 1 has the private key in clear. */
export async function readCredentials(
  store: ControlStore,
  key: string,
): Promise<ImportCredentials & { isSealed: boolean }> {
  const object = await store.get(key);
  if (object) {
    const { format, ...credentials } = parseVersioned(storedSchema, FORMAT, object.body.toString(), key);
    return { ...credentials, isSealed: format > 1 && credentials.key !== '' };
  }
  throw new ManagerError('not-found', `${key}, with the source's TLS files, is missing from the store`, {
    hint: 'abort the import and start it again',
  });
}

export async function deleteCredentials(store: ControlStore, key: string): Promise<void> {
  const [failure] = await store.delete([key], { hideIfKept: true });
  if (failure)
    throw new ManagerError(
      'denied',
      `cannot delete ${key}, which holds an encrypted private key: ${failure.reason}`,
    );
}
