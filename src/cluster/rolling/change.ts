import * as z from 'zod';
import { bigintText } from '../../runtime/json.js';
import { operationFields } from '../operation-fields.js';

const resizeSchema = z.object({
  kind: z.literal('resize'),
  ...operationFields,
  from: z.int(),
  to: z.int(),
  backup: z.string().optional(),
});
export type Resize = z.infer<typeof resizeSchema>;

const replacementSchema = z.object({
  kind: z.literal('replace'),
  ...operationFields,
  token: z.string(),
  name: z.string(),
  /** The host may return under the same name, but never under the same id. */
  memberId: bigintText,
  reason: z.string(),
  /** Its data is known to be wrong, so no backup is taken while it could be the source. */
  suspect: z.boolean(),
  backup: z.string().optional(),
  removedMs: z.number().optional(),
});
export type Replacement = z.infer<typeof replacementSchema>;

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
const upgradeSchema = z.object({
  kind: z.literal('upgrade'),
  ...operationFields,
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

/** A chore that stands in the record. Unlike an operation, it leaves room for repair and for the other changes. */
export type Change = Replacement | Resize | Upgrade;

/** The record's fields for changes. */
export const changeFields = {
  replacement: replacementSchema.optional(),
  resize: resizeSchema.optional(),
  upgrade: upgradeSchema.optional(),
  /** What etcd was told to prepare for. It outlasts the change, since etcd goes on expecting it until told otherwise. */
  expectedDowngrade: z.object({ id: z.string(), minor: z.int() }).optional(),
  /** Keeps the spec from starting the same upgrade again and again. */
  failedUpgrade: z.object({ to: z.string(), reason: z.string(), advice: z.array(z.string()) }).optional(),
};
