import { defineCommand } from '../command.js';
import { commandText, openKopsStore } from '../kops-output.js';

export const listCommands = defineCommand({
  name: 'list-commands',
  summary: 'List the restores that are queued in the store',
  examples: ['list-commands --backup-store s3://bucket/main'],
  async run(context) {
    const queue = await import('../../store/commands.js');
    const queued = await queue.listCommands(await openKopsStore(context));
    context.output.report(queued, ({ commands }) => commands.map(commandText));
    for (const { reason } of queued.unreadable) context.output.note(reason, 'warning: ');
  },
});
