import { isSharpFall, type BackupFacts } from '../cluster/backup-facts.js';
import type { StoreCall } from '../store/object-store.js';
import type { Archive } from './archive.js';
import {
  backupsNewestFirst,
  describeFolder,
  isLatestCandidate,
  listBackupFolders,
  objectOf,
  type Backup,
  type BackupFolder,
} from './catalog.js';
import type { DrillResult } from './descriptions.js';
import { ignoring } from '../runtime/errors.js';

/** A fall in the key count is reported until this many backups have been taken since. */
const BACKUPS_COMPARED = 4;

/** What the store says of the backups, which is all that a new holder of the duty needs to go on. */
export interface Survey {
  newest: Backup | undefined;
  keyCountFall: BackupFacts['keyCountFall'];
  lastProven: BackupFacts['lastProven'];
  lastDrill: DrillResult | undefined;
  /** How many backups are not encrypted. */
  plainCount: number;
}

/** One listing, and the descriptions of a few backups. */
export async function surveyBackups(store: Archive, call: StoreCall): Promise<Survey> {
  const folders = (await listBackupFolders(store, call)).filter((folder) => objectOf(folder, 'meta'));
  const recent: Backup[] = [];
  for await (const backup of backupsNewestFirst(store, { ...call, folders, onUnreadable() {} })) {
    if (isLatestCandidate(backup)) recent.push(backup);
    if (recent.length > BACKUPS_COMPARED) break;
  }
  const lastWith = async (file: 'passed' | 'failed', among: BackupFolder[]): Promise<Backup | undefined> => {
    const writtenMs = (folder: BackupFolder): number => objectOf(folder, file)?.modifiedMs ?? 0;
    const last = among
      .filter(writtenMs)
      .sort((a, b) => writtenMs(a) - writtenMs(b))
      .at(-1);
    return last && describeFolder(store, last, call).catch(ignoring('damaged', 'not-found'));
  };
  const proven = await lastWith(
    'passed',
    folders.filter((folder) => !objectOf(folder, 'failed')),
  );
  const failed = (await lastWith('failed', folders))?.drill;
  return {
    newest: recent[0],
    plainCount: folders.filter((folder) => !objectOf(folder, 'encrypted')).length,
    keyCountFall: keyCountFall(recent),
    lastProven: proven?.drill && { name: proven.name, atMs: proven.drill.atMs },
    lastDrill: failed && failed.atMs >= (proven?.drill?.atMs ?? 0) ? failed : proven?.drill,
  };
}

/** A restore changes the count on purpose, so only backups of one epoch compare. */
function keyCountFall([newest, ...earlier]: Backup[]): BackupFacts['keyCountFall'] {
  const to = newest?.sidecar?.keyCount;
  if (to === undefined) return undefined;
  for (const { name, sidecar } of earlier) {
    if (sidecar?.keyCount === undefined || sidecar.lineage?.token !== newest?.sidecar?.lineage?.token)
      continue;
    if (isSharpFall(sidecar.keyCount, to)) return { name, from: sidecar.keyCount, to };
  }
  return undefined;
}
