import type { Archive } from '../../archive/archive.js';
import { formatTime } from '../../cluster/moment.js';
import { BackupInfo, type BackupList } from '../../generated/etcdmanager/v1/backup.js';
import { hasCode, messageOf } from '../../runtime/errors.js';
import type { StoreCall } from '../../store/object-store.js';
import {
  describeFolder,
  isGood,
  listBackupFolders,
  objectOf,
  type Backup,
  type BackupFolder,
} from '../../archive/catalog.js';
import { describeReason } from '../../archive/descriptions.js';
import { listEntries } from '../../journal/entries.js';
import { historiesOf } from '../../journal/histories.js';

const READS_AT_ONCE = 16;

/** Every backup, also those that cannot be read, and the spans that the journal adds. */
export async function listBackups(store: Archive, call: StoreCall = {}): Promise<BackupList> {
  const folders = (await listBackupFolders(store, call)).filter((folder) => objectOf(folder, 'meta'));
  const readable: Backup[] = [];
  const describe = async (folder: BackupFolder): Promise<BackupInfo[]> => {
    try {
      const backup = await describeFolder(store, folder, call);
      readable.push(backup);
      return [infoOf(backup)];
    } catch (error) {
      // Retention removed it since the listing.
      if (hasCode(error, 'not-found')) return [];
      if (!hasCode(error, 'damaged')) throw error;
      return [BackupInfo.create({ name: folder.name, state: 'unreadable', problem: messageOf(error) })];
    }
  };
  const backups: BackupInfo[] = [];
  for (let at = 0; at < folders.length; at += READS_AT_ONCE) {
    backups.push(...(await Promise.all(folders.slice(at, at + READS_AT_ONCE).map(describe))).flat());
  }
  const histories = historiesOf(readable, await listEntries(store, undefined, call));
  const restorable = histories.flatMap(({ lineage, spans }) =>
    spans
      .filter(({ from, to }) => to.revision > from.revision)
      .map(({ from, to }) => ({
        epoch: lineage.epoch,
        from: formatTime(from.timeMs),
        fromRevision: from.revision,
        to: formatTime(to.timeMs),
        toRevision: to.revision,
      })),
  );
  return { backups, restorable };
}

export function infoOf(backup: Backup & { warnings?: string[] }): BackupInfo {
  const { name, takenMs, etcdVersion, sizeBytes = 0, sidecar, drill } = backup;
  const good = isGood(backup);
  const wrongSize = sizeBytes ? 'its data does not have the recorded size' : 'its data is missing';
  return {
    name,
    time: formatTime(takenMs),
    reason: sidecar ? describeReason(sidecar.reason) : '',
    state: good ? (drill ? 'proven' : 'good') : 'damaged',
    warnings: backup.warnings ?? [],
    problem: good ? '' : drill?.passed === false ? drill.error : wrongSize,
    provenTime: good && drill ? formatTime(drill.atMs) : '',
    etcdVersion,
    sizeBytes,
    epoch: sidecar?.lineage?.epoch,
    revision: sidecar?.revision ?? (drill?.passed ? drill.revision : undefined),
    keyCount: sidecar?.keyCount ?? (drill?.passed ? drill.keyCount : undefined),
  };
}
