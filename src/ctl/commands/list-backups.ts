import { defineCommand } from '../command.js';
import { openKopsStore } from '../kops-output.js';

export const listBackups = defineCommand({
  name: 'list-backups',
  summary: "List the backups' names, oldest first",
  examples: ['list-backups --backup-store s3://bucket/main'],
  async run(context) {
    const { listBackupNames } = await import('../../archive/catalog.js');
    const names = await listBackupNames(await openKopsStore(context));
    context.output.report({ backups: names }, ({ backups }) => backups);
  },
});
