import { isWanted, type JobType } from '../cluster/jobs.js';
import type { Lineage } from '../cluster/lineage.js';
import { HASH } from '../cluster/operations/compare/state.js';
import { DEFRAGMENT } from '../cluster/operations/defrag/state.js';
import { CHECK_COPY, FOLLOW, THAW, TRIM } from '../cluster/operations/import/jobs.js';
import { importIn, type Import } from '../cluster/operations/import/state.js';
import { WRITE_KEYS } from '../cluster/operations/restore-prefix/kind.js';
import { restoreIn, type RestoreOperation } from '../cluster/operations/restore/state.js';
import { PREPARE, READ_LOG, STAGE } from '../cluster/operations/restore/steps.js';
import { BACK_UP } from '../cluster/operations/safety-backup.js';
import { CHECK_BINARY, END_DOWNGRADE, READY_DATA } from '../cluster/operations/upgrade/state.js';
import type { Order } from '../cluster/order.js';
import { notUnderstood, parseExactly } from '../runtime/json.js';
import type { ImportWork, RestoreWork } from './data-work.js';
import type { JobControls } from './jobs.js';
import {
  changed,
  clientOf,
  confirmedClient,
  runnerOf,
  type JobRunner,
  type OrderContext,
} from './order-context.js';
import { readyData } from './ready-data.js';
import { beginDefragmenting, hashAt } from './upkeep-jobs.js';
import { checkBinary, setDowngrade } from './versions.js';

/** Every job that a leader may start here. */
const RUNNERS: JobRunner[] = [
  plainRunner(BACK_UP, ({ step }, { work }, controls) => work.backUp(step, controls)),
  plainRunner(WRITE_KEYS, (input, { work }, controls) => work.writeKeys(input, controls)),
  plainRunner(CHECK_BINARY, ({ version }, { etcd }) => checkBinary(etcd, version).then(() => ({}))),
  plainRunner(END_DOWNGRADE, (_input, { etcd }) => setDowngrade(etcd.client(), undefined).then(() => ({}))),
  runnerOf(READY_DATA, async ({ minor, ...guard }, context) =>
    readyData(minor, await confirmedClient(context.etcd, guard), context),
  ),
  runnerOf(DEFRAGMENT, beginDefragmenting),
  plainRunner(HASH, ({ revision }, { etcd }, { signal }) => hashAt(clientOf(etcd), revision, signal)),
  restoreRunner(READ_LOG, (work, operation) => work.readLog(operation)),
  restoreRunner(PREPARE, (work, operation, controls, lineage) => work.prepare(operation, lineage, controls)),
  restoreRunner(STAGE, (work, operation, controls) => work.stage(operation, controls)),
  importRunner(FOLLOW, (work, state, controls) => work.follow(state, controls)),
  importRunner(CHECK_COPY, (work, state, controls) => work.check(state, controls)),
  importRunner(TRIM, (work, state, controls) => work.trim(state, controls).then(() => ({}))),
  importRunner(THAW, (work, state, controls) => work.thaw(state, controls).then(() => ({}))),
];

export async function beginJob(
  { type, id, input }: Order & { kind: 'start-job' },
  context: OrderContext,
): Promise<void> {
  const runner = RUNNERS.find(({ job }) => job.type === type);
  if (!runner) throw notUnderstood(`the job ${type}`);
  const parsed = parseExactly(runner.job.input, input, `the job ${type}`);
  if (!isWanted(runner.job, context.record, id, context.name))
    throw changed('its operation no longer needs it');
  // An earlier job may still be doing what this one is to undo.
  await abortUnwantedJobs(context);
  context.jobs.start(runner.job, id, await runner.begin(parsed, context));
}

export function abortUnwantedJobs({
  jobs,
  record,
  name,
}: Pick<OrderContext, 'jobs' | 'record' | 'name'>): Promise<void> {
  return jobs.discard((type, id) => !isWanted(type, record, id, name));
}

/** For a job that checks nothing under the order's fence. */
function plainRunner<Input, Result>(
  job: JobType<Input, Result>,
  run: (input: Input, context: OrderContext, controls: JobControls) => Promise<NoInfer<Result>>,
): JobRunner {
  return runnerOf(job, (input, context) => (controls) => run(input, context, controls));
}

function restoreRunner<Result>(
  job: JobType<object, Result>,
  run: (
    work: RestoreWork,
    operation: RestoreOperation,
    controls: JobControls,
    lineage: Lineage,
  ) => Promise<Result>,
): JobRunner {
  return runnerOf(job, async (_input, { record, local, work }) => {
    const operation = restoreIn(record);
    if (!record || !operation || local.membership?.token === operation.token)
      throw changed('the restore is no longer at that step');
    // A sealed member must have stopped before its log is read.
    if (operation.sealed) await local.settle();
    const lineage = { clusterUid: record.clusterUid, epoch: record.epoch, token: operation.oldToken };
    return (controls) => run(work.restore, operation, controls, lineage);
  });
}

function importRunner<Result>(
  job: JobType<object, Result>,
  run: (work: ImportWork, state: Import, controls: JobControls) => Promise<NoInfer<Result>>,
): JobRunner {
  return runnerOf(job, (_input, { record, work }) => {
    const state = importIn(record);
    if (!state) throw changed('the import is no longer at that step');
    return (controls) => run(work.import, state, controls);
  });
}
