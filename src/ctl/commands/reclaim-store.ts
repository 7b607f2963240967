import { defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

export const reclaimStore = defineCommand({
  name: 'reclaim-store',
  summary: "Make the store this cluster's again, after other hosts took it over",
  details:
    "Use it when status says that the store shows another history, and the data on these hosts is the right data. It replaces the store's record, and takes a backup.",
  options: PLAN_OPTIONS,
  examples: ['reclaim-store --dry-run', 'reclaim-store'],
  run: (context, options) => runPlan(context, options, 'reclaimStore', {}, { mayBeIdle: true }),
});
