import prettyBytes from 'pretty-bytes';
import type { BackupInfo, BackupList, KeyEvent } from '../../generated/etcdmanager/v1/backup.js';
import { list, sections, table } from './layout.js';
import type { Style } from './output.js';

export function storedLine({ name, keyCount, revision, sizeBytes }: BackupInfo): string {
  const keys = keyCount === undefined ? '' : `${keyCount} keys, `;
  return `stored backup ${name}: ${keys}revision ${revision}, ${prettyBytes(sizeBytes)}`;
}

export function backupListLines({ backups, restorable }: BackupList, style: Style): string[] {
  const headed = (heading: string, items: string[]): string[] =>
    items.length > 0 ? [style.colours.bold(heading), ...list(items, style, '-')] : [];
  return sections(
    backups.length === 0
      ? []
      : table(
          ['NAME', 'SIZE', 'KEYS', 'REVISION', 'STATE', 'REASON'],
          backups.map((backup) => backupRow(backup, style)),
          style,
        ),
    headed(
      'Problems',
      backups.flatMap(({ name, problem }) =>
        problem ? (problem.includes(name) ? problem : `${name}: ${problem}`) : [],
      ),
    ),
    headed(
      'The journal restores any moment',
      restorable.map(
        ({ epoch, from, to, fromRevision, toRevision }) =>
          `from ${from} to ${to} (revisions ${fromRevision} to ${toRevision}, epoch ${epoch})`,
      ),
    ),
  );
}

function backupRow(
  { name, sizeBytes, keyCount, revision, state, problem, reason }: BackupInfo,
  style: Style,
): string[] {
  return [
    name,
    sizeBytes > 0 ? prettyBytes(sizeBytes) : '-',
    String(keyCount ?? '-'),
    String(revision ?? '-'),
    problem ? style.colours.red(state) : state,
    reason || '-',
  ];
}

export function keyLogLines(events: (Omit<KeyEvent, 'key'> & { key: string })[], style: Style): string[] {
  if (events.length === 0) return [];
  const rows = events.map(({ revision, time, change, key }) => [String(revision), time, change, key]);
  // A key that is wrapped cannot be copied.
  return table(['REVISION', 'TIME', 'CHANGE', 'KEY'], rows, { ...style, columns: Infinity });
}
