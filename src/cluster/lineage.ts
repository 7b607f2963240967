import * as z from 'zod';

/** Which history a piece of data belongs to. Every restore starts a new epoch with a new token. */
export const lineageSchema = z.object({ clusterUid: z.string(), epoch: z.int(), token: z.string() });
export type Lineage = z.infer<typeof lineageSchema>;

export function lineageOf({ clusterUid, epoch, token }: Lineage): Lineage {
  return { clusterUid, epoch, token };
}

export function sameLineage(a: Lineage | undefined, b: Lineage | undefined): boolean {
  return !!a && !!b && a.clusterUid === b.clusterUid && a.epoch === b.epoch && a.token === b.token;
}
