import type { DownloadBackupReply, DownloadBackupRequest } from '../../generated/etcdmanager/v1/backup.js';
import type { ObjectStore } from '../../store/object-store.js';
import { readBackup } from '../fetch.js';
import { SnapshotCheck } from '../snapshot-check.js';
import { findBackup, infoOf } from './list.js';
import type { Caller } from './replies.js';

export async function download(
  { store }: { store: ObjectStore },
  request: DownloadBackupRequest,
  caller: Caller<DownloadBackupReply>,
): Promise<void> {
  const { signal } = caller;
  const { name } = await findBackup(store, request.name, { signal });
  const onProgress = caller.step(`downloading backup ${name}`);
  await readBackup({ store, name, signal }, async (backup, body, what) => {
    await caller.send({ backup: infoOf(backup) });
    for await (const data of new SnapshotCheck({ what, onProgress }).pass(body)) await caller.send({ data });
  });
}
