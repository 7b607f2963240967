import type { CtlCommand } from './command.js';
import { backupCreate } from './commands/backup-create.js';
import { backupDiff } from './commands/backup-diff.js';
import { backupDownload } from './commands/backup-download.js';
import { backupGet } from './commands/backup-get.js';
import { backupKeygen } from './commands/backup-keygen.js';
import { backupList } from './commands/backup-list.js';
import { backupLog } from './commands/backup-log.js';
import { backupReport } from './commands/backup-report.js';
import { backupUpload } from './commands/backup-upload.js';
import { backupVerify } from './commands/backup-verify.js';
import { cancel } from './commands/cancel.js';
import { certsInit } from './commands/certs-init.js';
import { certsIssue } from './commands/certs-issue.js';
import { certsRenew } from './commands/certs-renew.js';
import { certsRotateCa } from './commands/certs-rotate-ca.js';
import { certsShow } from './commands/certs-show.js';
import { completion } from './commands/completion.js';
import { configureCluster } from './commands/configure-cluster.js';
import { defrag } from './commands/defrag.js';
import { deleteCommand } from './commands/delete-command.js';
import { doctor } from './commands/doctor.js';
import { get } from './commands/get.js';
import { history } from './commands/history.js';
import { importAbort, importCutover, importForget, importStart } from './commands/import.js';
import { init } from './commands/init.js';
import { k8sDiff } from './commands/k8s-diff.js';
import { k8sGet } from './commands/k8s-get.js';
import { k8sHistory } from './commands/k8s-history.js';
import { k8sTop } from './commands/k8s-top.js';
import { k8sUndelete } from './commands/k8s-undelete.js';
import { listBackups } from './commands/list-backups.js';
import { listCommands } from './commands/list-commands.js';
import { memberReplace } from './commands/member-replace.js';
import { memberLost } from './commands/member-lost.js';
import { pause, resume } from './commands/pause.js';
import { reclaimStore } from './commands/reclaim-store.js';
import { resize } from './commands/resize.js';
import { recover } from './commands/recover.js';
import { restore } from './commands/restore.js';
import { restoreBackup } from './commands/restore-backup.js';
import { status } from './commands/status.js';
import { upgrade } from './commands/upgrade.js';

/** In the order of `--help`. */
export const COMMANDS: CtlCommand[] = [
  status,
  doctor,
  history,
  backupCreate,
  backupList,
  backupVerify,
  backupDownload,
  backupUpload,
  backupGet,
  backupDiff,
  backupLog,
  backupReport,
  backupKeygen,
  k8sGet,
  k8sHistory,
  k8sDiff,
  k8sTop,
  k8sUndelete,
  upgrade,
  resize,
  memberReplace,
  defrag,
  pause,
  resume,
  cancel,
  restore,
  recover,
  memberLost,
  reclaimStore,
  importStart,
  importCutover,
  importAbort,
  importForget,
  init,
  certsInit,
  certsShow,
  certsIssue,
  certsRenew,
  certsRotateCa,
  // kOps' commands
  get,
  configureCluster,
  listBackups,
  listCommands,
  restoreBackup,
  deleteCommand,
  completion(() => COMMANDS),
];

/** The first words that several commands share. */
export const GROUP_SUMMARIES: Record<string, string> = {
  certs: 'Create, inspect, issue and replace certificates',
  backup: 'Take, check, copy and look inside backups',
  k8s: "Read Kubernetes' objects at any moment, and undo deletions",
  member: 'Replace a member, or declare it lost',
  import: 'Move in from another etcd cluster',
};
