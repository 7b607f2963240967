// Safety rule 13, for daemons of different releases side by side.
import { electorateOf, reportsOf, type Observation } from './observation.js';
import { listOf } from './phrases.js';
import { tokenOf, type Report } from './report.js';
import { pass, wait, type Action, type Verdict } from './verdict.js';

/** Raise it whenever an older daemon could not obey our orders, or would harm the record by writing it. */
export const PROTOCOL_LEVEL = 2;

const UPDATE = 'install the newer release there, and send the daemon SIGUSR2; etcd keeps running';

/** The first release stated none. */
export function levelOf({ level }: { level?: number | undefined }): number {
  return level || 1;
}

/** Whether this daemon is new enough to be given work under the record. */
export function isUpToDate({ record }: Observation, report: Report): boolean {
  return levelOf(report) >= (record?.writerLevel ?? 0);
}

export function refuseNewerRecord({ record, level }: Observation): Verdict {
  if (!record || record.writerLevel <= level) return pass;
  return wait(
    'a newer release of etcd-manager has written the record, so this daemon may not change the cluster',
    UPDATE.replace('there', 'here'),
  );
}

/**
 * The first write raises the record to the writer's level, and there is no way back. So it waits for every older voter
 * that answers. One that is silent may never return, and holds nothing up; if it does return, it gets no orders.
 */
export function awaitUpdates(cluster: Observation, { orders = [] }: Action = {}): Verdict {
  const isRaising = (cluster.record?.writerLevel ?? 0) < cluster.level;
  const needed = [...(isRaising ? electorateOf(cluster) : []), ...orders.map(({ to }) => to)];
  const older = reportsOf(cluster).filter(
    (report) => levelOf(report) < cluster.level && needed.includes(report.name),
  );
  if (older.length === 0) return pass;
  return wait(`repairs and changes wait for a newer etcd-manager on ${releasesOf(older)}`, UPDATE);
}

export function releaseNotices(cluster: Observation): string[] {
  const reports = reportsOf(cluster);
  if (new Set(reports.map(({ host }) => host.daemonVersion)).size < 2) return [];
  const older = reports.filter((report) => reports.some((other) => levelOf(other) > levelOf(report)));
  const meanwhile = reports.some(({ probe }) => probe.serving) ? 'etcd serves and backups go on, but ' : '';
  const effect = older.every((report) => isUpToDate(cluster, report))
    ? `${meanwhile}changes wait for the update of ${listOf(older)}`
    : `nothing is repaired or changed on ${listOf(older)} before its update`;
  return [
    ...retiredDataNotices(cluster),
    `the daemons run different releases: ${releasesOf(reports)}${older.length > 0 ? `; ${effect}` : ''}`,
  ];
}

/** Safety rule 8 rests on the record, so a daemon that cannot read it starts etcd on the data of an earlier epoch. */
function retiredDataNotices(cluster: Observation): string[] {
  const unaware = reportsOf(cluster).filter(
    (report) =>
      !isUpToDate(cluster, report) && cluster.record?.retiredTokens.includes(tokenOf(report.disk) ?? ''),
  );
  if (unaware.length === 0) return [];
  return [
    `clients of ${listOf(unaware)} may get the data of an earlier epoch, and what they write there is lost; update or stop etcd-manager there at once`,
  ];
}

/** `etcd-a (0.2.0), etcd-b and etcd-c (0.1.0)`. */
function releasesOf(reports: Report[]): string {
  return [...new Set(reports.map(({ host }) => host.daemonVersion))]
    .map((release) => `${listOf(reports.filter(({ host }) => host.daemonVersion === release))} (${release})`)
    .join(', ');
}
