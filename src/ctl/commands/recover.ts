import { safeName } from '../../options/address-kinds.js';
import { optional } from '../../options/option.js';
import { BY_THE_DAEMONS, defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';
import { LOST_OPTION } from './restore.js';

export const recover = defineCommand({
  name: 'recover',
  summary: 'Rebuild a cluster without quorum from a survivor',
  details:
    "It keeps all that is in the freshest survivor's log, and whatever later writes the journal holds. If the quorum returns first, it cancels itself.",
  options: {
    from: optional(safeName, 'The survivor to take. Default: the freshest.'),
    ...LOST_OPTION,
    ...PLAN_OPTIONS,
  },
  refuses: BY_THE_DAEMONS,
  examples: ['recover --dry-run', 'recover --lost etcd-b,etcd-c'],
  run: (context, options) =>
    runPlan(context, options, 'recover', { lost: options.lost, from: options.from ?? '' }),
});
