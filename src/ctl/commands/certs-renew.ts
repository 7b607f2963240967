import { defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

export const certsRenew = defineCommand({
  name: 'certs renew',
  summary: "Reissue the daemons' and etcd's certificates now",
  details:
    'Daemons do this by themselves half way through a lifetime. They read the CAs again; only if those have changed does etcd restart, one member at a time.',
  options: PLAN_OPTIONS,
  examples: ['certs renew --yes'],
  run: (context, options) => runPlan(context, options, 'renewCertificates', {}, { doneLabel: 'done: ' }),
});
