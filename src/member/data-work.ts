import type { EtcdFiles } from './etcd-files.js';
import type { ImportWork } from './import-steps.js';
import type { JobControls } from './jobs.js';
import type { RestoreWork } from './restore-work.js';
import type { UpkeepWork } from './upkeep-orders.js';

/** The heavy work on a member's data that orders start, as a seam that the simulator replaces. */
export interface DataWork {
  restore: RestoreWork;
  import: ImportWork;
  upkeep: UpkeepWork;
  files: EtcdFiles;
  /** Returns the stored backup's name. */
  backUp(step: string, controls: JobControls): Promise<string>;
}
