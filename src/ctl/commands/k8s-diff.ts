import { defineCommand } from '../command.js';
import {
  namespaceOf,
  namespaceOptions,
  outputOption,
  READING_OPTIONS,
  resourceAndName,
  SECRETS_OPTION,
  SELECTOR_OPTION,
  targetOf,
} from '../k8s-options.js';

export const k8sDiff = defineCommand({
  name: 'k8s diff',
  arguments: '<from> <to> [resource] [name]',
  summary: 'Show what changed in a namespace or the cluster',
  details:
    'FROM and TO are each a backup, a time, a revision, latest or live. Events and Leases are left out unless RESOURCE names them.',
  options: {
    ...namespaceOptions('the whole cluster'),
    ...SELECTOR_OPTION,
    output: outputOption('name'),
    ...SECRETS_OPTION,
    ...READING_OPTIONS,
  },
  examples: ['k8s diff "1h ago" live -n shop', 'k8s diff 48212 latest deploy,cm -o name'],
  async run(context, options, [from, to, ...words]) {
    const [{ runJob }, { KubernetesServiceService: KUBERNETES }, { printDiff }] = await Promise.all([
      import('../backup-access.js'),
      import('../../generated/etcdmanager/v1/kubernetes.js'),
      import('../output/k8s-changes.js'),
    ]);
    const how = { showsSecrets: options['show-secrets'], namesOnly: options.output === 'name' };
    await runJob(context, options, {
      method: KUBERNETES.diffObjects,
      request: {
        from: await targetOf(from),
        to: await targetOf(to),
        ...resourceAndName(words),
        namespace: namespaceOf(options, ''),
        selector: options.selector ?? '',
        etcdPrefix: options['etcd-prefix'],
      },
      here: async (...job) => (await import('../../api/kubernetes/diff-objects.js')).diffObjects(...job),
      read: (replies) => printDiff(context.output, replies, how),
    });
  },
});
