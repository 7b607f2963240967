import { filePath, parseValue } from '../../options/value-kinds.js';
import { defineCommand } from '../command.js';
import { storedLine } from '../output/backup-view.js';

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
    const { sendSnapshot } = await import('../send-snapshot.js');
    const { checkUploadKey, readHead, uploadBackup } = await import('../../archive/upload.js');
    const { ProgressBar } = await import('../output/progress-bar.js');
    await readHead(file);
    const signal = context.terminal.interrupted();
    const bar = new ProgressBar(context.terminal.stderr);
    const backup = await throughDaemonOrStore(
      context,
      {},
      (daemon) => sendSnapshot(daemon, file, bar, signal),
      async (store) => {
        const { infoOf } = await import('../../api/backups/list.js');
        const { readSpec } = await import('../../store/control-files.js');
        const warnings = await checkUploadKey(store);
        const stored = await uploadBackup({
          store,
          file,
          spec: await readSpec(await context.store()).catch(() => undefined),
          signal,
          onProgress: ({ doneBytes, totalBytes }) => bar.update(doneBytes, totalBytes),
        }).finally(() => bar.stop());
        return infoOf({ ...stored, warnings: [...stored.warnings, ...warnings] });
      },
    );
    context.output.report(backup, (safe) => [storedLine(safe)]);
    for (const warning of backup.warnings) context.output.note(warning, 'warning: ');
  },
});
