import { conditionsOf } from '../../condition.js';
import { adviceOf, dueOf, pollJob, startJob } from '../../jobs.js';
import { listOf, namesOf } from '../../phrases.js';
import type { Cluster, Roster } from '../../roster.js';
import { minorOf } from '../../spec.js';
import { act, wait, type Verdict } from '../../verdict.js';
import { versionOf, type Leg } from './route.js';
import { failUpgrade } from './rollback.js';
import { FIRST_WITHOUT_V2_STORE } from '../../etcd-versions.js';
import { READY_DATA, type Upgrade } from './state.js';

const RETRY_AFTER_MS = 5000;

/** Whether etcd has demands on the data that it takes over from the minor version before. */
export function needsReadyData(from: string, to: string): boolean {
  return minorOf(to) >= FIRST_WITHOUT_V2_STORE && minorOf(from) < minorOf(to);
}

/**
 * No member stops for 3.6 or later, or for a copy, until the data of all that are due suits it. Undefined once it does.
 * The job's id names the member, since one that joins midway replays the same old log.
 */
export function readyData(
  cluster: Cluster,
  roster: Roster,
  upgrade: Upgrade,
  { version, due, how }: Leg,
): Verdict | undefined {
  const minor = minorOf(version);
  const members = due.filter(
    (member) => how === 'offline-copy' || needsReadyData(versionOf(member) ?? version, version),
  );
  const jobId = (name: string): string =>
    `${upgrade.id}/data-${members.find((member) => member.name === name)?.id.toString(16)}-3.${minor}`;
  const jobs = pollJob(READY_DATA, cluster, jobId, namesOf(members));
  for (const { name, result } of jobs.done)
    if (result.obstacle)
      return failUpgrade(cluster, upgrade, `on ${name}, ${result.obstacle}`, adviceOf(result));
  const open = members.filter(({ name }) => !namesOf(jobs.done).includes(name));
  if (open.length === 0) return undefined;
  const what = `the data on ${listOf(open)} for etcd 3.${minor}`;
  // Each daemon knows the settings that it would give etcd, and those must be the ones in force.
  const stale = open.filter(({ report }) => report?.process.settingsStale);
  if (stale.length > 0) return wait(`${listOf(stale)} must first restart with changed settings`);
  const down = namesOf(open.filter(({ healthy }) => !healthy));
  if (down.length > 0) return wait(`${what} cannot be checked; ${conditionsOf(cluster.daemons, down)}`);
  const unasked = dueOf(jobs, RETRY_AFTER_MS);
  if (unasked.length > 0) {
    // Each may rewrite etcd's member list as it starts, so they are told one after another.
    const start = startJob(READY_DATA, jobId, { memberIds: roster.memberIds, minor }, unasked);
    return act({ ...start, together: false }, `checking ${what}`);
  }
  const [failed] = jobs.failed;
  if (failed)
    return wait(
      `the data on ${failed.name} is not ready for etcd 3.${minor}: ${failed.message}`,
      ...adviceOf(failed),
    );
  const doing = jobs.running.find(({ message }) => message);
  return wait(doing ? `${doing.name} is ${doing.message}` : `${what} is being checked`);
}
