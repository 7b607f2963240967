import * as z from 'zod';

/** The cluster's backup keys, by their ids. An id is a hash, and lets nobody read or write anything. */
export const keyStateSchema = z.object({
  /** The key that encrypts and signs what is written now. */
  current: z.string(),
  /** Keys that signed earlier backups of this cluster, or the data that it was restored from. */
  earlier: z.array(z.string()),
  /** When the cluster got its first key. It has written nothing plain since. */
  sinceMs: z.number(),
  /** When `current` took the place of the last of `earlier`. */
  changedMs: z.number().optional(),
});
export type KeyState = z.infer<typeof keyStateSchema>;
