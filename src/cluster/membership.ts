import * as z from 'zod';

/** A token names a directory on every volume, so it is always one plain path segment. */
export const tokenSchema = z.string().regex(/^[\w-]{1,64}$/);

export const memberUrlsSchema = z.object({
  peer: z.array(z.string()),
  client: z.array(z.string()),
  quarantine: z.array(z.string()),
});
export type MemberUrls = z.infer<typeof memberUrlsSchema>;

/** A daemon as it answered when it was chosen. With another disk it is someone else. */
export const chosenSchema = z.object({ name: z.string(), diskId: z.string(), urls: memberUrlsSchema });

const nodeSchema = z.object({ name: z.string(), urls: memberUrlsSchema });

/** What a volume needs to know to start its etcd: the content of kOps' `state` file. */
export const membershipSchema = z.object({
  token: tokenSchema,
  etcdVersion: z.string(),
  /** The members when this one joined, itself included. */
  nodes: z.array(nodeSchema),
  /** It is one of a new cluster's first members, and etcd has not written its data yet. */
  founding: z.boolean(),
  quarantined: z.boolean(),
});
export type Membership = z.infer<typeof membershipSchema>;

export function sameUrls(a: readonly string[], b: readonly string[]): boolean {
  return a.length === b.length && a.every((url) => b.includes(url));
}
