import { createReadStream } from 'node:fs';
import path from 'node:path';
import type { Archive } from '../../archive/archive.js';
import { signersOf } from '../../archive/encryption/trust.js';
import { describePoint } from '../../cluster/journal-facts.js';
import type { MomentPlan } from '../../cluster/moment-plan.js';
import { minorOf } from '../../cluster/spec.js';
import type { DownloadBackupReply, DownloadBackupRequest } from '../../generated/etcdmanager/v1/backup.js';
import { invalid, ManagerError } from '../../runtime/errors.js';
import { describeBackup, type Backup } from '../../archive/catalog.js';
import { readBackup } from '../../archive/fetch.js';
import { snapshotOfMoment } from '../../journal/replay.js';
import { planOfNamed, resolveMoment } from '../../journal/resolve.js';
import { SnapshotCheck } from '../../snapshot/snapshot-check.js';
import { inTemporaryDirectory } from '../../snapshot/work-space.js';
import { infoOf } from './list.js';
import { asBackup, type BackupTools } from './open-target.js';
import type { Requester } from './replies.js';
import { parseTarget } from './target.js';

const PART_BYTES = 512 * 1024;

export interface Downloader {
  store: Archive;
  withTools: (work: (tools: BackupTools) => Promise<void>) => Promise<void>;
}

/** Sends the very data that a restore of the target would give. Only a replay needs more than the store. */
export async function download(
  { store, withTools }: Downloader,
  request: DownloadBackupRequest,
  caller: Requester<DownloadBackupReply>,
): Promise<void> {
  const { signal } = caller;
  const target = parseTarget(request.name || 'latest');
  if (target.kind === 'live') {
    throw invalid(
      'the running cluster cannot be downloaded',
      'run `etcd-manager-ctl backup create`, and download that backup',
    );
  }
  const plan = target.kind === 'backup' ? undefined : await resolveMoment(store, target, { signal });
  const base = await describeBackup(store, target.kind === 'backup' ? target.name : (plan?.base ?? ''), {
    signal,
  });
  const { name, sidecar } = base;
  if (plan && (plan.exact || plan.revision > (sidecar?.revision ?? 0n)))
    return withTools((tools) => sendReplayed(tools, plan, base, caller));
  const { notes } = plan ?? planOfNamed(store, base);
  const onProgress = caller.step(`downloading backup ${name}`);
  await readBackup({ store, name, signal, signers: plan && signersOf(plan) }, async (backup, body, what) => {
    await caller.send({ backup: infoOf(backup) });
    await caller.send({ at: asBackup(name, sidecar?.revision ?? 0n, notes) });
    for await (const data of new SnapshotCheck({ what, onProgress }).pass(body)) await caller.send({ data });
  });
}

/** A newer etcd than the backup's own would leave the snapshot in a form that the cluster's cannot read. */
export async function etcdForReplay({ binaries }: BackupTools, base: Backup): Promise<string> {
  const minor = minorOf(base.etcdVersion);
  const version = (await binaries.versions()).findLast((each) => minorOf(each) === minor);
  if (!version) {
    throw new ManagerError(
      'not-found',
      `replaying the journal needs etcd 3.${minor}, which is not installed here`,
      {
        hint: `give --etcd-bin-dir, or name backup ${base.name}, which lacks the writes after it`,
      },
    );
  }
  return version;
}

async function sendReplayed(
  tools: BackupTools,
  plan: MomentPlan,
  base: Backup,
  caller: Requester<DownloadBackupReply>,
): Promise<void> {
  const version = await etcdForReplay(tools, base);
  await inTemporaryDirectory(tools.workDir, async (directory) => {
    const file = path.join(directory, 'snapshot.db');
    const { revision, sizeBytes: totalBytes } = await snapshotOfMoment({
      ...tools,
      plan,
      file,
      version,
      signal: caller.signal,
      onProgress: caller.step(`opening backup ${base.name}`),
      onReplay: (figures) => caller.step('replaying the journal')(figures),
    });
    const description = `${describePoint({ revision, timeMs: plan.timeMs })}, from backup ${base.name} and the journal`;
    await caller.send({ backup: infoOf(base) });
    await caller.send({ at: { target: String(revision), description, revision, notes: plan.notes } });
    const onProgress = caller.step('downloading the snapshot');
    const content = createReadStream(file, { highWaterMark: PART_BYTES, signal: caller.signal });
    for await (const data of content as AsyncIterable<Buffer>) {
      onProgress({ doneBytes: content.bytesRead, totalBytes });
      await caller.send({ data });
    }
  });
}
