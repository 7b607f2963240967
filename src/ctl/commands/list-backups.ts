import { defineCommand } from '../command.js';
import { openKopsStore } from '../kops-output.js';

export const listBackups = defineCommand({
  name: 'list-backups',
  summary: "List the backups' names, oldest first",
  examples: ['list-backups --backup-store s3://bucket/main'],
  async run(context) {
    const { listBackupNames } = await import('../../archive/catalog.js');
    context.output.report(
      { backups: await listBackupNames(await openKopsStore(context)) },
      ({ backups }) => backups,
    );
  },
});
