import * as z from 'zod';
import { bigintText } from '../../runtime/json.js';
import { etcdAlarmSchema } from '../etcd-facts.js';
import { successorSchema } from './state.js';

const rotationStepSchema = z.discriminatedUnion('step', [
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

export const upkeepOrderSchemas = [
  /** Starts a job, provided that the other voters serve. */
  z.object({
    kind: z.literal('defragment'),
    jobId: z.string(),
    others: z.array(z.string()),
    compactTo: bigintText.optional(),
  }),
  /** Starts a job, whose result has `hash` and `compacted`, or else the revision that it is `stuckAt`. */
  z.object({ kind: z.literal('hash'), jobId: z.string(), revision: bigintText }),
  z.object({ kind: z.literal('disarm'), alarms: z.array(etcdAlarmSchema) }),
  z.object({ kind: z.literal('renew-certificates') }),
  z.object({ kind: z.literal('rotate-ca'), rotationId: z.string(), change: rotationStepSchema }),
] as const;
export type UpkeepOrder = z.infer<(typeof upkeepOrderSchemas)[number]>;
