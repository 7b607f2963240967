import * as z from 'zod';
import { bigintText } from '../../runtime/json.js';
import { operationFields } from '../operation-fields.js';

const defragRoundSchema = z.object({
  ...operationFields,
  cause: z.enum(['operator', 'waste', 'alarm']),
  /** History up to here is dropped first. */
  compactTo: bigintText.optional(),
  /** The voters that have not had their turn. */
  due: z.array(z.string()),
  wonBytes: z.number(),
  backup: z.string().optional(),
});
export type DefragRound = z.infer<typeof defragRoundSchema>;

const lastRoundSchema = z.object({
  cause: defragRoundSchema.shape.cause,
  startedMs: z.number(),
  endedMs: z.number(),
  compactedTo: bigintText.optional(),
  error: z.string().optional(),
});
export type LastRound = z.infer<typeof lastRoundSchema>;

const spaceStateSchema = z.object({
  epoch: z.int(),
  round: defragRoundSchema.optional(),
  last: lastRoundSchema.optional(),
});
export type SpaceState = z.infer<typeof spaceStateSchema>;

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
});
export type Finding = z.infer<typeof findingSchema>;

const hashStateSchema = z.object({
  epoch: z.int(),
  running: z.object({ ...operationFields, revision: bigintText }).optional(),
  last: findingSchema.optional(),
  /** When the members last agreed, while `last` says something else. */
  agreedMs: z.number().optional(),
});
export type HashState = z.infer<typeof hashStateSchema>;

export const successorSchema = z.object({ name: z.string(), fingerprint: z.string() });
export type Successor = z.infer<typeof successorSchema>;

const rotationSchema = z.object({
  /** Of the request being followed: the start, and later the finish. */
  ...operationFields,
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

/** Upkeep's part of the record. What concerns the data names its epoch, and so lapses with a restore. */
export const upkeepRecordFields = {
  space: spaceStateSchema.optional(),
  hashes: hashStateSchema.optional(),
  rotation: rotationSchema.optional(),
};

export function spaceStateOf({
  epoch,
  space,
}: {
  epoch: number;
  space?: SpaceState | undefined;
}): SpaceState {
  return space?.epoch === epoch ? space : { epoch };
}

export function hashStateOf({ epoch, hashes }: { epoch: number; hashes?: HashState | undefined }): HashState {
  return hashes?.epoch === epoch ? hashes : { epoch };
}

/** Follows the round's id in the id of each member's job. */
export const DEFRAG_JOB = '/defrag';

export function isDefragmenting(report: { jobs: { id: string; state: string }[] } | undefined): boolean {
  return Boolean(report?.jobs.some(({ id, state }) => state === 'running' && id.endsWith(DEFRAG_JOB)));
}
