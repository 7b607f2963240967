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

/** What a rule says as it ends the work. */
export type Ending = Pick<Outcome, 'result' | 'message'> & { advice?: string[] };

export function outcomeOf(
  { nowMs }: { nowMs: number },
  { id, kind }: Pick<Outcome, 'id' | 'kind'>,
  { result, message, advice = [] }: Ending,
): Outcome {
  return { id, kind, result, message, advice, finishedMs: nowMs };
}
