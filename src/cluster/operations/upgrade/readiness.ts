import { conditionsOf } from '../../condition.js';
import { listOf, namesOf } from '../../phrases.js';
import { isResting } from '../../report.js';
import type { Cluster, Roster } from '../../roster.js';
import { minorOf } from '../../spec.js';
import { act, wait, type Verdict } from '../../verdict.js';
import type { Upgrade } from '../../rolling/change.js';
import { versionOf, type Route } from './route.js';
import { failUpgrade } from './rollback.js';
import { FIRST_WITHOUT_V2_STORE } from '../../etcd-versions.js';

const RETRY_AFTER_MS = 5000;

/** Whether etcd has demands on the data that it takes over from the minor version before. */
export function needsReadyData(from: string, to: string): boolean {
  return minorOf(to) >= FIRST_WITHOUT_V2_STORE && minorOf(from) < minorOf(to);
}

/**
 * No member stops for 3.6 or later until the data of all that are due suits it. Undefined once it does.
 * The job's id names the member, since one that joins midway replays the same old log.
 */
export function readyData(
  cluster: Cluster,
  roster: Roster,
  upgrade: Upgrade,
  { version, due }: Route['hops'][number],
): Verdict | undefined {
  const minor = minorOf(version);
  const checks = due
    .filter((member) => needsReadyData(versionOf(member) ?? version, version))
    .map((member) => {
      const jobId = `${upgrade.id}/data-${member.id.toString(16)}-3.${minor}`;
      return { ...member, jobId, job: member.report?.jobs.find(({ id }) => id === jobId) };
    });
  for (const { name, job } of checks) {
    const { obstacle, hint = '' } = job?.result ?? {};
    if (obstacle) return failUpgrade(cluster, upgrade, `on ${name}, ${obstacle}`, [hint]);
  }
  const open = checks.filter(({ job }) => job?.state !== 'done');
  if (open.length === 0) return undefined;
  const what = `the data on ${listOf(open)} for etcd 3.${minor}`;
  // Each daemon knows the settings that it would give etcd, and those must be the ones in force.
  const stale = open.filter(({ report }) => report?.process.settingsStale);
  if (stale.length > 0) return wait(`${listOf(stale)} must first restart with changed settings`);
  const down = namesOf(open.filter(({ healthy }) => !healthy));
  if (down.length > 0) return wait(`${what} cannot be checked; ${conditionsOf(cluster.daemons, down)}`);
  const orders = open
    .filter(
      ({ report, job }) =>
        !job || (job.state === 'failed' && report && !isResting(report, job, RETRY_AFTER_MS)),
    )
    .map(({ name, jobId }) => ({
      to: name,
      order: { kind: 'ready-data', memberIds: roster.memberIds, jobId, minor } as const,
    }));
  if (orders.length > 0) return act({ orders }, `checking ${what}`);
  const failed = open.find(({ job }) => job?.state === 'failed');
  if (failed?.job) {
    const { message, hint } = failed.job;
    return wait(
      `the data on ${failed.name} is not ready for etcd 3.${minor}: ${message}`,
      ...(hint ? [hint] : []),
    );
  }
  const doing = open.find(({ job }) => job?.message);
  return wait(doing ? `${doing.name} is ${doing.job?.message}` : `${what} is being checked`);
}
