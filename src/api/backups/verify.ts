import type { Archive } from '../../archive/archive.js';
import type { VerifyBackupReply, VerifyBackupRequest } from '../../generated/etcdmanager/v1/backup.js';
import { describeBackup } from '../../archive/catalog.js';
import type { Proof } from '../../archive/drill.js';
import { resolveMoment } from '../../journal/resolve.js';
import type { JobOptions } from '../../snapshot/snapshot-check.js';
import type { Requester } from './replies.js';

export interface Driller {
  store: Archive;
  drill: (name: string, options: JobOptions) => Promise<Proof>;
}

/** For `latest`, it proves the backup that a restore of `latest` would start from. */
export async function verify(
  { store, drill }: Driller,
  request: VerifyBackupRequest,
  caller: Requester<VerifyBackupReply>,
): Promise<void> {
  const { signal } = caller;
  const isLatest = !request.name || request.name === 'latest';
  const latest = isLatest ? await resolveMoment(store, { kind: 'latest' }, { signal }) : undefined;
  const { name } = await describeBackup(store, latest?.base ?? request.name, { signal });
  const onProgress = caller.step(`restoring backup ${name} into a scratch etcd`);
  const { revision, keyCount, replayedTo, unrecorded, mirror } = await drill(name, { onProgress, signal });
  const warnings = [
    ...(latest?.notes ?? []),
    ...(unrecorded ? [`the result could not be stored: ${unrecorded}`] : []),
    ...(mirror?.error ? [`the mirror's copy was not proven: ${mirror.error}`] : []),
  ];
  await caller.send({
    proof: {
      name,
      revision,
      keyCount,
      replayedToRevision: replayedTo,
      warnings,
      mirrorProven: mirror !== undefined && !mirror.error,
    },
  });
}
