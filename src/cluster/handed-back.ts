import { reportsOf, type Observation } from './observation.js';

/** 0 in a cluster that no other manager has had. */
export function handoverMsOf(cluster: Observation): number {
  const reported = reportsOf(cluster).map(({ host }) => host.handover?.atMs ?? 0);
  return Math.max(cluster.record?.handoverMs ?? 0, ...reported);
}

/** Another manager has had the cluster since the record last described it. */
export function isHandedBack(cluster: Observation): boolean {
  return handoverMsOf(cluster) > (cluster.record?.handoverMs ?? 0);
}

export function isDeclaredGone(cluster: Observation, name: string): boolean {
  return reportsOf(cluster).some(({ host }) => host.handover?.gone.includes(name));
}
