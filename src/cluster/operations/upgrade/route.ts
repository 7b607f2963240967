import { conditionsOf, hasBinary, installAdvice } from '../../condition.js';
import { listOf } from '../../phrases.js';
import type { Report } from '../../report.js';
import type { Cluster, Roster, RosterMember } from '../../roster.js';
import { bareVersion, minorOf } from '../../spec.js';
import { compareVersions, versionPath, type Hop } from '../../etcd-versions.js';

/** One hop of a route, with the voters that have yet to take it. */
export type Leg = Hop & { due: RosterMember[] };

/** How the voters get from their versions to a target. */
export interface Route {
  /** The voters' version that is furthest from the target. */
  from: string;
  hops: Leg[];
  /** Why no member may be stopped for it yet. */
  obstacle?: { reason: string; advice: string[] } | undefined;
}

/** The version that its volume names, and so the folder that its binary comes from. */
export function versionOf({ report }: { report: Report | undefined }): string | undefined {
  return report?.disk.holds === 'member' ? bareVersion(report.disk.etcdVersion) : undefined;
}

/** kOps links the folders of older patches to the newest, so the binary may be ahead of its folder. */
function actualVersionOf(member: RosterMember): string | undefined {
  return member.report?.probe.status?.version ?? versionOf(member);
}

/** Undefined where every voter that answers is on the target. */
export function routeTo(cluster: Cluster, roster: Roster, target: string): Route | undefined {
  const version = bareVersion(target);
  const astray = roster.voters.flatMap((voter) => versionOf(voter) ?? []).filter((each) => each !== version);
  const [oldest, ...newer] = astray.sort(compareVersions);
  if (oldest === undefined) return undefined;
  const from = compareVersions(oldest, version) < 0 ? oldest : (newer.at(-1) ?? oldest);
  const path = versionPath(
    roster.voters.flatMap((voter) => actualVersionOf(voter) ?? []),
    version,
    roster.voters.map(({ report }) => report?.host.etcdVersions ?? []),
  );
  const hops = path.map((hop) => ({
    ...hop,
    due: roster.voters.filter((voter) => isDue(voter, hop, version)),
  }));
  return { from, hops, obstacle: obstacleOf(cluster, roster, from, hops) };
}

function isDue(member: RosterMember, hop: Hop, target: string): boolean {
  const actual = actualVersionOf(member);
  if (actual === undefined || hop.version === target) return versionOf(member) !== target;
  return hop.atLeast ? compareVersions(actual, hop.atLeast) < 0 : minorOf(actual) > minorOf(hop.version);
}

function obstacleOf(cluster: Cluster, roster: Roster, from: string, hops: Leg[]): Route['obstacle'] {
  const unseen = roster.voters.filter((voter) => !versionOf(voter)).map(({ name }) => name);
  if (unseen.length > 0) {
    return {
      reason: `no other voter may stop; ${conditionsOf(cluster.daemons, unseen)}`,
      advice: [`bring ${listOf(unseen)} back, or run \`etcd-manager-ctl member replace\``],
    };
  }
  const lacks = ({ report }: RosterMember, version = ''): boolean => !report || !hasBinary(report, version);
  const path = [from, ...hops.map((hop) => hop.version)].join(' → ');
  for (const { version, atLeast, due } of hops) {
    const lacking = due.filter((voter) => lacks(voter, version));
    if (lacking.length === 0) continue;
    const wanted = atLeast === version ? `${version} or a later 3.${minorOf(version)}` : version;
    return {
      reason: `etcd ${wanted} is not installed on ${listOf(lacking)}${hops.length > 1 ? `; the path is ${path}` : ''}`,
      advice: [installAdvice(version)],
    };
  }
  const stranded = hops[0]?.due.find((voter) => lacks(voter, versionOf(voter)));
  const current = stranded && versionOf(stranded);
  if (!current) return undefined;
  return {
    reason: `etcd ${current} is no longer installed on ${stranded.name}, which would have no way back`,
    advice: [installAdvice(current)],
  };
}
