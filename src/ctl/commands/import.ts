import { isUtf8 } from 'node:buffer';
import type { ClusterStatus } from '../../generated/etcdmanager/v1/status.js';
import { etcdUrl } from '../../options/address-kinds.js';
import { commaList, defaulted, optional, toggle } from '../../options/option.js';
import { readSettingsFile } from '../../options/settings-file.js';
import { duration, filePath } from '../../options/value-kinds.js';
import { invalid } from '../../runtime/errors.js';
import { defineCommand } from '../command.js';
import { prefixOption } from '../prefix-option.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';

const FILE = filePath('FILE');
/** As a member's own URL, but with no placeholder for its host. */
const SOURCE_URL: typeof etcdUrl = {
  ...etcdUrl,
  parse(text) {
    if (/^https?:\/\/[^/]+:\d+\/?$/i.test(text) && !text.includes('__')) return etcdUrl.parse(text);
    throw invalid('is not a URL with a scheme, a host and a port', 'write it as in https://10.0.0.9:2379');
  },
};
const QUIET_MS = 3000;
const LONGEST_MS = 2 ** 31;

export const importStart = defineCommand({
  name: 'import start',
  summary: 'Copy another etcd cluster, and keep following it',
  details:
    "The source is only read. This cluster's clients are shut out until the cut-over. It returns once the copy has caught up and matches.",
  options: {
    from: commaList(SOURCE_URL, undefined, "The source's client URLs, as the daemons reach them."),
    'from-cacert': optional(FILE, "The source's CA."),
    'from-cert': optional(FILE, 'A client certificate that it accepts.'),
    'from-key': optional(FILE, "That certificate's key."),
    prefix: prefixOption('Keep only the keys that begin with this.'),
    replace: toggle('Allow a target that holds keys. They are set aside.'),
    ...PLAN_OPTIONS,
  },
  examples: [
    'import start --from http://10.0.0.9:2379 --dry-run',
    'import start --from https://old:2379 --from-cacert ca.crt',
  ],
  async run(context, options) {
    const { from: urls, replace } = options;
    if (options.prefix && !isUtf8(options.prefix))
      throw invalid('--prefix is not UTF-8', 'give the part of it that is text');
    const prefix = options.prefix?.toString() ?? '';
    if (urls.length === 0)
      throw invalid(
        '--from is missing',
        "give the source's client URLs, such as --from https://10.0.0.9:2379",
      );
    if (!options['from-cert'] !== !options['from-key'])
      throw invalid('--from-cert and --from-key go together', 'give both, or neither');
    const read = async (name: 'from-cacert' | 'from-cert' | 'from-key'): Promise<string> => {
      const file = options[name];
      return file ? readSettingsFile(`--${name}`, file) : '';
    };
    const tls = { ca: await read('from-cacert'), cert: await read('from-cert'), key: await read('from-key') };
    const until = ({ operation }: ClusterStatus): string | undefined =>
      operation?.phase === 'following' ? 'the copy matches the source, and goes on following it' : undefined;
    return runPlan(context, options, 'startImport', { urls, ...tls, prefix, replace }, { until });
  },
});

export const importCutover = defineCommand({
  name: 'import cutover',
  summary: 'Let clients in once the source is quiet',
  details: "Stop the source's clients first, or give --freeze.",
  options: {
    freeze: toggle('Make the source refuse writes first. It stays frozen afterwards.'),
    'quiet-for': optional(
      duration(100),
      'How long a source that is not frozen must have had no write. Default: 3s.',
    ),
    deadline: defaulted(duration(1000), '2m', 'When to give up, and undo a freeze.'),
    ...PLAN_OPTIONS,
  },
  examples: ['import cutover', 'import cutover --freeze --yes'],
  async run(context, options) {
    if (options.freeze && options['quiet-for']) {
      throw invalid(
        '--quiet-for cannot go with --freeze: a frozen source takes no write',
        'leave one of them out',
      );
    }
    const [quietMs, deadlineMs] = [options['quiet-for'] ?? QUIET_MS, options.deadline].map((ms) =>
      Math.min(Math.ceil(ms), LONGEST_MS),
    ) as [number, number];
    return runPlan(context, options, 'cutOver', { freeze: options.freeze, quietMs, deadlineMs });
  },
});

export const importForget = defineCommand({
  name: 'import forget',
  summary: "Stop watching an ended import's source",
  details: 'It accepts that what was written to the source after the cut-over is not in this cluster.',
  options: PLAN_OPTIONS,
  examples: ['import forget'],
  run: (context, options) => runPlan(context, options, 'forgetSource', {}),
});

export const importAbort = defineCommand({
  name: 'import abort',
  summary: 'Give an import up',
  details: "It undoes a freeze of the source, and brings this cluster's earlier data back.",
  options: PLAN_OPTIONS,
  examples: ['import abort'],
  run: (context, options) => runPlan(context, options, 'abortImport', {}, { succeeds: 'cancelled' }),
});
