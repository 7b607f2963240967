import { BY_THE_DAEMONS, defineCommand } from '../command.js';
import { storedLine } from '../output/backup-view.js';

export const backupCreate = defineCommand({
  name: 'backup create',
  summary: 'Take a backup now',
  details: 'It returns once the backup is checked and stored.',
  refuses: BY_THE_DAEMONS,
  examples: ['backup create', 'backup create -o json'],
  async run(context) {
    const { askDaemon, resultOf } = await import('../backup-access.js');
    const { BackupServiceService: BACKUP } = await import('../../generated/etcdmanager/v1/backup.js');
    const daemon = await context.daemon();
    const signal = context.terminal.interrupted();
    const replies = askDaemon(context, daemon, BACKUP.createBackup, { local: false }, signal);
    context.output.report(await resultOf(replies, 'backup'), (safe) => [storedLine(safe)]);
  },
});
