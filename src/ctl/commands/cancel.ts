import { defineCommand } from '../command.js';
import { CHANGE_OPTIONS, runChange } from '../run-change.js';

export const cancel = defineCommand({
  name: 'cancel',
  summary: 'Cancel the running operation',
  details: 'An operation that has passed its point of no return cannot be cancelled.',
  options: CHANGE_OPTIONS,
  examples: ['cancel', 'cancel --dry-run'],
  run: (context, options) =>
    runChange(context, options, 'cancel', {}, { mayBeIdle: true, succeeds: 'cancelled' }),
});
