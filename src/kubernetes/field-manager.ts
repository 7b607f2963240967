import { isDeepStrictEqual } from 'node:util';
import { listAt, objectAt, textAt, valueAt, type Json, type JsonObject } from './json.js';

/**
 * Who made a change, by the object's `managedFields`. Empty where they do not say: a deletion has no manager, and
 * neither has an update that only removed fields.
 */
export function managerOfChange(before: JsonObject | undefined, after: JsonObject): string {
  const earlier = entriesOf(before);
  const entries = entriesOf(after);
  const renewed = entries.filter(
    (entry) => !earlier.some((old) => idOf(old) === idOf(entry) && timeOf(old) === timeOf(entry)),
  );
  // Times are in whole seconds, so a second write within one leaves its entry as it was.
  const writers = entries.filter((entry) => ownsChange(objectAt(entry, 'fieldsV1'), before, after));
  return namesOfNewest(renewed.length > 0 ? renewed : writers);
}

/** Whoever last changed a field. */
export function lastManager(metadata: JsonObject | undefined): string {
  return namesOfNewest(listAt(metadata, 'managedFields'));
}

const entriesOf = (object: JsonObject | undefined): Json[] => listAt(object, 'metadata', 'managedFields');
const timeOf = (entry: Json): string => textAt(entry, 'time');
const idOf = (entry: Json): string =>
  ['manager', 'operation', 'subresource'].map((name) => textAt(entry, name)).join(' ');

function namesOfNewest(entries: Json[]): string {
  const newest = entries.map(timeOf).sort().at(-1);
  const names = entries.filter((entry) => timeOf(entry) === newest).map((entry) => textAt(entry, 'manager'));
  return [...new Set(names)].join(' or ');
}

/** `fields` names a member as `f:NAME`, and a list's item by its keys as `k:{…}`. */
function ownsChange(fields: JsonObject, before: Json | undefined, after: Json | undefined): boolean {
  if (after === undefined || isDeepStrictEqual(before, after)) return false;
  const steps = Object.keys(fields);
  return (
    steps.length === 0 ||
    steps.some((step) => ownsChange(objectAt(fields, step), follow(before, step), follow(after, step)))
  );
}

function follow(value: Json | undefined, step: string): Json | undefined {
  if (step.startsWith('f:')) return valueAt(value, step.slice(2));
  if (step.startsWith('v:')) return listAt(value).find((item) => isSpelt(item, step.slice(2)));
  if (!step.startsWith('k:')) return undefined;
  const keys = [...step.matchAll(/"([^"]+)":("(?:[^"\\]|\\.)*"|[^,}]+)/g)];
  return listAt(value).find((item) =>
    keys.every(([, name = '', text = '']) => isSpelt(valueAt(item, name), text)),
  );
}

function isSpelt(value: Json | undefined, json: string): boolean {
  return (
    typeof value !== 'object' && (typeof value === 'string' ? JSON.stringify(value) : String(value)) === json
  );
}
