import { filePath, parseValue } from '../../daemon/settings/value-kinds.js';
import type { BackupInfo, DownloadBackupReply } from '../../generated/etcdmanager/v1/backup.js';
import { defineCommand } from '../command.js';

export const backupDownload = defineCommand({
  name: 'backup download',
  arguments: '<name> <file>',
  summary: 'Save a backup as a snapshot file',
  details: 'The file is checked, and is what etcdutl takes. It is gzipped if its name ends in .gz.',
  examples: ['backup download latest snapshot.db'],
  async run(context, _options, [name = '', given = '']) {
    const file = parseValue(filePath('FILE'), given, 'FILE');
    const [{ runJob }, { BackupServiceService: BACKUP }, { parseBackupName }, { saveSnapshot }] =
      await Promise.all([
        import('../backup-access.js'),
        import('../../generated/etcdmanager/v1/backup.js'),
        import('../../backup/requests/target.js'),
        import('../../backup/snapshot-file.js'),
      ]);
    let backup: BackupInfo | undefined;
    async function* dataOf(replies: AsyncIterable<DownloadBackupReply>): AsyncGenerator<Buffer> {
      for await (const reply of replies) {
        backup = reply.backup ?? backup;
        if (reply.data) yield reply.data;
      }
    }
    await runJob(
      context,
      {},
      {
        method: BACKUP.downloadBackup,
        request: { name: parseBackupName(name) },
        here: async (...job) => (await import('../../backup/requests/download.js')).download(...job),
        read: (replies) => saveSnapshot(dataOf(replies), file, { what: 'the download' }),
      },
    );
    context.output.report({ backup, file }, (safe) => [`saved backup ${safe.backup?.name} as ${safe.file}`]);
  },
});
