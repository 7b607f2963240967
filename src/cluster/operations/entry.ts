import * as z from 'zod';

/** What every operation in the record has. Its kind's own schema adds the rest. */
export const operationSchema = z.object({
  id: z.string(),
  kind: z.string(),
  startedMs: z.number(),
  /** The name in the certificate that asked for it. Absent where the leader began it. */
  by: z.string().optional(),
  /** No repair runs beside it, and it takes the place of any other such operation. */
  exclusive: z.boolean().optional(),
});
export type Operation = z.infer<typeof operationSchema>;

export const outcomeSchema = z.object({
  id: z.string(),
  kind: z.string(),
  result: z.enum(['done', 'cancelled', 'failed']),
  message: z.string(),
  advice: z.array(z.string()),
  finishedMs: z.number(),
  /** It was only a step of another operation, so the status does not show it. */
  isStep: z.boolean().optional(),
  /** Figures for whoever asked, in the kind's own shape. */
  details: z.unknown().optional(),
});
export type Outcome = z.infer<typeof outcomeSchema>;

type WithOperations = { operations: Operation[] } | undefined;

/** Gives the function that finds a record's operation of this kind. The record was checked as it was read. */
export function finderOf<State extends Operation>(kind: State['kind']) {
  return (record: WithOperations): State | undefined =>
    record?.operations.find((operation): operation is State => operation.kind === kind);
}

export function exclusiveIn(record: WithOperations): Operation | undefined {
  return record?.operations.find(({ exclusive }) => exclusive);
}
