import * as z from 'zod';
import { authVersionSchema } from './auth-state.js';
import { lineageSchema } from './lineage.js';
import { bigintText } from '../runtime/json.js';

/** A moment, resolved. It is plain data, so that an operation can keep it in the record. */
export const momentPlanSchema = z.object({
  /** Absent for a backup that no journal can follow: one of kOps', or an uploaded one. */
  lineage: lineageSchema.optional(),
  /** The backup to start from. */
  base: z.string(),
  /** The base's, and so the moment's. */
  auth: authVersionSchema.optional(),
  /** What the base's stored data must hash to, where an admin's signature has named it. */
  sha256: z.string().optional(),
  /** The keys whose objects it is made of, by id, and `plain` for unsigned ones. Absent if all are plain. */
  signers: z.array(z.string()).optional(),
  /** Earlier backups, for a base that is damaged or holds a few revisions more than its description says. */
  fallbacks: z.array(z.string()),
  /** The last revision to replay. 0 for a backup of kOps', which does not say. */
  revision: bigintText,
  timeMs: z.number(),
  /** False if a base that holds later revisions is welcome as it is. */
  exact: z.boolean(),
  /** What the operator should read before agreeing. */
  notes: z.array(z.string()),
});
export type MomentPlan = z.infer<typeof momentPlanSchema>;

/** Stands in a list of signers for the objects that nobody signed. */
export const PLAIN = 'plain';
