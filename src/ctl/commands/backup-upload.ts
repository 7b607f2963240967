import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { filePath, parseValue } from '../../options/value-kinds.js';
import type { UploadBackupRequest } from '../../generated/etcdmanager/v1/backup.js';
import { defineCommand } from '../command.js';
import { storedLine } from '../output/backup-view.js';

const PART_BYTES = 512 * 1024;
/** Ample for 8 GB on a slow link. */
const UPLOAD_TIMEOUT_MS = 2 * 3_600_000;

export const backupUpload = defineCommand({
  name: 'backup upload',
  arguments: '<file>',
  summary: 'Store a snapshot file as a backup',
  details:
    "It takes a file from etcdctl snapshot save or a stopped member's member/snap/db: plain, gzipped, or zipped as k3s does.",
  examples: ['backup upload snapshot.db'],
  async run(context, _options, [given = '']) {
    const file = parseValue(filePath('FILE'), given, 'FILE');
    const { throughDaemonOrStore } = await import('../backup-access.js');
    const { BackupServiceService: BACKUP } = await import('../../generated/etcdmanager/v1/backup.js');
    const { readHead, uploadBackup } = await import('../../archive/upload.js');
    const { ProgressBar } = await import('../output/progress-bar.js');
    await readHead(file);
    const signal = context.terminal.interrupted();
    const bar = new ProgressBar(context.terminal.stderr);
    async function* parts(): AsyncGenerator<UploadBackupRequest> {
      const { size } = await stat(file);
      if (size === 0) yield { data: Buffer.alloc(0), fileName: file };
      const content = createReadStream(file, { highWaterMark: PART_BYTES });
      for await (const data of content as AsyncIterable<Buffer>) {
        yield { data, fileName: file };
        if (size > PART_BYTES) bar.update(content.bytesRead, size);
      }
    }
    const backup = await throughDaemonOrStore(
      context,
      {},
      ({ channel }) =>
        channel
          .send(BACKUP.uploadBackup, parts(), { timeoutMs: UPLOAD_TIMEOUT_MS, signal })
          .finally(() => bar.stop()),
      async (store) => {
        const { infoOf } = await import('../../api/backups/list.js');
        const { readSpec } = await import('../../store/control-files.js');
        const stored = await uploadBackup({
          store,
          file,
          spec: await readSpec(store).catch(() => undefined),
          signal,
          onProgress: ({ doneBytes, totalBytes }) => bar.update(doneBytes, totalBytes),
        }).finally(() => bar.stop());
        return infoOf(stored);
      },
    );
    context.output.report(backup, (safe) => [storedLine(safe)]);
    for (const warning of backup.warnings) context.output.note(warning, 'warning: ');
  },
});
