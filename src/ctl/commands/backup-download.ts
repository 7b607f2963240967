import { filePath, parseValue } from '../../options/value-kinds.js';
import type {
  BackupInfo,
  DownloadBackupReply,
  ResolvedTarget,
} from '../../generated/etcdmanager/v1/backup.js';
import { defineCommand } from '../command.js';
import { SCRATCH_OPTIONS } from '../scratch-options.js';

export const backupDownload = defineCommand({
  name: 'backup download',
  arguments: '<target> <file>',
  summary: 'Save a backup or a moment as a snapshot file',
  details:
    'TARGET is a backup name, latest, a revision or a time, and the file holds what a restore of it would give. It is checked, and is what etcdutl takes. It is gzipped if its name ends in .gz.',
  options: SCRATCH_OPTIONS,
  examples: ['backup download latest snapshot.db'],
  async run(context, options, [text = '', given = '']) {
    const file = parseValue(filePath('FILE'), given, 'FILE');
    const { runJob } = await import('../backup-access.js');
    const { BackupServiceService: BACKUP } = await import('../../generated/etcdmanager/v1/backup.js');
    const { parseTarget, targetText } = await import('../../api/backups/target.js');
    const { saveSnapshot } = await import('../../snapshot/snapshot-file.js');
    let backup: BackupInfo | undefined;
    let at: ResolvedTarget | undefined;
    async function* dataOf(replies: AsyncIterable<DownloadBackupReply>): AsyncGenerator<Buffer> {
      for await (const reply of replies) {
        backup = reply.backup ?? backup;
        at = reply.at ?? at;
        if (reply.data) yield reply.data;
      }
    }
    await runJob(context, options, {
      method: BACKUP.downloadBackup,
      request: { name: targetText(parseTarget(text)) },
      here: async (tools, ...job) =>
        (await import('../../api/backups/download.js')).download(
          { store: tools.store, withTools: (work) => work(tools) },
          ...job,
        ),
      read: (replies) => saveSnapshot(dataOf(replies), file, { what: 'the download' }),
    });
    context.output.report({ backup, at, file }, (safe) => {
      const isReplayed = safe.at && safe.at.target !== safe.backup?.name;
      return [`saved ${isReplayed ? safe.at?.description : `backup ${safe.backup?.name}`} as ${safe.file}`];
    });
    for (const note of at?.notes ?? []) context.output.note(note, 'warning: ');
  },
});
