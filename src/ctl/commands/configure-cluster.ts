import { optional } from '../../options/option.js';
import { typedVersion, wholeNumber } from '../../options/value-kinds.js';
import { invalid } from '../../runtime/errors.js';
import { defineCommand } from '../command.js';
import { openKopsStore, specText } from '../kops-output.js';

export const configureCluster = defineCommand({
  name: 'configure-cluster',
  summary: 'Set the spec, without asking or waiting',
  details:
    'What is left out keeps its value. A new spec needs --etcd-version, and has one member unless told otherwise.',
  options: {
    'member-count': optional(wholeNumber(1, 7), 'How many members vote.'),
    'etcd-version': optional(typedVersion, 'Such as 3.5.16.'),
  },
  examples: ['configure-cluster --member-count 3 --etcd-version 3.5.16'],
  async run(context, { 'member-count': memberCount, 'etcd-version': etcdVersion }) {
    const { specProblem } = await import('../../cluster/spec.js');
    const { readSpec, writeSpec } = await import('../../store/control-files.js');
    const store = await openKopsStore(context, { create: true });
    // With both given, an unreadable spec can be replaced.
    const old = memberCount && etcdVersion ? undefined : await readSpec(store);
    const spec = {
      memberCount: memberCount ?? old?.memberCount ?? 1,
      etcdVersion: etcdVersion ?? old?.etcdVersion ?? '',
    };
    const problem = spec.etcdVersion ? specProblem(spec) : 'a new spec needs --etcd-version';
    if (problem) {
      throw invalid(problem, 'nothing was changed. A good spec is --member-count 3 --etcd-version 3.5.16');
    }
    await context.requireOwnStore();
    await writeSpec(store, spec);
    context.output.report(spec, (safe) => [`set cluster spec to ${specText(safe)}`]);
  },
});
