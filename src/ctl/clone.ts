// The ctl reads the other cluster's store itself, so that store's credentials and keys never reach these daemons.
import path from 'node:path';
import { etcdForReplay } from '../api/backups/download.js';
import { repliesOf } from '../api/backups/replies.js';
import { parseTarget } from '../api/backups/target.js';
import { archiveIn, ownerFrom, readOnly, type Archive } from '../archive/archive.js';
import { describeBackup, isGood } from '../archive/catalog.js';
import type { Progress } from '../generated/etcdmanager/v1/backup.js';
import { snapshotOfMoment } from '../journal/replay.js';
import { describePlan, planOfNamed, resolveMoment } from '../journal/resolve.js';
import { readKeyring } from '../options/key-files.js';
import { openOtherStore } from '../options/other-store.js';
import { ignoring, invalid, ManagerError } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import { inTemporaryDirectory } from '../snapshot/work-space.js';
import { readRecord } from '../store/record-object.js';
import { resultOf, showingProgress, toolsHere, type ScratchFlags } from './backup-access.js';
import type { Context } from './context.js';
import type { ExitStatus } from './exit-status.js';
import { ProgressBar } from './output/progress-bar.js';
import { runPlan } from './run-plan.js';
import { sameStore } from './same-cluster.js';
import { sendSnapshot } from './send-snapshot.js';

export interface CloneOptions extends ScratchFlags {
  'from-key': string[];
  'from-env-file': string | undefined;
  lost: string[];
  yes: boolean;
  'dry-run': boolean;
}

/** Restores a backup or a moment of another cluster's store. Nothing is copied until the plan is confirmed. */
export async function restoreClone(
  context: Context,
  url: string,
  text: string,
  options: CloneOptions,
): Promise<ExitStatus> {
  const target = parseTarget(text);
  if (target.kind === 'live')
    throw invalid('a store holds no running cluster', 'give latest for its newest moment');
  const store = await openSource(context, url, options);
  const plan =
    target.kind === 'backup'
      ? planOfNamed(store, await describeBackup(store, target.name))
      : await resolveMoment(store, target);
  const base = await describeBackup(store, plan.base);
  if (!isGood(base)) {
    throw new ManagerError('damaged', `backup ${base.name} in ${store.url} is damaged`, {
      hint: `\`etcd-manager-ctl backup list --backup-store ${store.url}\` shows the others`,
    });
  }
  const tools = await toolsHere(context, options, store);
  const needsReplay = plan.exact || plan.revision > (base.sidecar?.revision ?? 0n);
  const version = needsReplay ? await etcdForReplay(tools, base) : base.etcdVersion;
  const clone = {
    store: store.url,
    description: describePlan(plan, base),
    etcdVersion: base.etcdVersion,
    encrypted: plan.signers !== undefined,
    auth: base.sidecar?.auth ? toJson(base.sidecar.auth) : '',
    warnings: plan.notes,
  };
  const prepare = (): Promise<{ name: string }> =>
    inTemporaryDirectory(tools.workDir, async (directory) => {
      const file = path.join(directory, 'clone.db');
      const signal = context.terminal.interrupted();
      const fetching = repliesOf<{ progress?: Progress; file?: string }>(signal, async (caller) => {
        const onProgress = caller.step(`fetching backup ${base.name}`);
        const onReplay = (figures: Partial<Progress>): unknown =>
          caller.step('replaying the journal')(figures);
        await snapshotOfMoment({ ...tools, plan, file, version, onProgress, onReplay, signal });
        await caller.send({ file });
      });
      await resultOf(showingProgress(context, fetching, signal), 'file');
      const { name } = await sendSnapshot(
        await context.daemon(),
        file,
        new ProgressBar(context.terminal.stderr),
        signal,
      );
      context.output.note(`stored the copy as backup ${name}`);
      return { name };
    });
  const request = { name: '', toTime: '', toRevision: 0n, lost: options.lost, clone };
  return runPlan(context, options, 'restore', request, { prepare });
}

/** Without `--from-key`, the keys of this host's daemon are tried. */
async function openSource(context: Context, url: string, options: CloneOptions): Promise<Archive> {
  const { 'from-key': files, 'from-env-file': envFile } = options;
  const own = (await (await context.daemon()).status({ local: true })).store?.url;
  if (own && sameStore(own, url) && !(envFile && /^(?!file:)\w+:/.test(url)))
    throw invalid(`${url} is this cluster's own store`, 'leave --from-store out');
  const keyring =
    files.length > 0
      ? await readKeyring(files, [], '--from-key')
      : await readKeyring((await context.host())?.backupKeyFiles ?? [], []);
  const objects = await openOtherStore(url, envFile, '--from-env-file', context.terminal.env);
  const owner = ownerFrom((await readRecord(objects).catch(ignoring('damaged')))?.record, undefined, false);
  return readOnly(archiveIn(objects, { keyring, owner: () => owner }));
}
