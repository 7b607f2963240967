import { countOf, listOf } from '../../cluster/phrases.js';
import type {
  NamedObjects,
  UndeleteOutcome,
  UndeletePlan,
} from '../../generated/etcdmanager/v1/kubernetes.js';
import { list, paragraph, sections } from './layout.js';
import type { Style } from './output.js';

const SHOWN = 40;

export function isIdle({ created }: UndeletePlan): boolean {
  return !created?.count;
}

export function planLines(plan: UndeletePlan, style: Style): string[] {
  const { object, from, created } = plan;
  const remade = Object.entries(plan.remade).map(([resource, count]) => `${resource} (${count})`);
  const steps = [
    'take a backup',
    `create ${countOf(created?.count ?? 0, 'object')}, owners first, and overwrite nothing`,
    ...(remade.length > 0
      ? [`leave out what controllers make again, or what expires: ${listOf(remade)}`]
      : []),
    'check that what was created has stayed',
  ];
  return sections(
    [...paragraph(`Plan: undelete ${object} from ${from?.description}`, style), ...list(steps, style)],
    namedLines('These come back', created, style),
    leftLines(plan, style),
  );
}

function leftLines({ existing, conflicts, warnings }: UndeletePlan, style: Style): string[] {
  return sections(
    namedLines('These exist, and stay as they are', existing, style),
    conflictLines(conflicts, style),
    warnings.length > 0 ? ['Warnings', ...list(warnings, style, '!')] : [],
  );
}

export function resultLines(
  { plan, outcome }: { plan: UndeletePlan; outcome: UndeleteOutcome | undefined },
  style: Style,
): string[] {
  const source = `${plan.object} from ${plan.from?.description}`;
  if (outcome) {
    return sections(
      paragraph(
        `${outcome.conflicts?.count ? 'partly done' : 'done'}: undeleted ${source}. It created ${countOf(outcome.created, 'object')}, and each has stayed.`,
        style,
      ),
      conflictLines(outcome.conflicts, style),
      paragraph(`Backup ${outcome.safetyBackup} holds the cluster as it was before.`, style),
    );
  }
  if (!isIdle(plan)) return planLines(plan, style);
  return sections(paragraph(`nothing to create for ${source}`, style), leftLines(plan, style));
}

function conflictLines(conflicts: NamedObjects | undefined, style: Style): string[] {
  return namedLines('These stay deleted', conflicts, style, '!');
}

function namedLines(
  heading: string,
  objects: NamedObjects | undefined,
  style: Style,
  marker = '-',
): string[] {
  if (!objects?.count) return [];
  const names = objects.names.slice(0, SHOWN);
  const more =
    objects.count > names.length
      ? [`and ${objects.count - names.length} more; --dry-run -o json names up to 1,000`]
      : [];
  return [heading, ...list([...names, ...more], style, marker)];
}
