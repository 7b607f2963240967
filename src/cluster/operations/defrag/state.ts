import * as z from 'zod';
import { bigintText } from '../../../runtime/json.js';
import { finderOf, operationSchema } from '../entry.js';

/** One round, in which each of some voters is defragmented in its turn. */
export const defragRoundSchema = operationSchema.extend({
  kind: z.literal('defrag'),
  token: z.string(),
  cause: z.enum(['operator', 'waste', 'alarm']),
  /** History up to here is dropped first. */
  compactTo: bigintText.optional(),
  /** The voters that have not had their turn. */
  due: z.array(z.string()),
  /** Of all that were due when it began. */
  memberIds: z.array(bigintText).optional(),
  wonBytes: z.number(),
  backup: z.string().optional(),
});
export type DefragRound = z.infer<typeof defragRoundSchema>;

export const roundIn = finderOf<DefragRound>('defrag');

const lastRoundSchema = z.object({
  cause: defragRoundSchema.shape.cause,
  startedMs: z.number(),
  endedMs: z.number(),
  compactedTo: bigintText.optional(),
  memberIds: defragRoundSchema.shape.memberIds,
  error: z.string().optional(),
});
export type LastRound = z.infer<typeof lastRoundSchema>;

export const spaceStateSchema = z.object({ epoch: z.int(), last: lastRoundSchema.optional() });
type SpaceState = z.infer<typeof spaceStateSchema>;

export function spaceStateOf({ epoch, space }: { epoch: number; space?: SpaceState }): SpaceState {
  return space?.epoch === epoch ? space : { epoch };
}

/** It starts only if the other voters serve. etcd cannot break it off, so it outlives its round. */
export const DEFRAGMENT = {
  type: 'defragment',
  input: z.object({ others: z.array(z.string()), compactTo: bigintText.optional() }),
  result: z.object({ wonBytes: z.number() }),
  isWanted: () => true,
};

export function defragJobId({ id }: DefragRound): string {
  return `${id}/defrag`;
}

export function isDefragmenting(report: { jobs: { id: string; state: string }[] } | undefined): boolean {
  return Boolean(report?.jobs.some(({ id, state }) => state === 'running' && id.endsWith('/defrag')));
}
