// On bare metal kOps runs one member, with a store at a path that nothing makes and that its pod does not mount.
import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import path from 'node:path';
import { entriesOf, readIfPresent, syncDirectory } from '../runtime/durable-file.js';
import { ManagerError } from '../runtime/errors.js';
import { HostSystem } from '../volumes/host-system.js';
import { mountAt } from '../volumes/mount-table.js';
import type { DaemonOptions } from '../options/load-options.js';

const KOPS_STORE = '/mnt/disks/backups';

/**
 * The directory that stands for kOps' path, if this is that case. It is the host's, since the pod's own files end
 * with the pod, and it is the cluster's own, since main and events are given one path.
 */
export function bareMetalStore(options: DaemonOptions): string | undefined {
  const { backupStore, containerized, volumeProvider, staticConfig, clusterName } = options;
  if (!containerized || volumeProvider !== 'external' || staticConfig?.nodes.length !== 1) return undefined;
  const named = path.resolve(backupStore.replace(/^file:\/\//, ''));
  if (named !== KOPS_STORE || existsSync(KOPS_STORE)) return undefined;
  return new HostSystem(true).path(KOPS_STORE, clusterName);
}

/** Makes that directory, unless it may be on a share that is not mounted: an empty store allows an empty cluster. */
export async function makeBareMetalStore(directory: string): Promise<void> {
  if (existsSync(directory)) return;
  const host = new HostSystem(true);
  const parent = path.dirname(directory);
  if (!(await mountAt(host.own(), parent))) {
    const table = (await readIfPresent(host.path('/etc/fstab')))?.toString() ?? '';
    const points = table.split('\n').map((line) => /^\s*[^#\s]\S*\s+(\S+?)\/?\s/.exec(line)?.[1]);
    if (points.includes(KOPS_STORE) || (existsSync(parent) && (await entriesOf(parent)).length === 0)) {
      throw new ManagerError('unavailable', `${KOPS_STORE} looks like a mount point with nothing mounted`, {
        hint: `mount it and restart the pod; if it is no share, make ${KOPS_STORE}/${path.basename(directory)} on the host`,
      });
    }
  }
  await mkdir(directory, { recursive: true, mode: 0o770 });
  for (const each of [parent, path.dirname(parent)]) await syncDirectory(each);
}
