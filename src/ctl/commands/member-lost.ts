import { defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

export const memberLost = defineCommand({
  name: 'member lost',
  arguments: '<name...>',
  summary: 'Declare a host gone for good',
  details:
    "A restore, a recover or a move from kOps' etcd-manager then does not wait for it. Destroy the host: if it returns and can reach neither the store nor the new members, it could serve the old data.",
  options: PLAN_OPTIONS,
  examples: ['member lost etcd-c', 'member lost etcd-b etcd-c --yes'],
  run(context, options, args) {
    const names = args.flatMap((text) => text.split(',').map((name) => name.trim()));
    return runPlan(context, options, 'declareLost', { names });
  },
});
