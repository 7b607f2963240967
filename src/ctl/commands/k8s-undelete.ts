import type { UndeleteOutcome, UndeletePlan } from '../../generated/etcdmanager/v1/kubernetes.js';
import { optional, repeated } from '../../options/option.js';
import { plainText } from '../../options/value-kinds.js';
import { invalid } from '../../runtime/errors.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit-status.js';
import {
  ETCD_PREFIX_OPTION,
  namespaceOf,
  namespaceOptions,
  resourceAndName,
  targetOf,
} from '../k8s-options.js';
import { PLAN_OPTIONS } from '../run-plan.js';

export const k8sUndelete = defineCommand({
  name: 'k8s undelete',
  arguments: '<resource> [name]',
  summary: 'Bring back a deleted namespace or object',
  details:
    'It creates the object and everything that was deleted with it, with their UIDs, and overwrites nothing.',
  options: {
    namespace: namespaceOptions('default').namespace,
    at: optional(
      plainText('TARGET'),
      'A backup, a time or a revision. Default: just before the deletion was asked for.',
    ),
    'encryption-key': repeated(
      plainText('NAME'),
      'A key that kube-apiserver still has, though no object uses it.',
    ),
    ...ETCD_PREFIX_OPTION,
    ...PLAN_OPTIONS,
  },
  examples: ['k8s undelete namespace shop', 'k8s undelete deploy web -n shop --dry-run'],
  async run(context, options, words) {
    const request = {
      ...resourceAndName(words),
      namespace: namespaceOf(options, 'default'),
      target: await targetOf(options.at),
      encryptionKeys: options['encryption-key'],
      etcdPrefix: options['etcd-prefix'],
    };
    if (!request.name) {
      throw invalid(
        'k8s undelete needs a resource and a name',
        'write `namespace shop` or `deployment web -n shop`. For all that is missing from a namespace that still exists, write `namespace shop --at "10m ago"`',
      );
    }
    const { askDaemon } = await import('../backup-access.js');
    const { planAndWrite } = await import('../plan-and-write.js');
    const { KubernetesServiceService: KUBERNETES } =
      await import('../../generated/etcdmanager/v1/kubernetes.js');
    const { isIdle, planLines, resultLines } = await import('../output/k8s-undelete.js');
    const { escaped } = await import('../output/output.js');
    const daemon = await context.daemon();
    const { output } = context;
    const result = await planAndWrite<UndeletePlan, UndeleteOutcome>(
      context,
      { yes: options.yes, dryRun: options['dry-run'] },
      {
        ask(dryRun, confirmed, signal) {
          const plan = {
            target: confirmed?.from?.target ?? request.target,
            fingerprint: confirmed?.fingerprint ?? '',
          };
          return askDaemon(
            context,
            daemon,
            KUBERNETES.undelete,
            { ...request, ...plan, dryRun, local: false },
            signal,
          );
        },
        isIdle,
        lines: (plan) => planLines(escaped(plan), output.style),
      },
    );
    if (!result) return EXIT.interrupted;
    output.report(result, resultLines);
    // A dry run with work to do has only shown its plan.
    const final = result.outcome ?? (isIdle(result.plan) ? result.plan : undefined);
    return final?.conflicts?.count ? EXIT.failed : EXIT.done;
  },
});
