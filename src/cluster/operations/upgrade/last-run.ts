import { hasBinary } from '../../condition.js';
import { compareVersions } from '../../etcd-versions.js';
import { reportsOf, type Observation } from '../../observation.js';
import { tokenOf, type Report } from '../../report.js';
import { bareVersion } from '../../spec.js';
import { versionOf } from './route.js';
import { upgradeIn, type Upgrade } from './state.js';

/** The last version on the way that every member has served on. One that has only been started proves nothing. */
export function lastRunIn(cluster: Observation, { from, to, moves, failure }: Upgrade): string {
  const unproven = moves.filter(({ name, trying }) => trying ?? name === failure?.name);
  const versions = holders(cluster).flatMap((report) => versionOf({ report }) ?? []);
  // Where no member answers with data, the moves show how far the hops had come.
  const known = versions.length > 0 ? versions : moves.slice(-1).map((move) => move.from);
  return furthestFrom(to, [...known, ...unproven.map((move) => move.from)]) ?? from;
}

/** The spec may name a version that has failed, or that no member has tried. An outage is no time to try it. */
export function versionToRestore(
  cluster: Observation,
  wanted: string,
  { isRecover }: { isRecover: boolean },
): string {
  const to = bareVersion(wanted);
  const [upgrade, failed] = [upgradeIn(cluster.record), cluster.record?.failedUpgrade];
  const held = holders(cluster).flatMap((report) => versionOf({ report }) ?? []);
  const installed = held.filter((version) => holders(cluster).every((report) => hasBinary(report, version)));
  const version =
    (upgrade?.to === to ? lastRunIn(cluster, upgrade) : undefined) ??
    (failed?.to === to ? failed.lastRun : undefined) ??
    (isRecover ? furthestFrom(to, installed) : undefined);
  // kOps compares a member's version with the spec's as text.
  return version === undefined || version === to ? wanted : version;
}

function holders(cluster: Observation): Report[] {
  return reportsOf(cluster).filter(({ disk }) => cluster.record && tokenOf(disk) === cluster.record.token);
}

function furthestFrom(target: string, versions: string[]): string | undefined {
  const sorted = versions.toSorted(compareVersions);
  return sorted[0] && compareVersions(sorted[0], target) < 0 ? sorted[0] : sorted.at(-1);
}
