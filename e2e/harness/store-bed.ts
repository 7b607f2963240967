import type { ClusterOptions, TestCluster } from './cluster.js';

export type Pace = 'freely' | 'slowly' | 'never';

/** A kind of store, and how to make it misbehave. */
export interface StoreBed {
  /** For a new, empty store. */
  options(wanted: { locked: boolean }): Promise<ClusterOptions>;
  /** Before any daemon starts. */
  prepare?(cluster: TestCluster): void;
  denyUploads(cluster: TestCluster, denied: boolean): void;
  /** Makes the objects of this backup impossible to delete. */
  lock(cluster: TestCluster, name: string): void;
  /** How the data of backups comes from now on, also in downloads that have begun. */
  paceDownloads(cluster: TestCluster, pace: Pace): void;
  /** How many writes have left something that no listing shows. */
  unfinishedUploads(cluster: TestCluster): Promise<number>;
}

/** For a host's `env`, beside the variables that the module reads. */
export const FILE_STORE_FAULTS = {
  NODE_OPTIONS: `--import=${new URL('file-store-faults.js', import.meta.url).href}`,
};
