import * as z from 'zod';
import { bigintText } from '../../../runtime/json.js';
import { etcdAlarmSchema } from '../../etcd-facts.js';
import { finderOf, operationSchema } from '../entry.js';

/** A comparison of the members' hashes. Nobody asks for it or follows it. */
export const comparisonSchema = operationSchema.extend({
  kind: z.literal('compare'),
  token: z.string(),
  revision: bigintText,
});
export type Comparison = z.infer<typeof comparisonSchema>;

export const comparisonIn = finderOf<Comparison>('compare');

const findingSchema = z.object({
  atMs: z.number(),
  revision: bigintText,
  /** `differ`: a majority agrees with itself and others do not. `split`: no majority agrees. */
  result: z.enum(['agree', 'differ', 'split', 'inconclusive']),
  /** Outside the majority or, with `split`, all that were compared. */
  members: z.array(z.object({ name: z.string(), id: bigintText })),
  /** How many comparisons in a row have found this. */
  times: z.int(),
  /** Why the last comparison proved nothing. An earlier `differ` or `split` then stands. */
  reason: z.string().optional(),
  /** etcd's CORRUPT alarm stood when it was made. */
  underAlarm: z.boolean().optional(),
});
export type Finding = z.infer<typeof findingSchema>;

export const hashStateSchema = z.object({
  epoch: z.int(),
  last: findingSchema.optional(),
  /** When the members last agreed, while `last` says something else. */
  agreedMs: z.number().optional(),
  /** For each host, the last member that the leader replaced unasked because its data was bad. */
  healed: z
    .array(
      z.object({
        name: z.string(),
        diskId: z.string(),
        memberId: bigintText,
        atMs: z.number(),
        /** The CORRUPT alarms that are put down to it, until they are cleared. */
        alarms: z.array(etcdAlarmSchema),
      }),
    )
    .optional(),
});
export type HashState = z.infer<typeof hashStateSchema>;

export function hashStateOf({ epoch, hashes }: { epoch: number; hashes?: HashState | undefined }): HashState {
  return hashes?.epoch === epoch ? hashes : { epoch };
}

/** A member that has not reached the revision says where it is stuck, in place of a hash. */
export const HASH = {
  type: 'hash',
  input: z.object({ revision: bigintText }),
  result: z.object({ hash: z.string(), compacted: z.string(), stuckAt: z.string() }).partial(),
};
export type HashResult = z.infer<typeof HASH.result>;
