import { countOf } from '../../cluster/phrases.js';
import type { DiffSides } from '../../generated/etcdmanager/v1/backup.js';
import {
  HistoryEnd,
  ObjectPlace,
  type DiffObjectsReply,
  type GetObjectHistoryReply,
  type ObjectChange,
} from '../../generated/etcdmanager/v1/kubernetes.js';
import { compareValues } from '../../kubernetes/changes.js';
import { describePlace, resourceName, singularName } from '../../kubernetes/resources.js';
import { noteUnknownFields, noteUnlabelled, withNoSecondTry } from './k8s-objects.js';
import { type Output, type Style } from './output.js';

const CHANGES = ['created', 'changed', 'deletion asked for', 'deleted', 'written'] as const;

interface Shown {
  resource: string;
  namespace: string;
  name: string;
  change: (typeof CHANGES)[number];
  manager: string | undefined;
  diff: string[];
  /** Why there is no diff. */
  problem: string | undefined;
}

export async function printHistory(
  output: Output,
  replies: AsyncIterable<GetObjectHistoryReply>,
  { showsSecrets }: { showsSecrets: boolean },
): Promise<void> {
  const unknownFields = new Set<string>();
  const changes: (Shown & { revision: bigint; time: string })[] = [];
  let end = HistoryEnd.create();
  for await (const reply of replies) {
    end = reply.end ?? end;
    if (!reply.change) continue;
    const { revision, time } = reply.change;
    changes.push({ revision, time, ...show(reply.change, showsSecrets, unknownFields).shown });
  }
  const { place = ObjectPlace.create(), omitted, gaps } = end;
  output.report({ changes, omitted, gaps }, (safe, style) =>
    safe.changes.flatMap((shown) => {
      const { time, revision, change, manager } = shown;
      const heading = `${time}  revision ${revision}  ${change}${manager ? ` by ${manager}` : ''}`;
      // The change before it has shown what was deleted.
      return blockLines(heading, change === 'deleted' ? { diff: [], problem: undefined } : shown, style);
    }),
  );
  noteUnknownFields(output, unknownFields);
  for (const gap of gaps) output.note(`not searched: ${gap}`, 'warning: ');
  if (omitted > 0)
    output.note(`${countOf(omitted, 'earlier change')} left out; raise --limit or give --until`);
  if (changes.length === 0) output.note(`the journal holds no change of ${describePlace(place)}`);
}

/** Text is printed as it arrives, since two moments can differ in every object. */
export async function printDiff(
  output: Output,
  replies: AsyncIterable<DiffObjectsReply>,
  { showsSecrets, namesOnly }: { showsSecrets: boolean; namesOnly: boolean },
): Promise<void> {
  const unknownFields = new Set<string>();
  const changes: Shown[] = [];
  const counts = new Map<string, number>();
  let sides: DiffSides | undefined;
  for await (const reply of withNoSecondTry(replies)) {
    sides ??= reply.sides;
    noteUnlabelled(output, reply.unreadable ?? 0);
    if (!reply.change?.place) continue;
    const { place } = reply.change;
    const { shown, kind } = show(reply.change, showsSecrets, unknownFields);
    counts.set(shown.change, (counts.get(shown.change) ?? 0) + 1);
    if (output.json) changes.push(shown);
    else if (namesOnly) output.line(`${singularName(place.folder, kind)}/${place.name}`);
    else {
      const heading = `${describePlace(place, kind)}: ${shown.change}`;
      output.report({ heading, shown }, (safe, style) => blockLines(safe.heading, safe.shown, style));
    }
  }
  const { from, to } = sides ?? {};
  if (output.json) output.report({ from, to, changes }, () => []);
  noteUnknownFields(output, unknownFields);
  for (const note of [from, to].flatMap((side) => side?.notes ?? [])) output.note(note);
  const sums = CHANGES.flatMap((change) => (counts.has(change) ? `${counts.get(change)} ${change}` : []));
  output.note(`from ${from?.description} to ${to?.description}: ${sums.join(', ') || 'no change'}`);
}

function show(
  { place = ObjectPlace.create(), before, after, beforeUnknown }: ObjectChange,
  showsSecrets: boolean,
  unknownFields: Set<string>,
): { shown: Shown; kind: string } {
  const { folder, namespace, name } = place;
  const compared = compareValues({ before, after }, { hidesData: folder === 'secrets' && !showsSecrets });
  const { kind, manager, asksDeletion, diff, problem } = compared;
  for (const field of compared.unknownFields) unknownFields.add(`${kind} ${field}`);
  const written = beforeUnknown
    ? 'written'
    : !before
      ? 'created'
      : asksDeletion
        ? 'deletion asked for'
        : 'changed';
  const unknown = beforeUnknown && `the version before it is not known: ${beforeUnknown}`;
  const shown: Shown = {
    resource: resourceName(folder),
    namespace,
    name,
    change: after ? written : 'deleted',
    manager: manager || undefined,
    diff,
    problem: (problem && `it ${problem}`) ?? (unknown || undefined),
  };
  return { shown, kind };
}

function blockLines(
  heading: string,
  { diff, problem }: Pick<Shown, 'diff' | 'problem'>,
  { colours }: Style,
): string[] {
  const paints = { '+': colours.green, '-': colours.red, '@': colours.dim } as Record<
    string,
    typeof colours.dim
  >;
  return [
    colours.bold(heading),
    ...(problem ? [`(${problem})`] : []),
    ...diff.map((line) => paints[line.charAt(0)]?.(line) ?? line),
    '',
  ];
}
