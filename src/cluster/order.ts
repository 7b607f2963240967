import * as z from 'zod';
import { bigintText } from '../runtime/json.js';
import { etcdAlarmSchema } from './etcd-facts.js';
import { membershipSchema } from './membership.js';
import { rotationStepSchema } from './operations/rotate-ca/state.js';

/** The ids in etcd's member list as the leader saw it. With any other list the order is void. */
export const memberIds = z.array(bigintText);

/** One step for one daemon. Repeating an order is harmless. */
const orderSchema = z.discriminatedUnion('kind', [
  /** Become a member, on a blank disk, and start etcd. */
  z.object({ kind: z.literal('enter'), membership: membershipSchema }),
  /** The same, on the data that a restore has staged for this token. */
  z.object({ kind: z.literal('enter-staged'), membership: membershipSchema }),
  /** Begin long work, unless a job with this id runs or is done. The input is checked against the job's type. */
  z.object({ kind: z.literal('start-job'), type: z.string(), id: z.string(), input: z.unknown() }),
  /** Stop etcd and set its data aside, since the record has committed to a later epoch. */
  z.object({ kind: z.literal('retire') }),
  /** Restart a quarantined etcd on its client URLs. */
  z.object({ kind: z.literal('admit-clients') }),
  /** Restart etcd on its quarantine URLs, for the import in the record. */
  z.object({ kind: z.literal('shut-out-clients') }),
  /** Set aside the data of a member that etcd no longer lists. */
  z.object({ kind: z.literal('leave') }),
  z.object({ kind: z.literal('add-member'), memberIds, peerUrls: z.array(z.string()), learner: z.boolean() }),
  z.object({ kind: z.literal('remove-member'), memberIds, id: bigintText }),
  z.object({ kind: z.literal('promote-member'), memberIds, id: bigintText }),
  z.object({
    kind: z.literal('update-member'),
    memberIds,
    id: bigintText,
    peerUrls: z.array(z.string()),
    onlyIfReached: z.boolean().optional(),
  }),

  /** Restart etcd, on another version if one is given, provided that the other voters serve. */
  z.object({
    kind: z.literal('restart'),
    others: z.array(z.string()),
    etcdVersion: z.string().optional(),
    onlyIfDown: z.boolean().optional(),
  }),
  /** Has etcd prepare for an older minor version, such as `3.5.0`; without one, calls that off. */
  z.object({ kind: z.literal('downgrade'), to: z.string().optional() }),
  /** For the daemon beside the etcd leader. */
  z.object({ kind: z.literal('move-leader'), to: bigintText }),
  z.object({ kind: z.literal('disarm'), alarms: z.array(etcdAlarmSchema) }),
  z.object({ kind: z.literal('renew-certificates') }),
  z.object({ kind: z.literal('rotate-ca'), rotationId: z.string(), change: rotationStepSchema }),
]);
export type Order = z.infer<typeof orderSchema>;

/**
 * Numbers a leader's observations. A daemon obeys only orders that follow from the last observation
 * it answered, so an order that arrives late, or from a deposed leader, can surprise nobody.
 */
const fenceSchema = z.object({ term: z.int(), step: z.int() });
export type Fence = z.infer<typeof fenceSchema>;

export function isBehind(a: Fence, b: Fence): boolean {
  return (a.term - b.term || a.step - b.step) < 0;
}

export const fencedOrderSchema = z.object({
  fence: fenceSchema,
  /** The receiver as it reported itself. */
  expects: z.object({ incarnation: z.string(), diskId: z.string().optional(), token: z.string().optional() }),
  order: orderSchema,
});
export type FencedOrder = z.infer<typeof fencedOrderSchema>;
