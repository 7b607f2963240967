import { defineCommand } from '../command.js';
import { openKopsStore } from '../kops-output.js';

export const deleteCommand = defineCommand({
  name: 'delete-command',
  arguments: '<name>',
  summary: 'Remove the queued restores of one backup',
  details: 'It takes the name of the backup. For a restore that has started, use cancel.',
  examples: ['delete-command 2026-03-01T10:15:00Z-000042'],
  async run(context, _options, [name]) {
    const queue = await import('../../store/commands.js');
    const store = await openKopsStore(context);
    const deleted = (await queue.listCommands(store)).commands.filter(({ backup }) => backup === name);
    for (const { key } of deleted) await queue.deleteCommand(store, key);
    context.output.report({ deleted }, () => []);
    if (deleted.length === 0) context.output.note(`no restore of ${name} was queued`);
  },
});
