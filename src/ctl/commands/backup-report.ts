import { defineCommand } from '../command.js';
import { PERIOD_OPTIONS, periodOf } from '../period-options.js';

const REPORT_TIMEOUT_MS = 600_000;

export const backupReport = defineCommand({
  name: 'backup report',
  summary: 'Show an auditor the drills, spans, encryption and mirror',
  details:
    "It lists each drill with its time, backup, checksum, duration, host and result, the spans that can be restored and their gaps, the state of encryption, and the mirror's.",
  options: { since: PERIOD_OPTIONS.since },
  examples: ['backup report', 'backup report --since "90d ago" -o json'],
  async run(context, { since }) {
    const [{ throughDaemonOrStore }, { BackupServiceService: BACKUP }, { reportLines }] = await Promise.all([
      import('../backup-access.js'),
      import('../../generated/etcdmanager/v1/backup.js'),
      import('../output/report-view.js'),
    ]);
    const request = await periodOf({ since });
    const report = await throughDaemonOrStore(
      context,
      {},
      ({ channel }) => channel.call(BACKUP.getBackupReport, request, { timeoutMs: REPORT_TIMEOUT_MS }),
      async (store) => (await import('../../api/backups/report.js')).reportOnBackups(store, request),
    );
    context.output.report(report, reportLines);
  },
});
