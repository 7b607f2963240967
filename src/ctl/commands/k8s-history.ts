import { defaulted } from '../../options/option.js';
import { wholeNumber } from '../../options/value-kinds.js';
import { defineCommand } from '../command.js';
import {
  namespaceOf,
  namespaceOptions,
  READING_OPTIONS,
  resourceAndName,
  SECRETS_OPTION,
} from '../k8s-options.js';
import { PERIOD_OPTIONS, periodOf } from '../period-options.js';

export const k8sHistory = defineCommand({
  name: 'k8s history',
  arguments: '<resource> [name]',
  summary: 'Show who changed an object, when and how',
  details: 'It searches the journal.',
  options: {
    namespace: namespaceOptions('default').namespace,
    ...PERIOD_OPTIONS,
    limit: defaulted(wholeNumber(1, 1000), '20', 'Show only the newest N.'),
    ...SECRETS_OPTION,
    ...READING_OPTIONS,
  },
  examples: ['k8s history deploy web -n shop', 'k8s history namespace/shop --since "2h ago"'],
  async run(context, options, words) {
    const [{ runJob }, { KubernetesServiceService: KUBERNETES }, { printHistory }] = await Promise.all([
      import('../backup-access.js'),
      import('../../generated/etcdmanager/v1/kubernetes.js'),
      import('../output/k8s-changes.js'),
    ]);
    await runJob(context, options, {
      method: KUBERNETES.getObjectHistory,
      request: {
        ...resourceAndName(words),
        namespace: namespaceOf(options, 'default'),
        ...(await periodOf(options)),
        limit: options.limit,
        etcdPrefix: options['etcd-prefix'],
      },
      here: async (...job) => (await import('../../api/kubernetes/object-history.js')).objectHistory(...job),
      read: (replies) => printHistory(context.output, replies, { showsSecrets: options['show-secrets'] }),
    });
  },
});
