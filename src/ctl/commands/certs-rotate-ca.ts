import { commaList, optional, toggle } from '../../options/option.js';
import { lifetime, oneOf } from '../../options/value-kinds.js';
import { invalid } from '../../runtime/errors.js';
import { defineCommand } from '../command.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

export const certsRotateCa = defineCommand({
  name: 'certs rotate-ca',
  summary: 'Replace the CAs while the cluster serves',
  details:
    'It makes new CAs, has every member trust both, and stops. Give the clients new certificates with certs issue; --finish then reissues the rest and drops the old CAs.',
  options: {
    ca: commaList(
      { ...oneOf('manager', 'peers', 'clients'), placeholder: 'CA' },
      undefined,
      'Any of manager, peers and clients. Default: all that are in use.',
    ),
    validity: optional(lifetime(1000), 'How long the new CAs last. Default: 10y.'),
    finish: toggle('The clients are ready: reissue, and drop the old CAs.'),
    force: toggle('Finish although a --watch-cert certificate is from an old CA.'),
    ...PLAN_OPTIONS,
  },
  examples: ['certs rotate-ca', 'certs rotate-ca --finish', 'certs rotate-ca --ca peers --dry-run'],
  run(context, options) {
    const { ca, validity: validityMs = 0, finish, force } = options;
    if (finish ? ca.length > 0 || validityMs > 0 : force) {
      throw invalid(
        '--ca and --validity start a rotation, and --force goes with --finish',
        'see etcd-manager-ctl certs rotate-ca --help',
      );
    }
    const names = ca.map((name) => `etcd-${name}-ca`);
    return runPlan(context, options, 'rotateCa', { names, validityMs, finish, force });
  },
});
