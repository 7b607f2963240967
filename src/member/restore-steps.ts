import { restoreIn, type ClusterRecord } from '../cluster/record.js';
import { jobIdOf, type RestoreStep } from '../cluster/operations/restore/state.js';
import type { Job } from '../cluster/report.js';
import type { Jobs } from './jobs.js';
import type { RestoreWork } from './restore-work.js';
import type { LocalMember } from './local-member.js';
import { changed } from './void-order.js';

export interface RestoreParts {
  local: LocalMember;
  jobs: Jobs;
  work: { restore: RestoreWork };
  record: ClusterRecord | undefined;
}

/** Safety rule 7. The seal stands in the record, so it outlasts a crash and ends with the operation. */
export function isSealed(record: ClusterRecord | undefined, token: string): boolean {
  const operation = restoreIn(record);
  return operation?.sealed === true && operation.oldToken === token;
}

/** The order names the step, and this daemon's copy of the record gives the rest. */
export async function startRestoreStep(
  { step, token }: { step: RestoreStep; token: string },
  { local, jobs, work, record }: RestoreParts,
): Promise<void> {
  const operation = restoreIn(record);
  if (!record || operation?.token !== token || local.membership?.token === token)
    throw changed('the restore has moved on');
  if (operation.sealed) await local.settle();
  const lineage = { clusterUid: record.clusterUid, epoch: record.epoch, token: operation.oldToken };
  jobs.start(jobIdOf(operation, step), async (controls) => {
    if (step === 'read-log') return asResult(await work.restore.readLog(operation));
    if (step === 'prepare') return asResult(await work.restore.prepare(operation, lineage, controls));
    return asResult(await work.restore.stage(operation, controls));
  });
}

function asResult(values: Record<string, string | number | bigint | string[]>): Job['result'] {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, String(value)]));
}

/** Ends the work of any restore but the one in the record. */
export async function tidyRestores({ jobs, work, record }: RestoreParts): Promise<void> {
  const token = restoreIn(record)?.token;
  await jobs.discard((id) => id.includes('/restore/') && !id.includes(`/restore/${token}/`));
  await work.restore.tidy(token, record?.import?.originalToken);
}
