import { toggle } from '../../options/option.js';
import { defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

export const defrag = defineCommand({
  name: 'defrag',
  summary: 'Give unused space back to the disk, one member at a time',
  details:
    'A member answers nothing during its turn. The etcd leader goes last, and hands its leadership over before its turn.',
  options: { compact: toggle('First drop the history before the current revision.'), ...PLAN_OPTIONS },
  examples: ['defrag', 'defrag --compact --dry-run'],
  run: (context, options) => runPlan(context, options, 'defragment', { compact: options.compact }),
});
