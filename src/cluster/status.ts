import type { ClusterStatus, MemberStatus, OperationStatus } from '../generated/etcdmanager/v1/status.js';
import { archiveOf, backupStatus, journalStatus } from './archive.js';
import type { CertificateExpiry } from './certificate-expiry.js';
import { conditionOf } from './condition.js';
import { assess } from './health.js';
import { pendingWork } from './maintenance.js';
import { valueOf } from './known.js';
import { electorateOf, reportsOf, type DaemonView, type Observation } from './observation.js';
import { runningIn } from './operations/table.js';
import { listOf, namesOf, timeOf } from './phrases.js';
import { isMajority, quorumOf } from './quorum.js';
import { isAhead } from './record.js';
import { waysBack } from './repair/ways-back.js';
import { tokenOf } from './report.js';
import { setAsideName } from './operations/restore/state.js';
import { clusterOf, rosterOf, unfitBesides, type Roster } from './roster.js';
import { storeOwnerOf } from './store-dispute.js';
import { hashCheckStatus } from './member-warnings.js';
import { wait, type Verdict } from './verdict.js';

/** What people and programs are told: the same observation and verdict that the leader acts on. */
export function statusOf(cluster: Observation, verdict: Verdict, answeredBy: string): ClusterStatus {
  const { record, store } = cluster;
  const spec = record ? clusterOf(cluster, record).spec : valueOf(store.spec);
  const roster = servingRoster(cluster);
  const visible = (verdict.kind === 'act' && verdict.action.behind) || verdict;
  const shown = cluster.leader || visible.kind === 'wait' ? visible : awaitLeader(cluster);
  const archive = archiveOf(cluster);
  const outcomes = (record?.outcomes ?? [])
    .filter(({ isStep }) => !isStep)
    .map(({ id, kind, result, message, advice, finishedMs }) => ({
      id,
      kind,
      result,
      message,
      advice,
      finished: timeOf(finishedMs),
    }));
  return {
    clusterName: cluster.clusterName,
    ...assess(cluster, roster, spec),
    leader: (cluster.outside ? cluster.outside.leader : cluster.leader?.name) ?? '',
    waitingFor: stepOf(shown),
    advice: shown.kind === 'wait' ? shown.advice : [],
    spec,
    members: memberNames(cluster, roster).map((name) => memberStatus(cluster, roster, name)),
    operation: operationStatus(cluster),
    paused: Boolean(store.paused.is === 'unknown' ? record?.paused : valueOf(store.paused)),
    store: {
      url: store.url,
      reachable: store.record.is !== 'unknown',
      error: store.record.is === 'unknown' ? store.record.reason : '',
      owner: storeOwnerOf(cluster),
    },
    epoch: record?.epoch ?? 0,
    term: cluster.leader?.term ?? record?.term ?? 0,
    revision: roster?.witness.probe.status?.revision ?? 0n,
    answeredBy,
    pending: pendingWork(cluster, shown),
    backups: archive && backupStatus(archive),
    journal: archive && isStoreCurrent(cluster) ? journalStatus(archive) : undefined,
    hashCheck: record && hashCheckStatus(record),
    lastOutcome: outcomes.at(-1),
    outcomes,
  };
}

/** A store that has lost the record, or holds an old one, may have lost whatever else was written to it. */
function isStoreCurrent({ store, record }: Observation): boolean {
  const stored = valueOf(store.record)?.record;
  return !record || store.record.is === 'unknown' || (stored !== undefined && !isAhead(record, stored));
}

/** Members may serve data that no record describes yet, and their clients are served all the same. */
function servingRoster(cluster: Observation): Roster | undefined {
  const { record } = cluster;
  const tokens = reportsOf(cluster).flatMap(({ disk }) => tokenOf(disk) ?? []);
  const token =
    record && tokens.includes(record.token)
      ? record.token
      : reportsOf(cluster)
          .map(({ disk, probe }) => probe.serving && tokenOf(disk))
          .find(Boolean);
  return token && !record?.retiredTokens.includes(token) ? rosterOf(cluster, token) : undefined;
}

function awaitLeader(cluster: Observation): Verdict {
  const electorate = electorateOf(cluster);
  const answering = namesOf(reportsOf(cluster));
  if (isMajority(electorate, answering)) return wait('the daemons are electing a leader');
  const gone = electorate.filter((name) => !answering.includes(name));
  const silent = listOf(gone);
  const isServed = cluster.daemons.some(({ etcdServes, report }) => etcdServes ?? report?.probe.serving);
  return wait(
    `electing a leader takes ${quorumOf(electorate.length)} of ${listOf(electorate)}; no answer from ${silent}`,
    `start the daemon on ${silent}`,
    ...(isServed ? [] : waysBack(cluster)),
  );
}

function memberNames({ daemons }: Observation, roster: Roster | undefined): string[] {
  return [...new Set([...daemons, ...(roster?.members ?? [])].map(({ name }) => name))].sort();
}

function memberStatus(cluster: Observation, roster: Roster | undefined, name: string): MemberStatus {
  const daemon: Pick<DaemonView, 'report' | 'silence' | 'etcdServes'> =
    cluster.daemons.find((each) => each.name === name) ?? {};
  const { report } = daemon;
  const status = report?.probe.status;
  const member = roster?.members.find((each) => each.name === name);
  const isVoter = roster
    ? member?.isLearner === false
    : Boolean(cluster.record?.voters.some((voter) => voter.name === name));
  const { certificates = [], space } = report?.host ?? {};
  const readable = certificates.filter(({ notAfterMs }) => notAfterMs > 0);
  const cannotStopReason = isVoter ? whyNotStop(cluster, roster, name) : '';
  return {
    name,
    role: isVoter ? 'voter' : member ? 'learner' : 'none',
    healthy: Boolean(member && report?.probe.serving && status?.memberId === member.id),
    etcdVersion: status?.version ?? (report?.disk.holds === 'member' ? report.disk.etcdVersion : ''),
    state: conditionOf(daemon, roster ? tokenOf(roster.witness.disk) : undefined),
    endpoint: report?.host.endpoint ?? '',
    etcdLeader: status !== undefined && status.memberId === status.leaderId,
    revision: status?.revision ?? 0n,
    dbSizeBytes: status?.dbSizeBytes ?? 0,
    dbInUseBytes: status?.dbInUseBytes ?? 0,
    certificateExpiry: firstEndOf(certificates.filter(({ kind }) => kind !== 'client')),
    zone: report?.host.zone ?? '',
    daemonVersion: report?.host.daemonVersion ?? '',
    clientUrls: report?.urls.client ?? [],
    setAside: (report?.host.setAside ?? []).map(({ token, atMs, sizeBytes }) => ({
      name: setAsideName(token),
      time: timeOf(atMs),
      sizeBytes,
    })),
    canStop: cannotStopReason === '',
    cannotStopReason,
    quotaBytes: space?.quotaBytes ?? 0,
    diskSizeBytes: space?.disk?.sizeBytes ?? 0,
    diskFreeBytes: space?.disk?.freeBytes ?? 0,
    caExpiry: firstEndOf(readable.filter(({ kind }) => kind === 'ca')),
    clientCertificateExpiry: firstEndOf(readable.filter(({ kind }) => kind === 'client')),
  };
}

function firstEndOf(certificates: CertificateExpiry[]): string {
  return certificates.length > 0 ? timeOf(Math.min(...certificates.map(({ notAfterMs }) => notAfterMs))) : '';
}

/** Safety rule 5, for an operator. */
function whyNotStop(cluster: Observation, roster: Roster | undefined, name: string): string {
  if (!roster) return 'the cluster has no quorum, and needs every voter that it can get';
  const count = roster.voters.length;
  if (count - 1 < quorumOf(count))
    return `with ${count === 1 ? 'one voter' : 'two voters'}, stopping one is an outage`;
  const unfit = unfitBesides(roster, name);
  if (unfit.length > 0) return `${listOf(unfit)} must first be healthy and caught up`;
  const work = !cluster.record?.paused && stoppingWork(cluster, roster);
  const isUp = roster.voters.some((voter) => voter.name === name && voter.healthy);
  return work && isUp ? `${work} may stop another member at any moment` : '';
}

function stoppingWork(cluster: Observation, roster: Roster): string | undefined {
  const work = runningIn(cluster).find(
    ({ row, isHidden }) => !isHidden && ['members', 'upkeep'].includes(row.scope),
  );
  const isStale = roster.voters.some(({ report }) => report?.process.settingsStale);
  return work?.description ?? (isStale ? 'rolling out changed settings' : undefined);
}

/** An operation's last sentence is left to its outcome, or a command that follows it would print that twice. */
function stepOf(verdict: Verdict): string {
  if (verdict.kind === 'pass') return '';
  const outcome = verdict.kind === 'act' ? verdict.action.outcome : undefined;
  const isRepeated = outcome && !outcome.isStep && verdict.reason.includes(outcome.message);
  return isRepeated ? 'recording the outcome' : verdict.reason;
}

export function operationStatus(
  cluster: Pick<Observation, 'record' | 'daemons'>,
): OperationStatus | undefined {
  const shown = runningIn(cluster).find(({ isHidden }) => !isHidden);
  if (!shown) return undefined;
  const { state, id = state.id, kind = state.kind, phase, description, cancellable } = shown;
  const jobs = reportsOf(cluster).flatMap((report) =>
    report.jobs.filter((job) => job.id.startsWith(state.id) && job.state === 'running'),
  );
  return {
    id,
    kind,
    phase,
    description,
    cancellable,
    started: timeOf(state.startedMs),
    by: state.by ?? '',
    doneBytes: jobs.reduce((sum, job) => sum + job.doneBytes, 0),
    totalBytes: jobs.reduce((sum, job) => sum + job.totalBytes, 0),
  };
}
