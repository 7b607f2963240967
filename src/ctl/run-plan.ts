import { createInterface } from 'node:readline';
import { toggle, type ValuesOf } from '../options/option.js';
import type { Plan } from '../generated/etcdmanager/v1/admin.js';
import type { ClusterStatus } from '../generated/etcdmanager/v1/status.js';
import { hinting, invalid, refused } from '../runtime/errors.js';
import type { Context } from './context.js';
import type { PlanMethod, RequestOf } from './daemon-client.js';
import { EXIT, type ExitStatus } from './exit-status.js';
import { list, paragraph, sections } from './output/layout.js';
import { escaped, type Style } from './output/output.js';
import type { Terminal } from './terminal.js';

const MAY_HAVE_STARTED = 'the change may have started: look at etcd-manager-ctl status before you ask again';

/** Spread these into the options of every command that changes the cluster. */
export const PLAN_OPTIONS = {
  yes: toggle('Do not ask.'),
  'dry-run': toggle('Show the plan and stop.'),
};

export interface PlannedCommand<Request = object> {
  /** Runs once the plan is confirmed, and gives the rest of the request. */
  prepare?: () => Promise<Partial<Request>>;
  /** A plan with no steps means that there is nothing to do, and so nothing to ask. */
  mayBeIdle?: boolean;
  /** Goes before the summary of a change that is over once it is answered. */
  doneLabel?: string;
  /** The outcome that counts as success. Default: `done`. */
  succeeds?: 'done' | 'cancelled';
  /** For an operation that goes on by design: what to print once the command may return, and until then undefined. */
  until?: (status: ClusterStatus) => string | undefined;
}

/** Shows the plan, asks, starts the change and follows it to its end. */
export async function runPlan<Name extends PlanMethod>(
  context: Context,
  options: ValuesOf<typeof PLAN_OPTIONS>,
  name: Name,
  request: Omit<RequestOf<Name>, 'dryRun' | 'fingerprint'>,
  command: PlannedCommand<RequestOf<Name>> = {},
): Promise<ExitStatus> {
  const { output, terminal } = context;
  const daemon = await context.daemon();
  const proposal = await daemon.plan(name, { ...request, dryRun: true, fingerprint: '' });
  if (command.mayBeIdle && proposal.steps.length === 0) return reportSummary(context, proposal);
  if (options['dry-run']) {
    output.report({ plan: proposal, outcome: undefined }, ({ plan }, style) => planLines(plan, style));
    return EXIT.done;
  }
  terminal.stderr.write(`${planLines(escaped(proposal), output.style).join('\n')}\n\n`);
  if (!options.yes) await confirm(terminal);

  const rest = await command.prepare?.();
  const plan = await daemon
    .plan(name, { ...request, ...rest, dryRun: false, fingerprint: proposal.fingerprint })
    .catch(hinting('unavailable', MAY_HAVE_STARTED));
  if (!plan.operationId)
    return reportSummary(context, { ...plan, summary: (command.doneLabel ?? '') + plan.summary });
  const { followOperation } = await import('./follow-operation.js');
  const outcome = await followOperation(context, plan.operationId, command);
  if (!outcome) {
    output.note('The operation goes on. etcd-manager-ctl status --watch follows it, and cancel ends it.');
    return EXIT.interrupted;
  }
  output.report({ plan, outcome }, ({ outcome: { result, message, advice } }, style) =>
    sections(paragraph(`${result}: ${message}`, style), list(advice, style, '-')),
  );
  return outcome.result === (command.succeeds ?? 'done') ? EXIT.done : EXIT.failed;
}

function reportSummary({ output }: Context, plan: Plan): ExitStatus {
  output.report({ plan, outcome: undefined }, (safe, style) => paragraph(safe.plan.summary, style));
  return EXIT.done;
}

function planLines({ summary, steps, warnings }: Plan, style: Style): string[] {
  return sections(
    [...paragraph(`Plan: ${summary}`, style), ...list(steps, style)],
    warnings.length > 0 ? ['Warnings', ...list(warnings, style, '!')] : [],
  );
}

/** Returns only if the operator says yes. */
export async function confirm({ stdin, stderr }: Terminal): Promise<void> {
  if (!stdin.isTTY) {
    throw invalid(
      'nothing was changed: there is no terminal to ask on',
      'add --yes to go ahead, or --dry-run to see only the plan',
    );
  }
  stderr.write('Go ahead? [y/N] ');
  const lines = createInterface({ input: stdin, terminal: false });
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (!/^y(es)?$/i.test(String(answer.value).trim())) throw refused('nothing was changed');
}
