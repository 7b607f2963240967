import type { ClusterSpec } from '../cluster/spec.js';
import { ManagerError } from '../runtime/errors.js';
import type { QueuedRestore } from '../cluster/observation.js';
import type { ObjectStore } from '../store/object-store.js';
import type { Context } from './context.js';

// Scripts read what kOps' six commands print, so the text here never changes.

const KOPS_DEFAULT_STORE = '/backups';

/** Prints the line that each of these commands starts with, and opens the store. */
export async function openKopsStore(context: Context, { create = false } = {}): Promise<ObjectStore> {
  const url = await context.storeUrl(KOPS_DEFAULT_STORE);
  if (!context.output.json) context.output.line(`Backup Store: ${url}`);
  return context.store({ fallback: KOPS_DEFAULT_STORE, create });
}

export async function existingSpec(store: ObjectStore): Promise<ClusterSpec> {
  const spec = await (await import('../store/control-files.js')).readSpec(store);
  if (spec) return spec;
  throw new ManagerError('not-found', `there is no cluster spec in ${store.url}`, {
    hint: 'check --backup-store; for a new cluster, run etcd-manager-ctl configure-cluster',
  });
}

/** Protobuf's text form, which leaves out zero values. */
export function specText({ memberCount, etcdVersion }: ClusterSpec): string {
  return [
    memberCount && `member_count:${memberCount}`,
    etcdVersion && `etcd_version:${JSON.stringify(etcdVersion)}`,
  ]
    .filter(Boolean)
    .join(' ');
}

export function commandText({ timestampNs, spec, backup }: QueuedRestore): string {
  return `timestamp:${timestampNs} restore_backup:{cluster_spec:{${specText(spec)}} backup:${JSON.stringify(backup)}}`;
}
