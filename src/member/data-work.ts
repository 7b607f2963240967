import type * as z from 'zod';
import type { Lineage } from '../cluster/lineage.js';
import type { Import } from '../cluster/operations/import/state.js';
import { WRITE_KEYS } from '../cluster/operations/restore-prefix/kind.js';
import type { LogEnd, Prepared, RestoreOperation, Staged } from '../cluster/operations/restore/state.js';
import type { RotationStep } from '../cluster/operations/rotate-ca/state.js';
import type { SafetyBackup } from '../cluster/operations/safety-backup.js';
import type { EtcdFiles } from './etcd-files.js';
import type { JobControls } from './jobs.js';

/** The heavy work on a member's data that orders start, as a seam that the simulator replaces. */
export interface DataWork {
  restore: RestoreWork;
  import: ImportWork;
  upkeep: UpkeepWork;
  files: EtcdFiles;
  backUp(step: string, controls: JobControls): Promise<SafetyBackup>;
  writeKeys(
    input: z.infer<typeof WRITE_KEYS.input>,
    controls: JobControls,
  ): Promise<z.infer<typeof WRITE_KEYS.result>>;
}

/** A restore's work on this host's disk and the store. */
export interface RestoreWork {
  readLog(operation: RestoreOperation): Promise<LogEnd>;
  /** The lineage is that of the old data. */
  prepare(operation: RestoreOperation, lineage: Lineage, controls: JobControls): Promise<Prepared>;
  /** Puts the prepared backup where `enterStaged` finds it. */
  stage(operation: RestoreOperation, controls: JobControls): Promise<Staged>;
  /** Removes what is staged for any other token; with none, also set-aside data beyond the cap that is not needed. */
  tidy(stagedToken: string | undefined, neededToken?: string): Promise<void>;
}

/** An import's work with the source and this host's etcd. */
export interface ImportWork {
  follow(state: Import, controls: JobControls): Promise<{ strayed: string }>;
  check(state: Import, controls: JobControls): Promise<{ copy: 'used' | 'unused'; revision: string }>;
  trim(state: Import, controls: JobControls): Promise<void>;
  thaw(state: Import, controls: JobControls): Promise<void>;
}

/** What defragmenting and certificates need of the host besides its etcd. */
export interface UpkeepWork {
  /** Runs the task while this daemon takes no backup. */
  betweenBackups<T>(task: () => Promise<T>): Promise<T>;
  /** Throws unless the volume has this much free. */
  requireDisk(neededBytes: number): Promise<void>;
  renewCertificates(): Promise<void>;
  rotateAuthorities(rotationId: string, change: RotationStep): Promise<void>;
}
