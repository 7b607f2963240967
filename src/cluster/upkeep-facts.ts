import * as z from 'zod';

const spaceFactsSchema = z.object({
  /** What this daemon starts etcd with. */
  quotaBytes: z.number(),
  /** Of the file system that holds the data. Absent if it cannot be measured. */
  disk: z.object({ sizeBytes: z.number(), freeBytes: z.number() }).optional(),
  /** The least that a routine defragmentation must win; 0 for never. */
  defragThresholdBytes: z.number(),
  /** Kubernetes' largest resource. The daemon with the backup duty looks for it while its database is nearly full. */
  largest: z.object({ name: z.string(), sizeBytes: z.number() }).optional(),
});

/** One CA as the daemon last issued from it. Certificates go by their SHA-256 fingerprints. */
const authorityFactsSchema = z.object({
  name: z.string(),
  trusted: z.array(z.string()),
  signer: z.string(),
  /** The successor whose key it holds, and the rotation that made it. */
  next: z.object({ fingerprint: z.string(), rotationId: z.string() }).optional(),
  /** The `--watch-cert` files that a CA of this bundle signed, other than the successor. */
  oldClients: z.array(z.string()),
});
export type AuthorityFacts = z.infer<typeof authorityFactsSchema>;

/** What a host adds to its report for upkeep. A daemon that leaves a part out is given no such work. */
export const upkeepFactFields = {
  space: spaceFactsSchema.optional(),
  /** How often this daemon, as the leader, compares the members' hashes; 0 for never. */
  hashIntervalMs: z.number().optional(),
  /** How long ago its etcd came back on data that it had before. */
  restartedForMs: z.number().optional(),
  authorities: z.array(authorityFactsSchema).optional(),
};
