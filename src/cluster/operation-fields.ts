import * as z from 'zod';

/** What every kind of operation has. */
export const operationFields = { id: z.string(), startedMs: z.number() };

/** How an operation that an operator asked for ended. */
export const outcomeSchema = z.object({
  id: z.string(),
  kind: z.string(),
  result: z.enum(['done', 'cancelled', 'failed']),
  message: z.string(),
  advice: z.array(z.string()),
  finishedMs: z.number(),
});
export type Outcome = z.infer<typeof outcomeSchema>;
