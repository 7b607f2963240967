import { defineCommand } from '../command.js';
import { backupListLines, setAsideOf, type Restorable } from '../output/backup-view.js';

const LIST_TIMEOUT_MS = 120_000;

export const backupList = defineCommand({
  name: 'backup list',
  summary: 'Show all that can be restored',
  details:
    'The backups, oldest first, the spans of time that the journal holds, and the data that members have set aside.',
  examples: ['backup list', 'backup list --backup-store s3://bucket/main'],
  async run(context) {
    const { throughDaemonOrStore } = await import('../backup-access.js');
    const { BackupServiceService: BACKUP } = await import('../../generated/etcdmanager/v1/backup.js');
    const list = await throughDaemonOrStore<Restorable>(
      context,
      {},
      async (daemon) => {
        const [stored, { members }] = await Promise.all([
          daemon.channel.call(BACKUP.listBackups, {}, { timeoutMs: LIST_TIMEOUT_MS }),
          daemon.status(),
        ]);
        return { ...stored, setAside: setAsideOf(members) };
      },
      async (store) => {
        const { listBackups } = await import('../../api/backups/list.js');
        return { ...(await listBackups(store)), setAside: undefined };
      },
    );
    context.output.report(list, backupListLines);
    for (const warning of list.warnings) context.output.note(warning, 'warning: ');
    if (list.backups.length === 0) context.output.note('the store holds no backup');
  },
});
