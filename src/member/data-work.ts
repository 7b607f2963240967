import type { JobControls } from './jobs.js';

/** The heavy work on a member's data that orders start, as a seam that the simulator replaces. */
export interface DataWork {
  /** Returns the stored backup's name. */
  backUp(step: string, controls: JobControls): Promise<string>;
}
