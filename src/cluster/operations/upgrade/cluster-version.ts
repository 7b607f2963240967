import { pollJob, startJob } from '../../jobs.js';
import { namesOf } from '../../phrases.js';
import type { Cluster, Roster } from '../../roster.js';
import { minorOf } from '../../spec.js';
import { act, tell, wait, type Verdict } from '../../verdict.js';
import { versionOf, type Leg } from './route.js';
import { FIRST_WITH_DOWNGRADE_API } from '../../etcd-versions.js';
import { END_DOWNGRADE, type Upgrade } from './state.js';

/** etcd looks at its members' versions every 4 s. */
const RISE_MS = 10_000;

/**
 * The minor versions that the serving voters give as the cluster's, and from 3.6 as their data's.
 * Undefined unless each has said so, which they do only while the record holds an upgrade.
 */
export function clusterMinors(roster: Roster): number[] | undefined {
  const minors = roster.voters
    .filter(({ healthy }) => healthy)
    .flatMap(({ report }) => {
      const { cluster = '', storage = cluster } = report?.probe.versions ?? {};
      return [minorOf(cluster), minorOf(storage)];
    });
  return minors.length === 0 || minors.some(Number.isNaN) ? undefined : minors;
}

/** The end of a sentence that waits for etcd's word on its versions. */
function whyUnheard({ voters }: Roster): string {
  const { name, report } = voters.find((voter) => voter.healthy && voter.report?.probe.error) ?? {};
  return report ? `; ${name} cannot ask it: ${report.probe.error}` : '';
}

/** A member starts only on the cluster's minor version or the one after it. */
export function alignClusterVersion(
  cluster: Cluster,
  roster: Roster,
  upgrade: Upgrade,
  { version, due }: Leg,
): Verdict | undefined {
  const minor = minorOf(version);
  const now = due.map((member) => minorOf(versionOf(member) ?? version));
  if (now.some((each) => each < minor)) return raiseClusterVersion(cluster, roster, upgrade, minor - 1);
  if (now.every((each) => each === minor)) return undefined;
  const minors = clusterMinors(roster);
  const { cluster: clusterVersion = '', downgrading } = roster.witness.probe.versions ?? {};
  const isMixed = roster.voters.some((voter) => minorOf(versionOf(voter) ?? '') === minor);
  // It is left from the hop before, or from a backup, and etcd enables only one at a time.
  if (downgrading && !isMixed && cluster.record.expectedDowngrade?.minor !== minor)
    return act(tell(roster.witness.name, { kind: 'downgrade' }), 'ending an earlier downgrade in etcd');
  // Only these two keep the cluster version down. A join ends the downgrade in etcd, and may replace the older member.
  const isHeldDown = isMixed || downgrading;
  if (isHeldDown && minors?.every((each) => each <= minor)) return undefined;
  if (isHeldDown || !minors)
    return wait(`etcd has yet to confirm that its data suits 3.${minor}${whyUnheard(roster)}`);
  if (minorOf(clusterVersion) <= minor)
    return wait(`etcd has yet to raise its cluster version to 3.${minor + 1}, from where it can go back`);
  return act(
    {
      ...tell(roster.witness.name, { kind: 'downgrade', to: `3.${minor}.0` }),
      record: { expectedDowngrade: { id: upgrade.id, minor } },
    },
    `telling etcd to prepare its data for 3.${minor}`,
  );
}

/** etcd lowers its cluster version some seconds after it is told to, so the members' word cannot show that none is coming. */
export function endExpectedDowngrade(cluster: Cluster, roster: Roster): Verdict | undefined {
  const { record, spec } = cluster;
  const expected = record.expectedDowngrade;
  if (!expected) return undefined;
  const forget = act({ record: { expectedDowngrade: undefined }, quiet: true }, 'etcd expects no downgrade');
  const newer = roster.voters.filter((voter) => !(minorOf(versionOf(voter) ?? '') <= expected.minor));
  if (newer.length === 0) return forget;
  if (minorOf(spec.etcdVersion) <= expected.minor) return undefined;
  const jobId = `${expected.id}/call-off`;
  const { done, running } = pollJob(END_DOWNGRADE, cluster, jobId, namesOf(roster.voters));
  if (done.length > 0) return forget;
  if (running.length > 0) return wait('etcd is being told to expect no downgrade');
  const via = newer.find(({ healthy }) => healthy);
  return via && act(startJob(END_DOWNGRADE, jobId, {}, [via.name]), 'telling etcd to expect no downgrade');
}

/** etcd does so by itself within seconds, unless it still expects a downgrade. */
export function raiseClusterVersion(
  { nowMs }: Cluster,
  roster: Roster,
  upgrade: Upgrade,
  minor: number,
): Verdict | undefined {
  const minors = clusterMinors(roster);
  if (minors?.every((each) => each >= minor)) return undefined;
  const isOverdue = Math.abs(nowMs - (upgrade.movedMs ?? upgrade.startedMs)) >= RISE_MS;
  if (!minors || !isOverdue || minor < FIRST_WITH_DOWNGRADE_API)
    return wait(`etcd has yet to raise its cluster version to 3.${minor}${whyUnheard(roster)}`);
  return act(tell(roster.witness.name, { kind: 'downgrade' }), 'telling etcd to expect no downgrade');
}
