import * as z from 'zod';
import type { ClusterSpec } from '../cluster/spec.js';
import { ManagerError } from '../runtime/errors.js';
import { parseJson } from '../runtime/json.js';

const LARGEST_BYTES = 64 * 1024;

/** Reads one of kOps' small JSON files, which people also write by hand. */
export function parseKopsJson<T>(schema: z.ZodType<T>, body: Buffer, location: string): T {
  if (body.length > LARGEST_BYTES) {
    throw new ManagerError(
      'damaged',
      `${location} holds ${body.length} bytes; the limit is ${LARGEST_BYTES}`,
    );
  }
  // The decoder drops a byte order mark.
  return parseJson(schema, new TextDecoder().decode(body), location);
}

/** Go refuses unknown fields, so pass exactly those that kOps defines. */
export function toKopsJson(value: object): string {
  return JSON.stringify(value, undefined, 2);
}

/** An object whose fields may be spelled `memberCount`, `member_count` or in another case, but only once. */
export function kopsMessage<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const fold = (name: string): string => name.replace(/[\s_-]/g, '').toLowerCase();
  const names = new Map(Object.keys(shape).map((name) => [fold(name), name]));
  return z.preprocess((value, context) => {
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
    const fields = new Map<string, unknown>();
    for (const [typed, item] of Object.entries(value)) {
      const name = names.get(fold(typed)) ?? typed;
      if (fields.has(name)) context.addIssue({ code: 'custom', message: `${name} is given twice` });
      fields.set(name, item);
    }
    return Object.fromEntries(fields);
  }, z.object(shape));
}

/** Protobuf's JSON allows an integer in quotes or bare. */
export const kopsInteger = z
  .custom<number | string>(
    (value) => (typeof value === 'string' ? /^-?\d{1,20}$/.test(value.trim()) : Number.isInteger(value)),
    'expected a whole number',
  )
  .transform((value) => BigInt(value));

export const kopsSpec: z.ZodType<ClusterSpec> = kopsMessage({
  memberCount: kopsInteger.transform(Number).pipe(z.int32()),
  etcdVersion: z.string({ error: 'expected a version in quotes, such as "3.5.16"' }).trim(),
});

export function specFields({ memberCount, etcdVersion }: ClusterSpec): ClusterSpec {
  return { memberCount, etcdVersion };
}

export function nanosecondsOf(wallMs: number): bigint {
  return BigInt(Math.floor(wallMs)) * 1_000_000n;
}
