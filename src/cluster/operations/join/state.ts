import * as z from 'zod';
import { chosenSchema } from '../../membership.js';
import { finderOf, operationSchema } from '../entry.js';

export const joinSchema = operationSchema.extend({
  kind: z.literal('join'),
  etcdVersion: z.string(),
  joiner: chosenSchema,
});
export type JoinOperation = z.infer<typeof joinSchema>;

export const joinIn = finderOf<JoinOperation>('join');

export function joinProgress({ joiner }: JoinOperation): {
  phase: string;
  description: string;
  cancellable: boolean;
} {
  return { phase: 'joining', description: `adding ${joiner.name}`, cancellable: false };
}
