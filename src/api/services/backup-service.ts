import type { BackupRunner } from '../../node/backup-runner.js';
import { infoOf, listBackups } from '../backups/list.js';
import { verify } from '../backups/verify.js';
import { BackupServiceService as BACKUP } from '../../generated/etcdmanager/v1/backup.js';
import { readSpec } from '../../store/control-files.js';
import type { RequestRouter } from '../request-router.js';
import { DUTY_WAIT_MS, type ArchiveJobs } from './archive-jobs.js';

export function serveBackupService(router: RequestRouter, jobs: ArchiveJobs): void {
  const { server, context } = router;
  const { archive: store } = context;
  const runner = (): BackupRunner => router.daemon().duty.runner;

  server.unary(BACKUP.listBackups, 'admin', () => listBackups(store));
  server.unary(BACKUP.getBackupReport, 'admin', async (request) =>
    (await import('../backups/report.js')).reportOnBackups(store, request),
  );
  jobs.serve(BACKUP.downloadBackup, async (request, caller) => {
    const { download } = await import('../backups/download.js');
    await download({ store, withTools: (work) => jobs.inTurn(caller, work) }, request, caller);
  });
  server.receive(BACKUP.uploadBackup, 'admin', async (parts, signal, { name: by }) => {
    const { receiveBackup } = await import('../backups/receive.js');
    const spec = await readSpec(context.store).catch(() => undefined);
    const backup = await receiveBackup(parts, { ...router.daemon().tools, spec, signal });
    router.noteRequest(`store an uploaded snapshot as backup ${backup.name}`, by);
    return infoOf(backup);
  });
  jobs.serve(BACKUP.getKeyLog, async (request, caller) =>
    (await import('../backups/key-log.js')).keyLog({ store }, request, caller),
  );
  jobs.serve(BACKUP.getKey, async (request, caller) => {
    const { getKeyAt } = await import('../backups/look-inside.js');
    await jobs.inTurn(caller, (tools) => getKeyAt(tools, request, caller));
  });
  jobs.serve(BACKUP.diffKeys, async (request, caller) => {
    const { diffKeys } = await import('../backups/look-inside.js');
    await jobs.inTurn(caller, (tools) => diffKeys(tools, request, caller));
  });

  jobs.serveOnDuty(BACKUP.createBackup, DUTY_WAIT_MS, async (_request, caller) => {
    const options = { onProgress: caller.step('taking a backup'), signal: caller.signal };
    await caller.send({ backup: infoOf(await runner().backUpNow({ kind: 'requested' }, options)) });
  });
  // Any daemon can drill, but only the one with the duty replays the journal and shows the result in status.
  jobs.serveOnDuty(BACKUP.verifyBackup, 0, (request, caller, by) =>
    verify({ store, drill: (name, options) => runner().drillNow(name, { ...options, by }) }, request, caller),
  );
  jobs.serveWriting(BACKUP.restorePrefix, async (...job) =>
    (await import('../backups/restore-prefix.js')).restorePrefix(...job),
  );
}
