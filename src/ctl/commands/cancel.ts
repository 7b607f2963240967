import { defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

export const cancel = defineCommand({
  name: 'cancel',
  summary: 'Cancel the running operation',
  details: 'An operation that has passed its point of no return cannot be cancelled.',
  options: PLAN_OPTIONS,
  examples: ['cancel', 'cancel --dry-run'],
  run: (context, options) =>
    runPlan(context, options, 'cancel', {}, { mayBeIdle: true, succeeds: 'cancelled' }),
});
