import { hinting, refused } from '../../runtime/errors.js';
import { defineCommand } from '../command.js';
import { commandText, existingSpec, openKopsStore } from '../kops-output.js';

export const restoreBackup = defineCommand({
  name: 'restore-backup',
  arguments: '<name>',
  summary: 'Queue a restore in the store, without asking or waiting',
  details:
    "The whole cluster goes back to the backup, and later writes are lost. The command is signed if you have an admin's credentials.",
  examples: ['restore-backup 2026-03-01T10:15:00Z-000042'],
  async run(context, _options, [name = '']) {
    const { keyless } = await import('../../archive/archive.js');
    const { describeBackup } = await import('../../archive/catalog.js');
    const { specProblem } = await import('../../cluster/spec.js');
    const { queueRestore } = await import('../../store/commands.js');
    const store = await openKopsStore(context);
    const spec = await existingSpec(store);
    const problem = specProblem(spec);
    if (problem) {
      throw refused(
        `the spec cannot be restored into: ${problem}`,
        'correct it with etcd-manager-ctl configure-cluster',
      );
    }
    const hint = 'nothing was queued. etcd-manager-ctl list-backups shows the names';
    const backup = await describeBackup(keyless(store), name).catch(hinting('not-found', hint));
    await context.requireOwnStore();
    const { signerFor } = await import('../command-signer.js');
    const signer = await signerFor(context, store, backup);
    const queued = await queueRestore(store, { backup: name, spec, wallMs: Date.now(), signer });
    if (!signer) {
      context.output.note(
        "the command is not signed, because there are no admin's credentials here. It runs only where every disk is blank, or in kOps' pod. Give --pki-dir, or --cert, --key and --cacert, to sign it.",
        'warning: ',
      );
    }
    context.output.report(queued, (safe) => [`added restore-backup command: ${commandText(safe)}`]);
  },
});
