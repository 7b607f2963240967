import { invalid } from '../runtime/errors.js';
import type { Random } from '../runtime/random.js';

/** The objects in a backup's folder. The first two are kOps'; a backup exists once its meta does. */
export const BACKUP_FILES = {
  data: 'etcd.backup.gz',
  meta: '_etcd_backup.meta',
  /** In place of `data`. */
  encrypted: 'etcd.backup.gz.age',
  sidecar: 'etcd-manager.json',
  passed: 'drill-passed.json',
  failed: 'drill-failed.json',
} as const;
export type BackupFile = keyof typeof BACKUP_FILES;

export const DRILL_LOG_FOLDER = 'etcd-manager-drills';

/** Folders at the store's root that are not backups. */
const RESERVED = ['control', 'journal', DRILL_LOG_FOLDER];

const LONGEST_NAME_BYTES = 255;

export function backupKey(name: string, file: BackupFile): string {
  return `${checkBackupName(name)}/${BACKUP_FILES[file]}`;
}

/** kOps' form. The digits are the milliseconds, so that names sort by time, and three random ones. */
export function newBackupName(nowMs: number, random: Random): string {
  const time = new Date(nowMs).toISOString();
  const chance = String(Math.floor(random.fraction() * 1000)).padStart(3, '0');
  return `${time.slice(0, 19)}Z-${time.slice(20, 23)}${chance}`;
}

/** The time in a name, in whole seconds. Undefined for a folder that someone named by hand. */
export function backupTimeMs(name: string): number | undefined {
  const time = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)-/.exec(name)?.[1];
  const timeMs = Date.parse(time ?? '');
  return Number.isNaN(timeMs) ? undefined : timeMs;
}

export function isBackupName(name: string): boolean {
  return (
    !['', '.', '..', ...RESERVED].includes(name) &&
    Buffer.byteLength(name) <= LONGEST_NAME_BYTES &&
    !/[/\\\p{Cc}]/u.test(name)
  );
}

/** Returns the name if it is one path segment, and refuses it otherwise. */
export function checkBackupName(name: string): string {
  if (isBackupName(name)) return name;
  throw invalid(
    `${JSON.stringify(name.slice(0, 80))} is not a backup name`,
    'a name looks like 2026-03-01T10:15:00Z-000042; `etcd-manager-ctl backup list` shows them',
  );
}
