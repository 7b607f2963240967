// Which daemon takes the backups and writes the journal.
import { hasWritingKey } from './backup-keys.js';
import type { Membership } from './membership.js';
import type { Observation } from './observation.js';
import { wrongMembers } from './operations/compare/finding.js';
import { namesOf } from './phrases.js';
import type { ClusterRecord } from './record.js';
import { isUpToDate } from './releases.js';
import type { Probe, Report } from './report.js';
import { rosterOf } from './roster.js';

/** An election takes less than this, and is no reason to break off a backup. */
export const KEEP_WITHOUT_LEADER_MS = 5000;

/** The leader's choice. The duty stays where it is while that member serves and its data is not known to be wrong. */
export function chooseBackupDaemon(cluster: Observation, present: string | undefined): string | undefined {
  const { record, leader } = cluster;
  const voters = (record && rosterOf(cluster, record.token))?.voters ?? [];
  const able = namesOf(
    voters.filter(({ report }) => report && isFit(record, report) && isUpToDate(cluster, report)),
  );
  return [present, leader?.name, ...able].find((name) => name && able.includes(name));
}

/**
 * Where the daemons have no leader, the one beside the etcd leader has the duty. But etcd outlives its daemon, so the
 * etcd leader may have none. The first by name of the daemons whose members serve then stands in.
 */
export function mustStandIn(name: string, record: ClusterRecord | undefined, others: Report[]): boolean {
  return !others.some((other) => isFit(record, other) && (leadsEtcd(other.probe) || other.name < name));
}

export function hasDutyWithoutLeader(probe: Probe, sinceAppointedMs: number, standsIn: boolean): boolean {
  return sinceAppointedMs < KEEP_WITHOUT_LEADER_MS || leadsEtcd(probe) || (standsIn && probe.serving);
}

/** Whoever has the duty, no backup is taken of data that clients are kept from, or that is known to be wrong. */
export function mayBackUp(name: string, membership: Membership, record: ClusterRecord | undefined): boolean {
  return !membership.quarantined && !wrongMembers(record).includes(name);
}

function leadsEtcd({ serving, status }: Probe): boolean {
  return serving && status?.leaderId === status?.memberId;
}

function isFit(record: ClusterRecord | undefined, { name, probe, host }: Report): boolean {
  return probe.serving && !wrongMembers(record).includes(name) && hasWritingKey(record, host);
}
