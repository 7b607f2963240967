import { keyText, parseKey } from '../../snapshot/key-text.js';
import { defaulted, toggle } from '../../options/option.js';
import { wholeNumber } from '../../options/value-kinds.js';
import { invalid } from '../../runtime/errors.js';
import { defineCommand } from '../command.js';
import { keyLogLines } from '../output/backup-view.js';
import { PERIOD_OPTIONS, periodOf } from '../period-options.js';
import { prefixOption } from '../prefix-option.js';

export const backupLog = defineCommand({
  name: 'backup log',
  arguments: '[key]',
  summary: 'Show when keys were written and deleted',
  details: 'It searches the journal, for example to find the revision to restore to.',
  options: {
    prefix: prefixOption('Every key that starts with this, in place of KEY.'),
    deletes: toggle('Leave out the puts.'),
    ...PERIOD_OPTIONS,
    limit: defaulted(wholeNumber(1, 10_000), '100', 'Show only the newest N.'),
  },
  examples: ['backup log /registry/namespaces/shop', 'backup log --prefix /registry/secrets/ --deletes'],
  async run(context, { prefix, deletes, limit, ...period }, [typedKey = '']) {
    const key = parseKey(typedKey);
    if (prefix ? key.length > 0 : key.length === 0) {
      throw invalid(
        'backup log needs either KEY or --prefix',
        'for example: etcd-manager-ctl backup log /registry/namespaces/shop',
      );
    }
    const { runJob, resultOf } = await import('../backup-access.js');
    const { BackupServiceService: BACKUP } = await import('../../generated/etcdmanager/v1/backup.js');
    const log = await runJob(
      context,
      {},
      {
        method: BACKUP.getKeyLog,
        request: {
          key: prefix ?? key,
          isPrefix: Boolean(prefix),
          deletesOnly: deletes,
          ...(await periodOf(period)),
          limit,
        },
        here: async (...job) => (await import('../../api/backups/key-log.js')).keyLog(...job),
        read: (replies) => resultOf(replies, 'log'),
      },
    );
    const { output } = context;
    const events = log.events.map((event) => ({ ...event, key: keyText(event.key, output) }));
    output.report({ ...log, events }, (safe, style) => keyLogLines(safe.events, style));
    for (const gap of log.gaps) output.note(`not searched: ${gap}`, 'warning: ');
    if (log.omitted > 0) output.note(`${log.omitted} earlier ones are left out; raise --limit to see them`);
    if (events.length === 0) output.note('the journal holds no such change');
    const deleted = events.at(-1);
    const keys = events.flatMap(({ change, key }) => (change === 'delete' ? key : []));
    const command = (await import('../../kubernetes/undelete/command.js')).undeleteCommand(keys);
    // The revision before a delete may hold an object that is terminating, and would vanish again.
    if (command) output.note(`to bring a Kubernetes object back, with what it owned: ${command}`);
    else if (!prefix && deleted?.change === 'delete') {
      const before = deleted.revision - 1n;
      output.note(
        `revision ${before} is the last that has it: give that to backup get, or to restore --to-revision with --exact-key`,
      );
    }
  },
});
