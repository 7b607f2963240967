import {
  importJobId,
  importStepSchema,
  type Import,
  type ImportStep,
} from '../cluster/operations/import/state.js';
import type { ClusterRecord } from '../cluster/record.js';
import type { Job } from '../cluster/report.js';
import type { JobControls, Jobs } from './jobs.js';
import { changed } from './void-order.js';

/** An import's work with the source and this host's etcd, as a seam that the simulator replaces. */
export interface ImportWork {
  /**
   * Replays the source into the copy, and carries out each cut-over that appears in the record. Its progress says
   * how far it is. It ends only if the copy has strayed.
   */
  follow(state: Import, controls: JobControls): Promise<{ strayed: string }>;
  /** Whether a client has written to the copy of the record's former source. */
  check(state: Import, controls: JobControls): Promise<{ copy: 'used' | 'unused'; revision: string }>;
  trim(state: Import, controls: JobControls): Promise<void>;
  thaw(state: Import, controls: JobControls): Promise<void>;
}

interface ImportParts {
  name: string;
  jobs: Jobs;
  work: { import: ImportWork };
  record: ClusterRecord | undefined;
}

export async function startImportStep(step: ImportStep, parts: ImportParts): Promise<void> {
  const { name, jobs, work, record } = parts;
  const state = record?.import;
  const id = state && importJobId(state, step, name);
  if (!id) throw changed('the import has moved on');
  await tidyImports(parts);
  jobs.start(
    id,
    async (controls): Promise<Job['result']> => (await work.import[step](state, controls)) ?? {},
  );
}

/** Ends the work that the record no longer asks of this daemon. */
export function tidyImports({ name, jobs, record }: ImportParts): Promise<void> {
  const state = record?.import;
  const due = state ? importStepSchema.options.map((step) => importJobId(state, step, name)) : [];
  return jobs.discard((id) => id.includes('/import/') && !due.includes(id));
}
