import * as z from 'zod';

/** What the operator asks for. The version keeps their spelling, since kOps compares it as a string. */
export const clusterSpecSchema = z.object({ memberCount: z.int(), etcdVersion: z.string() });
export type ClusterSpec = z.infer<typeof clusterSpecSchema>;

export const MAX_MEMBERS = 7;

/** Why the spec cannot be acted on, if it cannot. */
export function specProblem({ memberCount, etcdVersion }: ClusterSpec): string | undefined {
  if (memberCount < 1 || memberCount > MAX_MEMBERS) {
    return `the member count ${memberCount} is not between 1 and ${MAX_MEMBERS}`;
  }
  const [, minor, patch] = /^v?3\.(\d+)\.(\d+)(?:-[\w.]+)?$/.exec(etcdVersion) ?? [];
  if (minor === undefined) return `the etcd version ${JSON.stringify(etcdVersion)} is not of the form 3.5.16`;
  if (Number(minor) < 3 || Number(minor) > 7)
    return `etcd ${etcdVersion} is outside the supported 3.3 to 3.7`;
  if (minor === '5' && Number(patch) <= 2) return `etcd ${etcdVersion} can corrupt data in a crash`;
  return undefined;
}

/** The 5 of 3.5.16. */
export function minorOf(version: string): number {
  return Number(version.split('.')[1]);
}

/** `v3.5.16` and `3.5.16` are one version. */
export function bareVersion(version: string): string {
  return version.replace(/^v/, '');
}
