import { keyText } from '../snapshot/key-text.js';
import { parseTarget, targetText } from '../api/backups/target.js';
import { countOf, listOf } from '../cluster/phrases.js';
import {
  BackupServiceService as BACKUP,
  type PrefixRestore,
  type RestorePrefixReply,
} from '../generated/etcdmanager/v1/backup.js';
import { askDaemon, resultOf } from './backup-access.js';
import type { Context } from './context.js';
import { EXIT, type ExitStatus } from './exit-status.js';
import { list, paragraph, sections } from './output/layout.js';
import { escaped, type Style } from './output/output.js';
import { confirm } from './run-change.js';

const SHOWN_KEYS = 20;

export interface PrefixRequest {
  /** A backup's name, `latest`, a revision or a time, as the operator typed it. */
  target: string;
  prefixes: Buffer[];
  yes: boolean;
  dryRun: boolean;
}

type Shown = Omit<PrefixRestore, 'createdKeys' | 'overwrittenKeys'> & {
  /** Only where there is exactly one. */
  prefix: string | undefined;
  prefixes: string[];
  createdKeys: string[];
  overwrittenKeys: string[];
};

/** Shows the plan, asks, and puts a target's keys under some prefixes back into the running cluster. */
export async function restorePrefix(
  context: Context,
  { target: typed, prefixes, yes, dryRun }: PrefixRequest,
): Promise<ExitStatus> {
  const { output, terminal } = context;
  let target = targetText(parseTarget(typed));
  const daemon = await context.daemon();
  // A daemon that knows only `prefix` finds it empty and refuses, rather than restore one of several.
  const only = prefixes.length === 1 ? prefixes[0] : undefined;
  const scope = only ? { prefix: only, prefixes: [] } : { prefix: Buffer.alloc(0), prefixes };
  const ask = (dryRun: boolean, signal: AbortSignal): AsyncIterable<RestorePrefixReply> =>
    askDaemon(context, daemon, BACKUP.restorePrefix, { target, ...scope, dryRun, local: false }, signal);
  const text = (key: Buffer): string => keyText(key, output);
  const shown = (restore: PrefixRestore): Shown => ({
    prefix: only && text(only),
    prefixes: prefixes.map(text),
    ...restore,
    createdKeys: restore.createdKeys.map(text),
    overwrittenKeys: restore.overwrittenKeys.map(text),
  });
  const announce = (plan: Shown): unknown =>
    isIdle(plan) || terminal.stderr.write(`${planLines(escaped(plan), output.style).join('\n')}\n\n`);

  let plan: Shown | undefined;
  let outcome: Shown | undefined;
  if (dryRun || !yes) {
    // Ctrl-C is not taken over here, so that it still ends the question.
    plan = shown(await resultOf(ask(true, new AbortController().signal), 'plan'));
    target = plan.from?.target ?? target;
  }
  if (!plan || !(dryRun || isIdle(plan))) {
    if (plan) {
      announce(plan);
      await confirm(terminal);
    }
    const signal = terminal.interrupted();
    try {
      for await (const reply of ask(false, signal)) {
        if (reply.plan && !plan) announce((plan = shown(reply.plan)));
        if (reply.outcome) outcome = shown(reply.outcome);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
      output.note('The restore may go on. Run it again to see whether any key is left.');
      return EXIT.interrupted;
    }
  }
  output.report({ plan, outcome }, (safe, style) => {
    if (safe.outcome) return outcomeLines(safe.outcome, style);
    if (safe.plan && dryRun && !isIdle(safe.plan)) return planLines(safe.plan, style);
    return paragraph(
      `nothing to do: the cluster has every key under ${listOf(safe.plan?.prefixes ?? [])} as it is in ${safe.plan?.from?.description}`,
      style,
    );
  });
  if (plan && isIdle(plan)) for (const note of plan.from?.notes ?? []) output.note(note, 'warning: ');
  return EXIT.done;
}

function isIdle({ created, overwritten }: Shown): boolean {
  return created + overwritten === 0;
}

function planLines(plan: Shown, style: Style): string[] {
  const { prefixes, from, created, overwritten, unchanged, liveOnly } = plan;
  const steps = [
    'take a backup',
    `create ${countOf(created, 'key')} and overwrite ${overwritten}, with their leases`,
    `leave ${unchanged} that are the same, and ${liveOnly} that only the cluster has`,
  ];
  const notes = from?.notes ?? [];
  return sections(
    [
      ...paragraph(`Plan: put the keys under ${listOf(prefixes)} back from ${from?.description}`, style),
      ...list(steps, style),
    ],
    keyLines('These come back', created, plan.createdKeys),
    keyLines('These lose their present values', overwritten, plan.overwrittenKeys),
    notes.length > 0 ? ['Warnings', ...list(notes, style, '!')] : [],
  );
}

function outcomeLines(outcome: Shown, style: Style): string[] {
  const { prefixes, from, created, overwritten, newer, safetyBackup } = outcome;
  const done = `done: created ${countOf(created, 'key')} and overwrote ${overwritten} under ${listOf(prefixes)}, from ${from?.description}`;
  return sections(
    paragraph(done, style),
    keyLines('Overwritten', overwritten, outcome.overwrittenKeys),
    newer > 0
      ? paragraph(
          `Left alone: ${countOf(newer, 'key')} that clients wrote during the restore. Run it again to overwrite those too.`,
          style,
        )
      : [],
    paragraph(`Backup ${safetyBackup} holds the keys as they were before.`, style),
  );
}

function keyLines(heading: string, count: number, named: string[]): string[] {
  if (count === 0) return [];
  const keys = named.slice(0, SHOWN_KEYS);
  const more = count > keys.length ? [`and ${count - keys.length} more, which backup diff lists`] : [];
  return [heading, ...[...keys, ...more].map((line) => `  ${line}`)];
}
