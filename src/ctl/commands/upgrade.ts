import { parseValue, typedVersion } from '../../options/value-kinds.js';
import { defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

export const upgrade = defineCommand({
  name: 'upgrade',
  arguments: '<version>',
  summary: 'Move every member to another etcd version, newer or older',
  details: 'Members restart one at a time, one minor version at a time, after a check and a backup.',
  options: PLAN_OPTIONS,
  examples: ['upgrade 3.5.30 --dry-run', 'upgrade 3.5.30 --yes'],
  run(context, options, [version = '']) {
    const etcdVersion = parseValue(typedVersion, version.toLowerCase(), 'VERSION');
    return runPlan(context, options, 'upgrade', { etcdVersion }, { mayBeIdle: true });
  },
});
