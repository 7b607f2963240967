import { defaulted, optional } from '../../options/option.js';
import { plainText, wholeNumber } from '../../options/value-kinds.js';
import { defineCommand } from '../command.js';
import { AT_OPTION, namespaceOf, namespaceOptions, READING_OPTIONS, targetOf } from '../k8s-options.js';
import { periodOf } from '../period-options.js';

export const k8sTop = defineCommand({
  name: 'k8s top',
  summary: 'Show what fills the database, and what writes most',
  options: {
    ...AT_OPTION,
    ...namespaceOptions('the whole database'),
    since: optional(plainText('TIME'), 'Count writes from this time. Default: an hour before --at.'),
    limit: defaulted(wholeNumber(1, 1000), '10', 'Rows in each table.'),
    ...READING_OPTIONS,
  },
  examples: ['k8s top', 'k8s top -n shop --at "1d ago" --limit 30'],
  async run(context, options) {
    const [{ runJob, resultOf }, { KubernetesServiceService: KUBERNETES }, { usageLines }] =
      await Promise.all([
        import('../backup-access.js'),
        import('../../generated/etcdmanager/v1/kubernetes.js'),
        import('../output/k8s-usage.js'),
      ]);
    const usage = await runJob(context, options, {
      method: KUBERNETES.getUsage,
      request: {
        target: await targetOf(options.at),
        namespace: namespaceOf(options, ''),
        since: (await periodOf(options)).since,
        limit: options.limit,
        etcdPrefix: options['etcd-prefix'],
      },
      here: async (...job) => (await import('../../api/kubernetes/usage-report.js')).usageReport(...job),
      read: (replies) => resultOf(replies, 'usage'),
    });
    const { output } = context;
    output.report(usage, usageLines);
    for (const note of usage.at?.notes ?? []) output.note(note);
    for (const gap of usage.gaps) output.note(`not counted: ${gap}`, 'warning: ');
  },
});
