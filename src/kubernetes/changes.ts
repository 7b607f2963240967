import { structuredPatch } from 'diff';
import { ManagerError } from '../runtime/errors.js';
import { managerOfChange } from './field-manager.js';
import { objectAt, textAt, valueAt, type JsonObject } from './json.js';
import { servedObject, yamlText } from './object-text.js';
import { attempt } from './stored-value.js';

/** Finding the shortest diff takes the square of this. Beyond it, all lines are shown as replaced. */
const MOST_EDITS = 2000;
/** An annotation can hold a copy of the data, as `kubectl apply`'s does. */
const SECRET_PARTS = [['data'], ['stringData'], ['metadata', 'annotations']];

export interface Comparison {
  kind: string;
  manager: string;
  /** This change is the one that set `deletionTimestamp`. */
  asksDeletion: boolean;
  /** A unified diff of the YAML, without `managedFields`. */
  diff: string[];
  /** Why there is no diff, in words that follow the object's name. */
  problem: string | undefined;
  unknownFields: string[];
}

/** Compares two stored values of one key. One that is missing stands for no object. */
export function compareValues(
  values: { before: Buffer | undefined; after: Buffer | undefined },
  { hidesData }: { hidesData: boolean },
): Comparison {
  const sides = attempt(() =>
    [values.before, values.after].map((value) => value && servedObject(value, undefined)),
  );
  if (sides instanceof ManagerError)
    return {
      kind: '',
      manager: '',
      asksDeletion: false,
      diff: [],
      problem: sides.message,
      unknownFields: [],
    };
  const [before, after] = sides.map((side) => side?.object);
  const manager = after ? managerOfChange(before, after) : '';
  for (const object of [before, after]) delete objectAt(object, 'metadata').managedFields;
  if (hidesData) for (const path of SECRET_PARTS) hide(objectAt(before, ...path), objectAt(after, ...path));
  return {
    kind: textAt(after ?? before, 'kind'),
    manager,
    asksDeletion: isTerminating(after) && !isTerminating(before),
    diff: diffLines(before ? yamlText(before) : '', after ? yamlText(after) : ''),
    problem: undefined,
    unknownFields: sides.flatMap((side) => side?.unknownFields ?? []),
  };
}

function isTerminating(object: JsonObject | undefined): boolean {
  return textAt(object, 'metadata', 'deletionTimestamp') !== '';
}

/** Leaves only whether each value changed. */
function hide(before: JsonObject, after: JsonObject): void {
  for (const name of Object.keys({ ...before, ...after })) {
    const [old, now] = [valueAt(before, name), valueAt(after, name)];
    const differs = old !== undefined && now !== undefined && old !== now;
    if (old !== undefined) before[name] = differs ? '(hidden, before)' : '(hidden)';
    if (now !== undefined) after[name] = differs ? '(hidden, after)' : '(hidden)';
  }
}

function diffLines(before: string, after: string): string[] {
  const patch =
    before &&
    after &&
    structuredPatch('', '', before, after, '', '', { context: 3, maxEditLength: MOST_EDITS });
  if (patch) {
    return patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
      `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
      ...lines,
    ]);
  }
  const marked = (mark: string, text: string): string[] =>
    text
      .split('\n')
      .slice(0, -1)
      .map((line) => mark + line);
  return [...marked('-', before), ...marked('+', after)];
}
