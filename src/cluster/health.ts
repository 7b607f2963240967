import type { ClusterStatus } from '../generated/etcdmanager/v1/status.js';
import { archiveOf, archiveWarnings } from './archive.js';
import { keyWarnings } from './backup-keys.js';
import { mirrorNotices } from './mirror-rules.js';
import { epochName } from './moment.js';
import { formerSourceConcerns, formerSourceNotices } from './operations/import/former-source.js';
import { reportsOf, type Observation } from './observation.js';
import { runningIn } from './operations/table.js';
import { countOf, listOf, namesOf, timeOf } from './phrases.js';
import { quorumOf } from './quorum.js';
import { voterNames } from './record.js';
import { commandNotices } from './operations/restore/queued.js';
import { releaseNotices } from './releases.js';
import type { Roster } from './roster.js';
import { specProblem, type ClusterSpec } from './spec.js';
import { storeOwnerOf } from './store-dispute.js';
import { upkeepWarnings } from './member-warnings.js';

/** The verdict in one line. Concerns make a serving cluster degraded; notices only show. */
export function assess(
  cluster: Observation,
  roster: Roster | undefined,
  spec: ClusterSpec | undefined,
): Pick<ClusterStatus, 'health' | 'summary' | 'warnings'> {
  const archive = archiveWarnings(archiveOf(cluster));
  const upkeep = upkeepWarnings(cluster, roster);
  const unattended = namesOf(cluster.daemons.filter(({ etcdServes }) => etcdServes));
  const keys = keyWarnings(cluster);
  const concerns = [
    ...upkeep.concerns,
    ...memberConcerns(roster, spec, unattended),
    ...(unattended.length > 0 ? [`etcd serves on ${listOf(unattended)}, but no daemon answers there`] : []),
    ...controlConcerns(cluster),
    ...formerSourceConcerns(cluster),
    ...keys.concerns,
    ...archive.concerns,
  ];
  const notices = [
    ...upkeep.notices,
    ...keys.notices,
    ...mirrorNotices(cluster),
    ...archive.notices,
    ...noticesOf(cluster, spec),
    ...commandNotices(cluster),
    ...formerSourceNotices(cluster),
  ];
  const isOpen = roster?.voters.some(
    ({ report }) => report?.probe.serving && report.disk.holds === 'member' && !report.disk.quarantined,
  );
  if (!isOpen && unattended.length === 0)
    return {
      health: 'unavailable',
      summary: whyUnavailable(cluster, roster),
      warnings: [...concerns, ...notices],
    };
  const [worst, ...others] = concerns;
  if (worst) return { health: 'degraded', summary: worst, warnings: [...others, ...notices] };
  return {
    health: 'healthy',
    summary: `${countOf(roster?.voters.length ?? 0, 'voter')} serving`,
    warnings: notices,
  };
}

function whyUnavailable(cluster: Observation, roster: Roster | undefined): string {
  if (roster) return 'clients are shut out';
  if (reportsOf(cluster).some(({ probe }) => probe.denied))
    return "etcd's auth refuses the daemons, so they cannot tell whether it serves";
  if (storeOwnerOf(cluster) === 'other')
    return 'these hosts are not those of the living cluster that the store belongs to';
  const [work] = runningIn(cluster);
  if (work?.row.scope === 'cluster') return work.outage ?? `no member serves; ${work.description}`;
  const voters = cluster.record ? voterNames(cluster.record) : [];
  if (voters.length === 1) return `its only voter, ${listOf(voters)}, does not serve`;
  if (cluster.record) return `no quorum among ${listOf(voters)}`;
  return reportsOf(cluster).some(({ disk }) => disk.holds === 'member')
    ? 'no quorum'
    : 'there is no cluster yet';
}

function memberConcerns(
  roster: Roster | undefined,
  spec: ClusterSpec | undefined,
  unattended: string[],
): string[] {
  if (!roster) return [];
  const { voters, witness } = roster;
  const healthy = voters.filter(
    (voter) => voter.healthy || voter.report?.probe.serving || unattended.includes(voter.name),
  ).length;
  const alarms = new Set(witness.probe.status?.alarms.map(({ type }) => type));
  return [
    ...[...alarms].map((type) => `etcd refuses writes: its ${type} alarm is raised`),
    ...shortfall(healthy, voters.length, spec?.memberCount ?? 0),
  ];
}

/** A roster proves a quorum, so "1 of 3 voters serving" would be untrue of any cluster that has one. */
function shortfall(serving: number, voters: number, wanted: number): string[] {
  const ofAll = `${serving} of ${countOf(voters, 'voter')}`;
  if (serving < quorumOf(voters)) return [`etcd has a quorum, but only ${ofAll} can be seen to serve`];
  if (serving < voters) return [`${ofAll} serving`];
  return voters < wanted ? [`${countOf(voters, 'voter')} serving, and the spec wants ${wanted}`] : [];
}

function controlConcerns(cluster: Observation): string[] {
  const { store, leader, outside, record } = cluster;
  const concerns = leader || outside ? [] : ['the daemons have no leader, so nothing is repaired'];
  if (store.record.is === 'unknown') return [...concerns, 'the store is unreachable'];
  if (!record) return concerns;
  if (store.record.is === 'yes' && store.record.value.record.clusterUid !== record.clusterUid)
    return [...concerns, "the store is another cluster's, so no backups are taken"];
  if (storeOwnerOf(cluster) === 'disputed')
    return ['the store shows another history than this cluster has, so no backups are taken', ...concerns];
  const fallback = 'the last good one is in force';
  const problem = store.spec.is === 'yes' ? specProblem(store.spec.value) : undefined;
  if (problem) concerns.push(`the spec cannot be used: ${problem}; ${fallback}`);
  if (store.spec.is === 'unknown') concerns.push(`${store.spec.reason}; ${fallback}`);
  if (store.spec.is === 'no') {
    concerns.push(
      `control/etcd-cluster-spec is missing from the store; ${fallback} until configure-cluster writes it again`,
    );
  }
  if (store.marker.is === 'no') concerns.push('control/etcd-cluster-created is missing from the store');
  return concerns;
}

function noticesOf(cluster: Observation, spec: ClusterSpec | undefined): string[] {
  const ofHosts = reportsOf(cluster).flatMap(({ name, host }) =>
    [...host.warnings, ...host.certificates.flatMap(({ warning }) => warning ?? [])].map((text) => ({
      name,
      text,
    })),
  );
  const texts = [...new Set(ofHosts.map(({ text }) => text))];
  return [
    ...texts.map((text) => `${listOf(ofHosts.filter((notice) => notice.text === text))}: ${text}`),
    ...forkNotices(cluster),
    ...releaseNotices(cluster),
    ...runningIn(cluster).flatMap(({ warnings = [] }) => warnings),
    ...(spec && spec.memberCount % 2 === 0
      ? [`${spec.memberCount} members survive no more failures than ${spec.memberCount - 1}`]
      : []),
  ];
}

/** As long as the journal keeps the epoch that ended, by default. */
const FORK_NOTICE_MS = 24 * 3_600_000;

function forkNotices({ record, nowMs }: Observation): string[] {
  const fork = record?.forkedFrom;
  if (!fork || Math.abs(nowMs - fork.atMs) > FORK_NOTICE_MS) return [];
  return [
    `a new history began at ${timeOf(fork.atMs)}, because ${fork.reason}; \`etcd-manager-ctl restore ${epochName(fork.epoch)}\` brings the earlier one back. To keep the present data, restart every kube-apiserver`,
  ];
}
