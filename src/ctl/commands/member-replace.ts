import { defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

export const memberReplace = defineCommand({
  name: 'member replace',
  arguments: '<name>',
  summary: 'Remove a voter, and fill its place with a fresh copy of the data',
  details: 'Its data is kept aside on its volume. Its own host joins again, or a spare if that host is down.',
  options: PLAN_OPTIONS,
  examples: ['member replace etcd-b'],
  run: (context, options, [name = '']) => runPlan(context, options, 'replaceMember', { name: name.trim() }),
});
