import prettyBytes from 'pretty-bytes';
import { countOf } from '../../cluster/phrases.js';
import type {
  BackupStatus,
  ClusterStatus,
  JournalStatus,
  MemberStatus,
  MirrorStatus,
  OperationStatus,
  StoreStatus,
} from '../../generated/etcdmanager/v1/status.js';
import { formatDuration } from '../../runtime/duration.js';
import { headed, labelled, paragraph, sections, table } from './layout.js';
import type { Style } from './output.js';

/** The verdict, the members, the facts, and then what is awaited and what the operator can do. */
export function statusLines(status: ClusterStatus, style: Style, nowMs = Date.now()): string[] {
  const { green, yellow, red, bold } = style.colours;
  const paint = { healthy: green, degraded: yellow }[status.health] ?? red;
  return sections(
    paragraph(
      `${status.clusterName || 'the cluster'} is ${bold(paint(status.health))}: ${status.summary}`,
      style,
    ),
    status.members.length === 0
      ? []
      : table(
          ['MEMBER', 'ROLE', 'ETCD', 'SIZE', 'CERTS', 'STATE'],
          status.members.map((member) => memberRow(member, style, nowMs)),
          style,
        ),
    labelled(facts(status, nowMs), style),
    headed('Warnings', status.warnings, style),
    headed(
      'Maintenance that waits',
      status.pending.map(({ description, reason }) => `${description}: ${reason}`),
      style,
    ),
    headed('Waiting for', status.waitingFor ? [status.waitingFor] : [], style),
    headed('What you can do', status.advice, style),
  );
}

function memberRow(member: MemberStatus, { colours }: Style, nowMs: number): string[] {
  const state = member.etcdLeader ? `${member.state}, etcd leader` : member.state;
  const leftMs = Date.parse(member.certificateExpiry) - nowMs;
  const certificates =
    leftMs > 0 ? `${formatDuration(leftMs).replace(/(?<=\D)\d+\D+$/, '')} left` : colours.red('expired');
  return [
    member.name,
    member.role,
    member.etcdVersion || '-',
    member.dbSizeBytes > 0 ? prettyBytes(member.dbSizeBytes) : '-',
    Number.isNaN(leftMs) ? '-' : certificates,
    member.healthy || member.role === 'none' ? state : colours.red(state),
  ];
}

function facts(status: ClusterStatus, nowMs: number): [string, string | undefined][] {
  const { spec, store, operation, lastOutcome, hashCheck } = status;
  return [
    ['Leader', status.leader || (status.answeredBy && `none; this is the view of ${status.answeredBy}`)],
    ['Spec', spec && `${countOf(spec.memberCount, 'member')}, etcd ${spec.etcdVersion}`],
    ['Revision', status.revision > 0n ? `${status.revision} (epoch ${status.epoch})` : undefined],
    ['Store', store && storeText(store, status.waitingFor)],
    ...(status.backups ? backupFacts(status.backups, nowMs) : []),
    ...(status.journal ? journalFacts(status.journal) : []),
    [
      'Hashes',
      hashCheck &&
        `${hashCheck.result} at revision ${hashCheck.revision}, compared${ago(hashCheck.time, nowMs)}`,
    ],
    ['Paused', status.paused ? 'automatic repair is held until etcd-manager-ctl resume' : undefined],
    ['Running', operation && operationText(operation, nowMs)],
    [
      'Last change',
      lastOutcome &&
        `${lastOutcome.kind} ${lastOutcome.result}${ago(lastOutcome.finished, nowMs)}: ${lastOutcome.message}`,
    ],
  ];
}

function storeText({ url, error }: StoreStatus, waitingFor: string): string {
  if (!error) return url;
  return waitingFor.includes(error) ? `${url}, unreachable` : `${url}: ${error}`;
}

function backupFacts(backups: BackupStatus, nowMs: number): [string, string][] {
  const { newest, newestTime, lastProven, lastProvenTime } = backups;
  return [
    ['Backup', newest ? `${newest}, taken${ago(newestTime, nowMs)}` : 'none yet'],
    ['Proven', lastProven ? `${lastProven}, by a drill${ago(lastProvenTime, nowMs)}` : newest && 'not yet'],
    ['Encrypted', encryptionText(backups)],
    ['Mirror', backups.mirror ? mirrorText(backups.mirror, nowMs) : ''],
  ];
}

function encryptionText({ keyId, plainBackups }: BackupStatus): string {
  if (!keyId) return 'no';
  return `with key ${keyId}${plainBackups > 0 ? `, except for ${countOf(plainBackups, 'backup')}` : ''}`;
}

function mirrorText(
  { url, lagSeconds, backupsToCopy, error, lastProven, lastProvenTime }: MirrorStatus,
  nowMs: number,
): string {
  const lag = lagSeconds > 0 ? `${formatDuration(lagSeconds * 1000)} behind` : error ? 'failing' : 'in step';
  const toCopy = backupsToCopy > 0 ? `, ${countOf(backupsToCopy, 'backup')} to copy` : '';
  return `${url}, ${lag}${toCopy}, ${lastProven ? `proven${ago(lastProvenTime, nowMs)}` : 'not yet proven'}`;
}

function journalFacts(journal: JournalStatus): [string, string][] {
  const { restorableFrom: from, restorableTo: to, lagSeconds, lagRevisions } = journal;
  const revisions = lagRevisions > 0n ? ` (${countOf(lagRevisions, 'revision')})` : '';
  const isBehind = lagSeconds > 0 || lagRevisions > 0n;
  return [
    [
      'Restorable',
      from &&
        `${from} to ${to}, revisions ${journal.restorableFromRevision} to ${journal.restorableToRevision}`,
    ],
    [
      'Journal',
      isBehind ? `${formatDuration(Math.max(1, lagSeconds) * 1000)} behind${revisions}` : 'up to date',
    ],
  ];
}

function operationText(
  { description, phase, started, doneBytes, totalBytes }: OperationStatus,
  nowMs: number,
): string {
  const progress = totalBytes > 0 ? `, ${prettyBytes(doneBytes)} of ${prettyBytes(totalBytes)}` : '';
  const age = ago(started, nowMs);
  return `${description} (${phase}${progress}${age && `, started${age}`})`;
}

/** Such as ` 3m20s ago`, with its leading space. Empty if the time is unknown. */
function ago(time: string, nowMs: number): string {
  const ageMs = nowMs - Date.parse(time);
  return Number.isNaN(ageMs) ? '' : ` ${formatDuration(Math.max(1000, ageMs))} ago`;
}
