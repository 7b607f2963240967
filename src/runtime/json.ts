import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { ManagerError, messageOf, refused } from './errors.js';

/** Member ids and revisions pass 2^53, so JSON holds them as decimal strings. */
export const bigintText = z
  .string()
  .regex(/^-?\d{1,20}$/)
  .transform(BigInt);

export function toJson(value: unknown, indent = 0): string {
  return JSON.stringify(
    value,
    (_key, item: unknown) => (typeof item === 'bigint' ? String(item) : item),
    indent,
  );
}

/** Parses JSON against a schema. `what` names the document in the error. */
export function parseJson<T>(schema: z.ZodType<T>, text: string, what: string): T {
  return check(schema, decode(text, what), what);
}

/** As `parseJson`, for files of our own: one with a `format` above `newest` is refused as newer, not as damaged. */
export function parseVersioned<T>(schema: z.ZodType<T>, newest: number, text: string, what: string): T {
  const value = decode(text, what);
  const { format } = check(versioned, value, what);
  if (format > newest) {
    throw new ManagerError(
      'damaged',
      `${what} has format ${format}, and this release reads up to ${newest}`,
      {
        hint: 'run the newer etcd-manager that wrote it',
      },
    );
  }
  return check(schema, value, what);
}

/** Checks a value that was read, and leaves in it whatever the schema does not know. */
export function parseKeeping<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  return withUnknown(check(schema, value, what), value) as T;
}

/** For what is obeyed: a part that the schema does not know may be a guard, so the whole is refused. */
export function parseExactly<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const { success, data } = schema.safeParse(value);
  if (success && isDeepStrictEqual(asJson(data), value)) return data;
  throw notUnderstood(what);
}

export function notUnderstood(what: string): ManagerError {
  return refused(
    `${what} has parts that this release of etcd-manager does not know`,
    'run the same release on every host',
  );
}

/** The value as it is after a trip through JSON. */
export function asJson(value: unknown): unknown {
  return JSON.parse(toJson(value));
}

function withUnknown(parsed: unknown, raw: unknown): unknown {
  if (!isObject(parsed) || !isObject(raw)) return parsed;
  if (Array.isArray(parsed)) return parsed.map((item, index) => withUnknown(item, raw[index]));
  const known = Object.entries(parsed).map(([key, item]) => [key, withUnknown(item, raw[key])] as const);
  return { ...raw, ...Object.fromEntries(known) };
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

const versioned = z.object({ format: z.int() });

function decode(text: string, what: string): unknown {
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new ManagerError('damaged', `${what} is not valid JSON: ${messageOf(cause)}`, { cause });
  }
}

function check<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const field = issue?.path.length ? `${issue.path.join('.')}: ` : '';
  throw new ManagerError('damaged', `${what} is not valid: ${field}${issue?.message ?? ''}`, {
    cause: result.error,
  });
}
