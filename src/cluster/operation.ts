import * as z from 'zod';
import { memberUrlsSchema } from './membership.js';
import { operationFields } from './operation-fields.js';
import { listOf } from './phrases.js';
import { describeRestore, isCommitted, restoreSchema } from './operations/restore/state.js';

/** A daemon as it answered when it was chosen. With another disk it is someone else. */
const chosenSchema = z.object({ name: z.string(), diskId: z.string(), urls: memberUrlsSchema });

const formSchema = z.object({
  kind: z.literal('form'),
  ...operationFields,
  etcdVersion: z.string(),
  founders: z.array(chosenSchema),
});
export type FormOperation = z.infer<typeof formSchema>;

const joinSchema = z.object({
  kind: z.literal('join'),
  ...operationFields,
  etcdVersion: z.string(),
  joiner: chosenSchema,
});
export type JoinOperation = z.infer<typeof joinSchema>;

/** Work of several steps. It stands in the record, so that the next leader resumes it. */
export const operationSchema = z.discriminatedUnion('kind', [formSchema, joinSchema, restoreSchema]);
export type Operation = z.infer<typeof operationSchema>;

export interface OperationSummary {
  phase: string;
  description: string;
  cancellable: boolean;
}

export function summarise(operation: Operation): OperationSummary {
  switch (operation.kind) {
    case 'form':
      return {
        phase: 'forming',
        description: `forming a cluster of ${listOf(operation.founders)}`,
        cancellable: false,
      };
    case 'join':
      return { phase: 'joining', description: `adding ${operation.joiner.name}`, cancellable: false };
    case 'restore':
      return {
        phase: operation.phase,
        description: describeRestore(operation),
        cancellable: !isCommitted(operation),
      };
  }
}
