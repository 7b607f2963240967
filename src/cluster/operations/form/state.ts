import * as z from 'zod';
import { chosenSchema } from '../../membership.js';
import { finderOf, operationSchema } from '../entry.js';

export const formSchema = operationSchema.extend({
  kind: z.literal('form'),
  etcdVersion: z.string(),
  founders: z.array(chosenSchema),
});
export type FormOperation = z.infer<typeof formSchema>;

export const formationIn = finderOf<FormOperation>('form');
