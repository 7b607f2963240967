import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import {
  BackupServiceService as BACKUP,
  type BackupInfo,
  type UploadBackupRequest,
} from '../generated/etcdmanager/v1/backup.js';
import type { DaemonClient } from './daemon-client.js';
import type { ProgressBar } from './output/progress-bar.js';

const PART_BYTES = 512 * 1024;
/** Ample for 8 GB on a slow link. */
const UPLOAD_TIMEOUT_MS = 2 * 3_600_000;

/** Has the daemon store the file as a backup. */
export function sendSnapshot(
  { channel }: DaemonClient,
  file: string,
  bar: ProgressBar,
  signal: AbortSignal,
): Promise<BackupInfo> {
  async function* parts(): AsyncGenerator<UploadBackupRequest> {
    const { size } = await stat(file);
    if (size === 0) yield { data: Buffer.alloc(0), fileName: file };
    const content = createReadStream(file, { highWaterMark: PART_BYTES });
    for await (const data of content as AsyncIterable<Buffer>) {
      yield { data, fileName: file };
      if (size > PART_BYTES) bar.update(content.bytesRead, size);
    }
  }
  return channel
    .send(BACKUP.uploadBackup, parts(), { timeoutMs: UPLOAD_TIMEOUT_MS, signal })
    .finally(() => bar.stop());
}
