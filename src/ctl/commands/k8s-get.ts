import { toggle } from '../../options/option.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit-status.js';
import {
  AT_OPTION,
  namespaceOf,
  namespaceOptions,
  outputOption,
  READING_OPTIONS,
  resourceAndName,
  SELECTOR_OPTION,
  targetOf,
} from '../k8s-options.js';

export const k8sGet = defineCommand({
  name: 'k8s get',
  arguments: '<resource> [name]',
  summary: "Print Kubernetes' objects as they were at any moment",
  details: 'With a name it prints YAML, and without one a table. It needs no kube-apiserver.',
  options: {
    ...AT_OPTION,
    ...namespaceOptions('default'),
    ...SELECTOR_OPTION,
    output: outputOption('yaml', 'name'),
    'show-managed-fields': toggle('Keep managedFields in YAML and JSON.'),
    ...READING_OPTIONS,
  },
  examples: ['k8s get deploy web -n shop --at "10m ago"', 'k8s get pods -A -l app=web --at 48212 -o name'],
  async run(context, options, words) {
    const { resource, name } = resourceAndName(words);
    const namespace = namespaceOf(options, 'default');
    const [{ runJob }, { KubernetesServiceService: KUBERNETES }, { ObjectPrinter }] = await Promise.all([
      import('../backup-access.js'),
      import('../../generated/etcdmanager/v1/kubernetes.js'),
      import('../output/k8s-objects.js'),
    ]);
    const { output } = context;
    const printer = new ObjectPrinter(output, {
      format: options.output ?? (name ? 'yaml' : 'text'),
      isList: !name || !namespace || /,|^all$/i.test(resource),
      keepsManagedFields: options['show-managed-fields'],
    });
    const target = await targetOf(options.at);
    const selector = options.selector ?? '';
    await runJob(context, options, {
      method: KUBERNETES.getObjects,
      request: { target, resource, name, namespace, selector, etcdPrefix: options['etcd-prefix'] },
      here: async (...job) => (await import('../../api/kubernetes/get-objects.js')).getObjects(...job),
      read: (replies) => printer.print(replies),
    });
    if (printer.count === 0 && printer.isWhole)
      output.note(`there is no such object${namespace && ` in the namespace ${namespace}; -A looks in all`}`);
    return printer.isWhole ? EXIT.done : EXIT.failed;
  },
});
