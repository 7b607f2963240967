import { countOf } from '../../cluster/phrases.js';
import type {
  BackupReport,
  DrillRecord,
  EncryptionReport,
  MirrorReport,
} from '../../generated/etcdmanager/v1/backup.js';
import { spanText } from './backup-view.js';
import { headed, labelled, sections } from './layout.js';
import type { Style } from './output.js';

export function reportLines(report: BackupReport, style: Style): string[] {
  const { backups, damagedBackups, oldestBackup, newestBackup, encryption, mirror, drills, restorable } =
    report;
  const gaps = report.gaps.map(
    ({ epoch, first, last, cause, closed }) =>
      `revisions ${first} to ${last} of epoch ${epoch} are ${cause}; ${closed ? 'a' : 'no'} later backup follows`,
  );
  return sections(
    labelled(
      [
        ['Report of', `${report.store}, at ${report.time}`],
        ['Backups', `${backups}, of which ${damagedBackups} damaged`],
        ['Oldest', oldestBackup],
        ['Newest', newestBackup],
        ['Encrypted', encryption && encryptionText(encryption)],
        ['Mirror', mirror ? mirrorText(mirror) : 'none'],
      ],
      style,
    ),
    headed('Every moment can be restored', orNone(restorable.map(spanText)), style),
    headed(
      'From the mirror alone',
      mirror && !mirror.error ? orNone(mirror.restorable.map(spanText)) : [],
      style,
    ),
    headed('Gaps', orNone(gaps), style),
    headed('Drills', orNone(drills.map(drillText)), style),
  );
}

const orNone = (lines: string[]): string[] => (lines.length > 0 ? lines : ['none']);

function encryptionText({
  keyId,
  encryptedBackups,
  plainBackups,
  unopenedBackups,
  readers,
}: EncryptionReport): string {
  return [
    `${countOf(encryptedBackups, 'backup')}, and ${plainBackups} not`,
    ...(keyId ? [`key ${keyId} writes`] : []),
    ...(readers > 0 ? [`the newest has ${countOf(readers, 'reader')}`] : []),
    ...(unopenedBackups > 0 ? [`${unopenedBackups} cannot be opened with the keys at hand`] : []),
  ].join('; ');
}

function mirrorText({ url, error, backups, missingBackups, missingSegments }: MirrorReport): string {
  if (error) return `${url} cannot be read: ${error}`;
  const lack = `lacks ${countOf(missingBackups, 'backup')} and ${countOf(missingSegments, 'segment')}`;
  return `${url} has ${countOf(backups, 'good backup')}, and ${missingBackups + missingSegments > 0 ? lack : 'lacks nothing'}`;
}

function drillText(drill: DrillRecord): string {
  const {
    time,
    result,
    error,
    backup,
    store,
    sha256,
    seconds,
    host,
    keyCount,
    replayedToRevision: replayed,
  } = drill;
  return [
    `${time} ${result}${error && ` (${error})`}: backup ${backup} from ${store}`,
    ...(host ? [`${seconds.toFixed(1)} s on ${host}`] : []),
    ...(keyCount === undefined ? [] : [countOf(keyCount, 'key')]),
    ...(replayed ? [`matched the cluster at revision ${replayed}`] : []),
    ...(sha256 ? [`SHA-256 ${sha256}`] : []),
    drill.signed ? 'signed' : 'not signed',
  ].join('; ');
}
