import * as z from 'zod';
import { bigintText } from '../../../runtime/json.js';
import { finderOf, operationSchema } from '../entry.js';

export const replacementSchema = operationSchema.extend({
  kind: z.literal('replace'),
  token: z.string(),
  name: z.string(),
  /** The host may return under the same name, but never under the same id. */
  memberId: bigintText,
  reason: z.string(),
  /** Its data is known to be wrong, so no backup is taken while it could be the source. */
  suspect: z.boolean(),
  backup: z.string().optional(),
  removedMs: z.number().optional(),
});
export type Replacement = z.infer<typeof replacementSchema>;

export const replacementIn = finderOf<Replacement>('replace');
