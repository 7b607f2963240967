import prettyBytes from 'pretty-bytes';
import { countOf } from '../../cluster/phrases.js';
import type {
  BackupInfo,
  BackupList,
  KeyEvent,
  RestorableSpan,
} from '../../generated/etcdmanager/v1/backup.js';
import type { MemberStatus, SetAsideData } from '../../generated/etcdmanager/v1/status.js';
import { headed, sections, table } from './layout.js';
import type { Style } from './output.js';

type SetAside = SetAsideData & { members: string[] };

/** `setAside` is undefined where no daemon was asked. */
export type Restorable = BackupList & { setAside: SetAside[] | undefined };

/** Each name once, oldest first, with its freshest copy's time and size. */
export function setAsideOf(members: MemberStatus[]): SetAside[] {
  const copies = members
    .flatMap(({ name, setAside }) => setAside.map((data) => ({ data, member: name })))
    .sort((a, b) => a.data.time.localeCompare(b.data.time));
  return [...new Map(copies.map(({ data }) => [data.name, data])).values()].map((data) => ({
    ...data,
    members: [
      ...new Set(copies.filter((copy) => copy.data.name === data.name).map(({ member }) => member)),
    ].sort(),
  }));
}

export function storedLine({ name, keyCount, revision, sizeBytes }: BackupInfo): string {
  const keys = keyCount === undefined ? '' : `${countOf(keyCount, 'key')}, `;
  return `stored backup ${name}: ${keys}revision ${revision}, ${prettyBytes(sizeBytes)}`;
}

export function backupListLines({ backups, restorable, setAside = [] }: Restorable, style: Style): string[] {
  return sections(
    table(
      ['NAME', 'SIZE', 'KEYS', 'REVISION', 'STATE', 'REASON'],
      backups.map((backup) => backupRow(backup, style)),
      style,
    ),
    headed(
      'Problems',
      backups.flatMap(({ name, problem }) =>
        problem ? (problem.includes(name) ? problem : `${name}: ${problem}`) : [],
      ),
      style,
    ),
    headed('The journal restores any moment', restorable.map(spanText), style),
    headed(
      'Set aside on the members; restore takes these names too',
      setAside.map(
        ({ name, time, sizeBytes, members }) =>
          `${name}: ${prettyBytes(sizeBytes)} as of ${time}, on ${members.join(', ')}`,
      ),
      style,
    ),
  );
}

export function spanText({ epoch, from, to, fromRevision, toRevision }: RestorableSpan): string {
  return `from ${from} to ${to} (revisions ${fromRevision} to ${toRevision}, epoch ${epoch})`;
}

function backupRow(
  { name, sizeBytes, keyCount, revision, state, problem, reason, inMirrorOnly }: BackupInfo,
  style: Style,
): string[] {
  return [
    name,
    sizeBytes > 0 ? prettyBytes(sizeBytes) : '-',
    String(keyCount ?? '-'),
    String(revision ?? '-'),
    problem ? style.colours.red(state) : state,
    `${reason || '-'}${inMirrorOnly ? ', from the mirror' : ''}`,
  ];
}

export function keyLogLines(events: (Omit<KeyEvent, 'key'> & { key: string })[], style: Style): string[] {
  const rows = events.map(({ revision, time, change, key }) => [String(revision), time, change, key]);
  // A key that is wrapped cannot be copied.
  return table(['REVISION', 'TIME', 'CHANGE', 'KEY'], rows, { ...style, columns: Infinity });
}
