import { isDeepStrictEqual } from 'node:util';
import { safeName } from '../../options/address-kinds.js';
import { optional, toggle } from '../../options/option.js';
import { didYouMean } from '../../options/typed-text.js';
import type { ClusterStatus } from '../../generated/etcdmanager/v1/status.js';
import { invalid, ManagerError } from '../../runtime/errors.js';
import { defineCommand } from '../command.js';
import { isDown, type Context } from '../context.js';
import { EXIT, type ExitStatus } from '../exit-status.js';
import { paragraph } from '../output/layout.js';
import { escaped } from '../output/output.js';
import { statusLines } from '../output/status-view.js';

const CLEAR_SCREEN = '\x1b[H\x1b[2J';

export const status = defineCommand({
  name: 'status',
  summary: 'Show how the cluster is, and what it waits for',
  details: 'The exit status is 0 if it is healthy, 3 if degraded and 4 if unavailable.',
  options: {
    watch: toggle('Show each change, until Ctrl-C.'),
    'can-stop': optional(safeName, "Exit with 0 only if this member's host may go down now."),
  },
  examples: ['status', 'status --endpoint 10.0.0.1:8000 --pki-dir pki -o json', 'status --can-stop etcd-b'],
  async run(context, options) {
    const name = options['can-stop'];
    if (name && options.watch) throw invalid('--can-stop cannot go with --watch');
    if (name) return canStop(context, name);
    if (options.watch) return watch(context);
    const current = await context
      .daemon()
      .then((daemon) => daemon.status())
      .catch((error: unknown) => withoutDaemon(context, error));
    context.output.report(current, statusLines);
    return { healthy: EXIT.done, degraded: EXIT.degraded }[current.health] ?? EXIT.unavailable;
  },
});

async function withoutDaemon(context: Context, error: unknown): Promise<ClusterStatus> {
  if (!(error instanceof ManagerError && (await isDown(error)))) throw error;
  return (await import('../status-without-daemon.js')).statusWithoutDaemon(context, error);
}

async function canStop(context: Context, name: string): Promise<ExitStatus> {
  const { members, summary } = await (await context.daemon()).status();
  if (members.length === 0) {
    throw new ManagerError('unavailable', `cannot tell whether ${name} may stop: ${summary}`, {
      hint: 'ask another daemon with --endpoint',
    });
  }
  const member = members.find((each) => each.name === name);
  if (!member) {
    const names = members.map((each) => each.name);
    throw invalid(
      `the cluster has no member called ${name}`,
      didYouMean(name, names) ?? 'etcd-manager-ctl status lists the members',
    );
  }
  context.output.report({ name, canStop: member.canStop, reason: member.cannotStopReason }, (answer, style) =>
    paragraph(answer.canStop ? `${name} may stop now` : `${name} must not stop now: ${answer.reason}`, style),
  );
  return member.canStop ? EXIT.done : EXIT.failed;
}

async function watch(context: Context): Promise<void> {
  const { output, terminal } = context;
  const daemon = await context.daemon({ evenIfDown: true });
  let current: ClusterStatus | undefined;
  let lost = false;
  for await (const next of daemon.watch(terminal.interrupted())) {
    const wasLost = lost;
    lost = next instanceof ManagerError;
    if (lost && wasLost) continue;
    const before = current;
    current =
      next instanceof ManagerError
        ? await withoutDaemon(context, new ManagerError('unavailable', next.message))
        : next;
    if (!terminal.stdout.isTTY && isDeepStrictEqual(current, before)) continue;
    if (output.json) {
      output.jsonLine(current);
      continue;
    }
    const heading = terminal.stdout.isTTY ? CLEAR_SCREEN : `--- ${new Date().toISOString()}\n`;
    terminal.stdout.write(`${heading}${statusLines(escaped(current), output.style).join('\n')}\n`);
  }
}
