import { journalLagMs } from '../../cluster/journal-facts.js';
import { mirrorLagMs } from '../../cluster/mirror-facts.js';
import { RELEASE } from '../../runtime/release.js';
import { whyNotReady } from './readiness.js';
import type { Reading } from './reading.js';

type Value = number | bigint | boolean;
export type Sample = [labels: Record<string, string>, value: Value];

export interface GaugeSpec {
  /** Follows `etcd_manager_`. */
  name: string;
  help: string;
  labels: string[];
  /** What is not known gives no sample, never a zero. */
  read: (reading: Reading) => Sample[];
}

/** Gauges of one part of a reading, which are absent while that part is. */
function gaugesOf<Part>(partOf: (reading: Reading) => Part | undefined) {
  return (
    name: string,
    help: string,
    read: (part: Part, reading: Reading) => Value | Sample[] | undefined,
    labels: string[] = [],
  ): GaugeSpec => ({
    name,
    help,
    labels,
    read(reading) {
      const part = partOf(reading);
      const found = part === undefined ? undefined : read(part, reading);
      return found === undefined ? [] : Array.isArray(found) ? found : [[{}, found]];
    },
  });
}

const daemon = gaugesOf((reading) => reading);
const host = gaugesOf((reading) => reading.host);
const etcd = gaugesOf((reading) => reading.host?.probe.status);
const volume = gaugesOf((reading) => reading.host?.space);
const cluster = gaugesOf((reading) => reading.cluster?.status);
const backups = gaugesOf((reading) => reading.backups);
const journal = gaugesOf((reading) => reading.journal);
const mirror = gaugesOf((reading) => reading.mirror);

const seconds = (ms: number): number => ms / 1000;

const OF_EVERY_DAEMON = [
  daemon('build_info', "The daemon's version.", () => [[{ version: RELEASE }, 1]], ['version']),
  daemon('has_volume', 'Whether the daemon has its volume.', (r) => r.host !== undefined),
  daemon('has_leader', 'Whether the daemon knows of a leader.', (r) => r.host?.leader !== undefined),
  daemon('is_leader', 'Whether the daemon leads.', ({ host }) => !!host && host.leader?.name === host.name),
  daemon('has_backup_duty', 'Whether the daemon takes the backups.', (r) => r.backups !== undefined),
  daemon('ready', "Whether this host's etcd serves clients.", ({ host }) => !!host && !whyNotReady(host)),
  daemon(
    'certificate_expiry_timestamp_seconds',
    'When a certificate expires; 0 if it cannot be read.',
    (r) => r.certificates.map(({ kind, path, notAfterMs }) => [{ kind, path }, seconds(notAfterMs)]),
    ['kind', 'path'],
  ),
  daemon(
    'certificate_warning',
    'Whether a certificate needs an operator.',
    (r) => r.certificates.map(({ kind, path, warning }) => [{ kind, path }, warning !== undefined]),
    ['kind', 'path'],
  ),
  host(
    'member_info',
    "This host's name, and its etcd's version if it holds a member.",
    ({ name, membership }) => [[{ member: name, etcd_version: membership?.etcdVersion ?? '' }, 1]],
    ['member', 'etcd_version'],
  ),
  host('term', "The leader's term, which rises with each election.", ({ leader }) => leader?.term),
  host(
    'store_disputed',
    'Whether the store shows another history than this host has.',
    (h) => h.isStoreDisputed,
  ),
  host('etcd_running', "Whether this host's etcd runs.", ({ process }) => process.phase === 'running'),
  host('etcd_start_failures', 'Starts in a row that etcd did not survive.', (h) => h.process.failures),
  host('db_quota_bytes', 'The size past which etcd refuses writes.', ({ quotaBytes }) => quotaBytes),
  etcd('db_size_bytes', "The database file's size.", ({ dbSizeBytes }) => dbSizeBytes),
  etcd('db_in_use_bytes', 'What defragmenting would leave of it.', ({ dbInUseBytes }) => dbInUseBytes),
  etcd(
    'etcd_alarm',
    "Whether one of etcd's alarms is raised.",
    ({ alarms }) => ['NOSPACE', 'CORRUPT'].map((type) => [{ type }, alarms.some((a) => a.type === type)]),
    ['type'],
  ),
  volume('volume_size_bytes', "The size of the volume's file system.", (v) => v.blocks * v.bsize),
  volume('volume_free_bytes', 'Its free space.', (v) => v.bavail * v.bsize),
];

const OF_THE_LEADER = [
  cluster(
    'cluster_health',
    '1 for the state that the cluster is in.',
    ({ health }) => ['healthy', 'degraded', 'unavailable'].map((state) => [{ state }, state === health]),
    ['state'],
  ),
  daemon(
    'cluster_observed_timestamp_seconds',
    'When the leader last looked at the cluster.',
    (r) => r.cluster && seconds(r.cluster.atMs),
  ),
  cluster('cluster_members_wanted', "The spec's member count.", ({ spec }) => spec?.memberCount),
  cluster(
    'cluster_member_healthy',
    'Whether a voter or learner serves.',
    ({ members }) =>
      members
        .filter(({ role }) => role !== 'none')
        .map(({ name, role, healthy }) => [{ member: name, role }, healthy]),
    ['member', 'role'],
  ),
  cluster('cluster_epoch', 'The epoch, which rises with each restore.', ({ epoch }) => epoch),
  cluster('cluster_revision', "etcd's revision.", ({ revision }) => revision || undefined),
  cluster('cluster_paused', 'Whether automatic repair is held.', ({ paused }) => paused),
  cluster('cluster_waiting', 'Whether the leader has work left.', ({ waitingFor }) => waitingFor !== ''),
  cluster('cluster_warnings', 'How many warnings the status shows.', ({ warnings }) => warnings.length),
  cluster(
    'cluster_hashes_differ',
    "Whether the last comparison found a difference in the members' data.",
    ({ hashCheck }) => hashCheck && ['differ', 'split'].includes(hashCheck.result),
  ),
  cluster('store_reachable', 'Whether the leader can read the store.', ({ store }) => store?.reachable),
  cluster(
    'operation_start_timestamp_seconds',
    'When the running operation began.',
    ({ operation: op }) => op && [[{ kind: op.kind, phase: op.phase }, seconds(Date.parse(op.started))]],
    ['kind', 'phase'],
  ),
  cluster(
    'operation_last_finish_timestamp_seconds',
    'When and how the last requested operation ended.',
    ({ lastOutcome: last }) =>
      last && [[{ kind: last.kind, result: last.result }, seconds(Date.parse(last.finished))]],
    ['kind', 'result'],
  ),
  cluster(
    'operation_pending',
    '1 for each kind of maintenance that is due and has to wait.',
    ({ pending }) => pending.map(({ kind }) => [{ kind }, 1]),
    ['kind'],
  ),
];

const OF_THE_BACKUP_DUTY = [
  backups('backup_interval_seconds', 'How often a backup is due.', (b) => seconds(b.intervalMs)),
  backups(
    'backup_last_success_timestamp_seconds',
    'When the newest good backup was taken; 0 if never.',
    (b) => seconds(b.newest?.takenMs ?? 0),
  ),
  backups('backup_size_bytes', "The newest backup's size in the store.", (b) => b.newest?.sizeBytes),
  backups('backup_keys', 'How many keys it holds.', (b) => b.newest?.keyCount),
  backups('backup_keys_fell', 'Whether that is half or less of a recent one.', (b) => !!b.keyCountFall),
  backups('backup_failures', 'Attempts that have failed since the last success.', (b) => b.failures),
  backups('backup_unencrypted', 'How many backups in the store are not encrypted.', (b) => b.plainCount),
  backups('backup_prune_errors', 'What the last pruning could not remove.', (b) => b.pruneErrorCount),
  backups('drill_interval_seconds', 'How often a drill is due; 0 if never.', (b) =>
    seconds(b.drillIntervalMs),
  ),
  backups('drill_last_success_timestamp_seconds', 'When a restore was last proven; 0 if never.', (b) =>
    seconds(b.lastProven?.atMs ?? 0),
  ),
  backups('drill_failed', 'Whether the last drill failed.', (b) => b.drillError !== undefined),
  journal('journal_interval_seconds', 'How often changes go to the store.', (j) => seconds(j.intervalMs)),
  journal('journal_lag_seconds', 'How long the oldest write has waited to reach the store.', (j, { nowMs }) =>
    seconds(journalLagMs(j, nowMs)),
  ),
  journal('journal_lag_revisions', 'The same in revisions.', (j) => j.lagRevisions),
  journal(
    'journal_open_gaps',
    'Gaps in the journal that no backup follows yet.',
    ({ gaps }) => gaps.filter(({ closed }) => !closed).length,
  ),
  journal(
    'journal_restorable_from_timestamp_seconds',
    'Every moment from this one on can be restored.',
    ({ restorable }) => restorable && seconds(restorable.from.timeMs),
  ),
  mirror('mirror_lag_seconds', 'For how long the mirror has lacked what the store has.', (m, { nowMs }) =>
    seconds(mirrorLagMs(m, nowMs)),
  ),
  mirror('mirror_failing', 'Whether it cannot be kept in step.', (m) => m.lastError !== undefined),
  mirror('mirror_drill_failed', 'Whether the last drill from it failed.', (m) => m.drillError !== undefined),
];

/** These names are promises: docs/reference/monitoring.md lists them, and the alerts and the dashboard read them. */
export const GAUGES = [...OF_EVERY_DAEMON, ...OF_THE_LEADER, ...OF_THE_BACKUP_DUTY];
