import { keyText, parseKey } from '../../snapshot/key-text.js';
import { defineCommand } from '../command.js';
import { SCRATCH_OPTIONS } from '../scratch-options.js';

export const backupGet = defineCommand({
  name: 'backup get',
  arguments: '<target> <key>',
  summary: "Print a key's value from a backup or a moment",
  details:
    'TARGET is a backup name, latest, a revision or a time. Into a file or a pipe the value goes byte for byte, and in JSON as base64.',
  options: SCRATCH_OPTIONS,
  examples: ['backup get "10m ago" /registry/configmaps/shop/settings', 'backup get 48212 /some/key > value'],
  async run(context, options, [text = '', typedKey = '']) {
    const key = parseKey(typedKey);
    const { runJob, resultOf } = await import('../backup-access.js');
    const { BackupServiceService: BACKUP } = await import('../../generated/etcdmanager/v1/backup.js');
    const { parseTarget, targetText } = await import('../../api/backups/target.js');
    const found = await runJob(context, options, {
      method: BACKUP.getKey,
      request: { target: targetText(parseTarget(text)), key },
      here: async (...job) => (await import('../../api/backups/look-inside.js')).getKeyAt(...job),
      read: (replies) => resultOf(replies, 'found'),
    });
    const { output, terminal } = context;
    const { at, value, createRevision, modRevision, version, lease } = found;
    if (output.json) {
      const entry = {
        key: keyText(key, output),
        value: value.toString('base64'),
        createRevision,
        modRevision,
        version,
        lease,
      };
      return output.report({ at, ...entry }, () => []);
    }
    for (const note of at?.notes ?? []) output.note(note);
    const leased = lease ? `, with lease ${lease.toString(16)}` : '';
    output.note(`in ${at?.description}: last written at revision ${modRevision}${leased}`);
    if (!terminal.stdout.isTTY) terminal.stdout.write(value);
    else for (const line of value.toString().split('\n')) output.line(line);
  },
});
