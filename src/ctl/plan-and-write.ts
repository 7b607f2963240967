import { resultOf } from './backup-access.js';
import type { Context } from './context.js';
import { confirm } from './run-plan.js';

interface PlannedWrite<Plan, Result> {
  /** Called for the plan, and again to carry it out. With `--yes` one call does both, so the target is opened once. */
  ask(
    dryRun: boolean,
    confirmed: Plan | undefined,
    signal: AbortSignal,
  ): AsyncIterable<{ plan?: Plan | undefined; outcome?: Result | undefined }>;
  isIdle(plan: Plan): boolean;
  lines(plan: Plan): string[];
}

/** For the commands that put keys back: shows the plan, asks, and waits for the end. Undefined if Ctrl-C came first. */
export async function planAndWrite<Plan, Result>(
  { output, terminal }: Context,
  { yes, dryRun }: { yes: boolean; dryRun: boolean },
  write: PlannedWrite<Plan, Result>,
): Promise<{ plan: Plan; outcome: Result | undefined } | undefined> {
  const announce = (plan: Plan): unknown =>
    write.isIdle(plan) || terminal.stderr.write(`${write.lines(plan).join('\n')}\n\n`);
  let confirmed: Plan | undefined;
  if (dryRun || !yes) {
    // Ctrl-C is not taken over here, so that it still ends the question.
    confirmed = await resultOf(write.ask(true, undefined, new AbortController().signal), 'plan');
    if (dryRun || write.isIdle(confirmed)) return { plan: confirmed, outcome: undefined };
    announce(confirmed);
    await confirm(terminal);
  }
  const signal = terminal.interrupted();
  let plan: Plan | undefined;
  let outcome: Result | undefined;
  try {
    for await (const reply of write.ask(false, confirmed, signal)) {
      if (reply.plan && !confirmed) announce(reply.plan);
      plan ??= reply.plan;
      outcome ??= reply.outcome;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
    output.note('The operation may go on. Run the command again to see whether anything is left.');
    return undefined;
  }
  if (plan && (outcome || write.isIdle(plan))) return { plan, outcome };
  throw new Error('the answer ended with no outcome');
}
