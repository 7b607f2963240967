import * as z from 'zod';
import { always, nothing } from '../../jobs.js';
import { memberIds } from '../../order.js';
import { finderOf, operationSchema } from '../entry.js';

/** A member's last restart on another version. */
const moveSchema = z.object({
  name: z.string(),
  token: z.string(),
  from: z.string(),
  to: z.string(),
  /** Until it has served on the new version: since when this run of its daemon has been trying. */
  trying: z.object({ incarnation: z.string(), sinceMs: z.number() }).optional(),
});
export type Move = z.infer<typeof moveSchema>;

/** Any change of version, down as well as up. */
export const upgradeSchema = operationSchema.extend({
  kind: z.literal('upgrade'),
  from: z.string(),
  to: z.string(),
  /** The versions whose binaries have run on every voter's host. */
  checked: z.array(z.string()),
  backup: z.string().optional(),
  moves: z.array(moveSchema),
  /** When a member last came back on a new version. */
  movedMs: z.number().optional(),
  /** It was cancelled, and `to` is the version to go back to. */
  cancelled: z.boolean().optional(),
  /** The member that stopped the roll. `stranded` once etcd has refused to go back. */
  failure: z.object({ name: z.string(), error: z.string(), stranded: z.boolean() }).optional(),
});
export type Upgrade = z.infer<typeof upgradeSchema>;

export const upgradeIn = finderOf<Upgrade>('upgrade');

/** Fails unless this version's binary runs on the host. */
export const CHECK_BINARY = {
  type: 'check-binary',
  input: z.object({ version: z.string() }),
  result: nothing,
};

/** Checks a member's data for the next minor version, and mends what loses nothing. Only the operator may remove an obstacle. */
export const READY_DATA = {
  type: 'ready-data',
  input: z.object({ memberIds, minor: z.int() }),
  result: z.object({ obstacle: z.string(), hint: z.string() }).partial(),
};

/** Tells etcd to expect no downgrade. That may be due after the upgrade has left the record. */
export const END_DOWNGRADE = { type: 'end-downgrade', input: nothing, result: nothing, isWanted: always };
