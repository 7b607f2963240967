import type { Lineage } from '../cluster/lineage.js';
import type { LogEnd, Prepared, RestoreOperation, Staged } from '../cluster/operations/restore/state.js';
import type { JobControls } from './jobs.js';

/** A restore's work on this host's disk and the store, as a seam that the simulator replaces. */
export interface RestoreWork {
  /** Of this host's copy of the source. */
  readLog(operation: RestoreOperation): Promise<LogEnd>;
  /** Turns the source into a stored backup, unless it is one. The lineage is that of the old data. */
  prepare(operation: RestoreOperation, lineage: Lineage, controls: JobControls): Promise<Prepared>;
  /** Puts the prepared backup where `enterStaged` finds it. If it is there already, it is only checked. */
  stage(operation: RestoreOperation, controls: JobControls): Promise<Staged>;
  /** Removes what is staged for any other token; with none, also set-aside data beyond the cap that is not needed. */
  tidy(stagedToken: string | undefined, neededToken?: string): Promise<void>;
}
