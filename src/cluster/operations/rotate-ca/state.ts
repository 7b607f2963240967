import * as z from 'zod';
import { finderOf, operationSchema } from '../entry.js';

const successorSchema = z.object({ name: z.string(), fingerprint: z.string() });
export type Successor = z.infer<typeof successorSchema>;

/** Its id is that of the request being followed: the start, and later the finish. */
export const rotationSchema = operationSchema.extend({
  kind: z.literal('rotate-ca'),
  /** Marks the new CAs' files, and stays the same throughout. */
  rotationId: z.string(),
  stage: z.enum(['make', 'trust', 'hold', 'reissue', 'drop', 'abandon']),
  names: z.array(z.string()),
  validityMs: z.number(),
  maker: z.string(),
  backup: z.string().optional(),
  /** Empty until they are made. Keys never pass through the record. */
  successors: z.array(successorSchema),
});
export type Rotation = z.infer<typeof rotationSchema>;

export const rotationIn = finderOf<Rotation>('rotate-ca');

export const rotationStepSchema = z.discriminatedUnion('step', [
  /** Make successors, and trust them nowhere yet. */
  z.object({ step: z.literal('make'), names: z.array(z.string()), validityMs: z.number() }),
  z.object({
    /** Each includes those before it: trust the successors, sign with them, trust nothing else. */
    step: z.enum(['trust', 'reissue', 'drop']),
    successors: z.array(successorSchema),
    /** A daemon that has their keys. */
    from: z.string(),
  }),
  z.object({ step: z.literal('abandon') }),
]);
export type RotationStep = z.infer<typeof rotationStepSchema>;
