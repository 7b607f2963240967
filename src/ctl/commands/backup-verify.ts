import { countOf } from '../../cluster/phrases.js';
import { defineCommand } from '../command.js';
import { paragraph } from '../output/layout.js';
import { SCRATCH_OPTIONS } from '../scratch-options.js';

export const backupVerify = defineCommand({
  name: 'backup verify',
  arguments: '[name]',
  summary: 'Prove that a backup restores',
  details:
    'It restores the backup, by default the one that latest starts from, into a scratch etcd and reads every key. A daemon also replays the journal and compares the result with the running cluster.',
  options: SCRATCH_OPTIONS,
  examples: ['backup verify', 'backup verify 2026-03-01T10:15:00Z-000042'],
  async run(context, options, [name = 'latest']) {
    const { runJob, resultOf } = await import('../backup-access.js');
    const { BackupServiceService: BACKUP } = await import('../../generated/etcdmanager/v1/backup.js');
    const { parseBackupName } = await import('../../api/backups/target.js');
    const proof = await runJob(context, options, {
      method: BACKUP.verifyBackup,
      request: { name: parseBackupName(name), local: false },
      async here(tools, request, caller) {
        const { verify } = await import('../../api/backups/verify.js');
        const { verifyBackup } = await import('../../archive/drill.js');
        const { store } = tools;
        await verify(
          { store, drill: (name, job) => verifyBackup({ ...tools, ...job, name }) },
          request,
          caller,
        );
      },
      read: (replies) => resultOf(replies, 'proof'),
    });
    context.output.report(proof, ({ name, keyCount, revision, replayedToRevision: replayed }, style) => [
      ...paragraph(`backup ${name} restores: ${countOf(keyCount, 'key')} at revision ${revision}`, style),
      ...(replayed
        ? paragraph(`with the journal, it matches the cluster at revision ${replayed}`, style)
        : []),
      ...(proof.mirrorProven ? ['it also restores from the mirror alone'] : []),
    ]);
    for (const warning of proof.warnings) context.output.note(warning, 'warning: ');
  },
});
