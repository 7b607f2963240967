import { filePath, parseValue } from '../../options/value-kinds.js';
import { defineCommand, ON_THIS_HOST } from '../command.js';

export const backupKeygen = defineCommand({
  name: 'backup keygen',
  arguments: '<file>',
  summary: 'Create a key that encrypts backups',
  details:
    'It writes an age identity, and never replaces a file. Give the file to every daemon as --backup-key, or keep it offline and give them its recipient as --backup-recipient.',
  refuses: ON_THIS_HOST,
  examples: ['backup keygen /etc/etcd-manager/backup.key'],
  async run({ output }, _options, [given = '']) {
    const file = parseValue(filePath('FILE'), given, 'FILE');
    const { id, recipient } = await (await import('../../options/key-files.js')).createKeyFile(file);
    output.report({ file, id, recipient }, (safe) => [
      `created ${safe.file}`,
      `key id:    ${id}`,
      `recipient: ${recipient}`,
    ]);
    output.note(
      'Keep a copy away from the hosts and the store, such as in a password manager. Without a key, nobody can restore its backups.',
    );
  },
});
