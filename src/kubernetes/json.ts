import { ManagerError } from '../runtime/errors.js';

/** A whole number beyond 2^53 is a bigint. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [name: string]: Json | undefined;
}

/** The largest CRDs in use nest about a fifth as deep. */
const DEEPEST = 500;

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Stored values were never validated by us, so each of these gives nothing where the shape is another. */
export function valueAt(value: Json | undefined, ...path: string[]): Json | undefined {
  return path.reduce((at, name) => (isObject(at) && Object.hasOwn(at, name) ? at[name] : undefined), value);
}

export function textAt(value: Json | undefined, ...path: string[]): string {
  const found = valueAt(value, ...path);
  return typeof found === 'string' ? found : '';
}

export function listAt(value: Json | undefined, ...path: string[]): Json[] {
  const found = valueAt(value, ...path);
  return Array.isArray(found) ? found : [];
}

export function objectAt(value: Json | undefined, ...path: string[]): JsonObject {
  const found = valueAt(value, ...path);
  return isObject(found) ? found : {};
}

export function parseStoredJson(text: string): Json {
  let value: Json;
  try {
    value = JSON.parse(text) as Json;
  } catch {
    // The parser's own message quotes the value.
    throw new ManagerError('damaged', 'is damaged: its JSON is not valid');
  }
  checkDepth(value, 1);
  return value;
}

function checkDepth(value: Json | undefined, depth: number): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth > DEEPEST) throw new ManagerError('damaged', `is nested more than ${DEEPEST} levels deep`);
  for (const item of Object.values(value)) checkDepth(item, depth + 1);
}
