import { invalid } from '../../runtime/errors.js';
import { defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

export const resize = defineCommand({
  name: 'resize',
  arguments: '<count>',
  summary: 'Grow or shrink the cluster to 1, 3, 5 or 7 voters',
  details:
    'Start the new hosts first. Members that are down leave first, and the rest stay spread over zones.',
  options: PLAN_OPTIONS,
  examples: ['resize 5 --dry-run', 'resize 3 --yes'],
  async run(context, options, [count = '']) {
    if (!/^\d{1,3}$/.test(count.trim())) {
      throw invalid(`${JSON.stringify(count)} is not a number of voters`, 'give 1, 3, 5 or 7');
    }
    return runPlan(context, options, 'resize', { memberCount: Number(count) }, { mayBeIdle: true });
  },
});
