import { listBackupNames } from '../archive/catalog.js';
import { operationStatus } from '../cluster/status.js';
import { ClusterStatus } from '../generated/etcdmanager/v1/status.js';
import { explain, hasCode, type ManagerError } from '../runtime/errors.js';
import { readPause, readSpec } from '../store/control-files.js';
import { readRecord } from '../store/record-object.js';
import type { Context } from './context.js';

/** The status when no daemon answers: why not, and what the store knows if there is one to ask. */
export async function statusFromStore(context: Context, fault: ManagerError): Promise<ClusterStatus> {
  const status = ClusterStatus.fromPartial({
    health: 'unavailable',
    summary: `${(await context.endpoints()).length > 0 ? `no daemon answers (${fault.message})` : fault.message}. etcd itself may still be serving`,
    advice: [
      fault.hint ??
        'check that the daemon runs and that the certificates are its own, or ask another with --endpoint',
    ],
  });
  const url = await context.knownStoreUrl();
  if (!url)
    return { ...status, advice: [...status.advice, 'give --backup-store to see what the store knows'] };
  try {
    const store = await context.store();
    const [stored, spec, paused, backups] = await Promise.all([
      readRecord(store),
      readSpec(store),
      readPause(store),
      listBackupNames(store),
    ]);
    const record = stored?.record;

    return ClusterStatus.fromPartial({
      ...status,
      clusterName: record?.clusterName,
      spec: spec ?? record?.spec,
      members: record?.voters.map(({ name }) => ({ name, role: 'voter', state: 'unknown' })),
      operation: operationStatus({ record, daemons: [] }),
      paused,
      epoch: record?.epoch,
      term: record?.term,
      store: { url, reachable: true },
      warnings: [
        record
          ? `this is the store's record, last written by ${record.leader}`
          : 'the store holds no record of a cluster',
        backups.length > 0 ? `the store's last backup is ${backups.at(-1)}` : 'the store holds no backup',
      ],
    });
  } catch (error) {
    if (hasCode(error, 'usage')) throw error;
    return ClusterStatus.fromPartial({ ...status, store: { url, error: explain(error) } });
  }
}
