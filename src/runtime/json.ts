import * as z from 'zod';
import { ManagerError, messageOf } from './errors.js';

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
