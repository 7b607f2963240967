import { keyText } from '../snapshot/key-text.js';
import { parseTarget, targetText } from '../api/backups/target.js';
import { countOf, listOf } from '../cluster/phrases.js';
import {
  BackupServiceService as BACKUP,
  type PrefixRestore,
  type RestorePrefixRequest,
} from '../generated/etcdmanager/v1/backup.js';
import { DEFAULT_ROOT } from '../kubernetes/registry.js';
import { askDaemon } from './backup-access.js';
import type { Context } from './context.js';
import { EXIT, type ExitStatus } from './exit-status.js';
import { list, paragraph, sections } from './output/layout.js';
import { escaped, type Style } from './output/output.js';
import { planAndWrite } from './plan-and-write.js';

const SHOWN_KEYS = 20;
const ONLY_BYTES =
  "this copies bytes, and checks none of these objects' owners, finalizers or addresses. For what was deleted, use `etcd-manager-ctl k8s undelete`";

/** Its target is as the operator typed it. */
export type PrefixRequest = Omit<RestorePrefixRequest, 'prefix' | 'local'> & { yes: boolean };

type Shown = Omit<PrefixRestore, 'createdKeys' | 'overwrittenKeys'> & {
  /** Only where there is exactly one. */
  prefix: string | undefined;
  prefixes: string[];
  keys: string[];
  onlyMissing: boolean;
  createdKeys: string[];
  overwrittenKeys: string[];
};

/** Shows the plan, asks, and puts some of a target's keys back into the running cluster. */
export async function restorePrefix(
  context: Context,
  { target: typed, prefixes, keys, onlyMissing, yes, dryRun }: PrefixRequest,
): Promise<ExitStatus> {
  const { output } = context;
  const target = targetText(parseTarget(typed));
  const daemon = await context.daemon();
  const only = prefixes.length === 1 ? prefixes[0] : undefined;
  // A daemon that knows only `prefix` finds it empty and refuses, rather than do something else.
  const scope =
    only && keys.length === 0 && !onlyMissing
      ? { prefix: only, prefixes: [] }
      : { prefix: Buffer.alloc(0), prefixes };
  const text = (key: Buffer): string => keyText(key, output);
  const shown = (restore: PrefixRestore): Shown => ({
    prefix: only && text(only),
    prefixes: prefixes.map(text),
    keys: keys.map(text),
    onlyMissing,
    ...restore,
    createdKeys: restore.createdKeys.map(text),
    overwrittenKeys: restore.overwrittenKeys.map(text),
  });
  const result = await planAndWrite<PrefixRestore, PrefixRestore>(
    context,
    { yes, dryRun },
    {
      ask(dryRun, confirmed, signal) {
        const request = { target: confirmed?.from?.target ?? target, ...scope, keys, onlyMissing, dryRun };
        return askDaemon(context, daemon, BACKUP.restorePrefix, { ...request, local: false }, signal);
      },
      isIdle,
      lines: (plan) => planLines(escaped(shown(plan)), output.style),
    },
  );
  if (!result) return EXIT.interrupted;
  const [plan, outcome] = [shown(result.plan), result.outcome && shown(result.outcome)];
  output.report({ plan, outcome }, (safe, style) => {
    if (safe.outcome) return outcomeLines(safe.outcome, style);
    if (!isIdle(safe.plan)) return planLines(safe.plan, style);
    const has = onlyMissing ? 'that is in' : 'as it is in';
    return paragraph(
      `nothing to do: the cluster has every key ${whereOf(safe.plan)} ${has} ${safe.plan.from?.description}`,
      style,
    );
  });
  if (isIdle(plan)) for (const note of plan.from?.notes ?? []) output.note(note, 'warning: ');
  return EXIT.done;
}

function isIdle({ created, overwritten }: Pick<Shown, 'created' | 'overwritten'>): boolean {
  return created + overwritten === 0;
}

function whereOf({ keys, prefixes }: Shown): string {
  return [keys.length > 0 && `at ${listOf(keys)}`, prefixes.length > 0 && `under ${listOf(prefixes)}`]
    .filter(Boolean)
    .join(' and ');
}

function planLines(plan: Shown, style: Style): string[] {
  const { from, created, overwritten, unchanged, liveOnly, onlyMissing } = plan;
  const steps = [
    'take a backup',
    `create ${countOf(created, 'key')} and overwrite ${overwritten}, with their leases`,
    `leave ${unchanged} that ${onlyMissing ? 'exist' : 'are the same'}, and ${liveOnly} that only the cluster has`,
  ];
  const isKubernetes = [...plan.createdKeys, ...plan.overwrittenKeys].some((key) =>
    key.startsWith(`${DEFAULT_ROOT}/`),
  );
  const notes = [...(from?.notes ?? []), ...(isKubernetes ? [ONLY_BYTES] : [])];
  return sections(
    [
      ...paragraph(`Plan: put the keys ${whereOf(plan)} back from ${from?.description}`, style),
      ...list(steps, style),
    ],
    keyLines('These come back', created, plan.createdKeys),
    keyLines('These lose their present values', overwritten, plan.overwrittenKeys),
    notes.length > 0 ? ['Warnings', ...list(notes, style, '!')] : [],
  );
}

function outcomeLines(outcome: Shown, style: Style): string[] {
  const { from, created, overwritten, newer, safetyBackup } = outcome;
  const done = `done: created ${countOf(created, 'key')} and overwrote ${overwritten} ${whereOf(outcome)}, from ${from?.description}`;
  return sections(
    paragraph(done, style),
    keyLines('Overwritten', overwritten, outcome.overwrittenKeys),
    newer > 0
      ? paragraph(
          `Left alone: ${countOf(newer, 'key')} that clients wrote during the restore.${outcome.onlyMissing ? '' : ' Run it again to overwrite those too.'}`,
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
