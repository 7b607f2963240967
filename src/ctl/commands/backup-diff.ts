import { keyText } from '../../snapshot/key-text.js';
import type { DiffSides } from '../../generated/etcdmanager/v1/backup.js';
import { defineCommand } from '../command.js';
import { prefixOption } from '../prefix-option.js';
import { SCRATCH_OPTIONS } from '../scratch-options.js';

const KINDS = ['added', 'removed', 'changed'];

export const backupDiff = defineCommand({
  name: 'backup diff',
  arguments: '<from> <to>',
  summary: 'List the keys that differ between two backups or moments',
  details: 'Each is a backup name, latest, a revision, a time, or live for the running cluster.',
  options: {
    prefix: prefixOption('Only the keys that start with this.'),
    ...SCRATCH_OPTIONS,
  },
  examples: ['backup diff "1h ago" live --prefix /registry/deployments/', 'backup diff 48212 48213'],
  async run(context, options, sides) {
    const { runJob } = await import('../backup-access.js');
    const { BackupServiceService: BACKUP } = await import('../../generated/etcdmanager/v1/backup.js');
    const { parseTarget, targetText } = await import('../../api/backups/target.js');
    const { output } = context;
    const [from = '', to = ''] = sides.map((text) => targetText(parseTarget(text)));
    const result = await runJob(context, options, {
      method: BACKUP.diffKeys,
      request: { from, to, prefix: options.prefix ?? Buffer.alloc(0) },
      here: async (...job) => (await import('../../api/backups/look-inside.js')).diffKeys(...job),
      async read(replies) {
        let resolved: DiffSides | undefined;
        const keys: { change: string; key: string }[] = [];
        for await (const reply of replies) {
          resolved ??= reply.sides;
          for (const { change, key } of reply.differences?.keys ?? [])
            keys.push({ change, key: keyText(key, output) });
        }
        return { from: resolved?.from, to: resolved?.to, keys };
      },
    });
    output.report(result, ({ keys }) => keys.map(({ change, key }) => `${change.padEnd(7)}  ${key}`));
    for (const note of [result.from, result.to].flatMap((side) => side?.notes ?? [])) output.note(note);
    const counts = KINDS.map(
      (kind) => `${result.keys.filter(({ change }) => change === kind).length} ${kind}`,
    );
    output.note(`from ${result.from?.description} to ${result.to?.description}: ${counts.join(', ')}`);
  },
});
