import semver from 'semver';
import { bareVersion, minorOf } from './spec.js';

/** One round of restarts on the way to a version, or the one copy that takes its place. */
export interface Hop {
  version: string;
  how: 'rolling' | 'downgrade-api' | 'offline-copy';
  /** Set on the way up, where any patch from this one on will do. */
  atLeast?: string | undefined;
}

/** The next minor version needs what these patches mend in the stored membership. */
const OLDEST_TO_LEAVE: Record<number, string> = { 5: '3.5.26', 6: '3.6.11' };
/** 3.5 can be told of a downgrade too, but nothing there rewrites the data for 3.4. */
export const FIRST_WITH_DOWNGRADE_FLAG = 5;
export const FIRST_WITH_DOWNGRADE_API = 6;
/** 3.6 has no v2 keys and takes its members from the database. 3.7 replays no v2 request at all. */
export const FIRST_WITHOUT_V2_STORE = 6;

/** A spec or a `state` file can hold what is no semantic version, such as `3.5.16-my_build`. */
export function compareVersions(a: string, b: string): number {
  const read = (version: string): semver.SemVer | string =>
    semver.coerce(version, { includePrerelease: true }) ?? '0.0.0';
  return semver.compare(read(a), read(b));
}

export function directionOf(from: string, to: string): 'upgrade' | 'downgrade' {
  return compareVersions(to, from) < 0 ? 'downgrade' : 'upgrade';
}

/** 3.3 has no learners, and before 3.4.4 etcd refuses to promote one beside a lone voter. */
export function joinsAsLearner(version: string, voters: number): boolean {
  return minorOf(version) >= 4 && (voters > 1 || compareVersions(version, '3.4.4') >= 0);
}

/** Whether it can serve HTTP on other URLs than gRPC. An older etcd ignores the setting. */
export function hasClientHttpUrls(version: string): boolean {
  return compareVersions(version, minorOf(version) <= 4 ? '3.4.25' : '3.5.8') >= 0;
}

/** From 3.6 on, a database says which minor version it is laid out for. */
export function lowersStorageVersion(from: string, to: string): boolean {
  return minorOf(from) >= FIRST_WITH_DOWNGRADE_API && minorOf(to) < minorOf(from);
}

/**
 * From the versions that the voters run to the target, through what their hosts have installed.
 * Where no host has a version for a hop, that hop names the oldest that would do.
 */
export function versionPath(running: string[], target: string, installed: string[][]): Hop[] {
  const version = bareVersion(target);
  const sorted = running.toSorted(compareVersions);
  const [oldest = version, newest = version] = [sorted[0], sorted.at(-1)];
  const hops: Hop[] = [];
  if (minorOf(version) >= minorOf(oldest)) {
    for (let minor = minorOf(oldest); minor < minorOf(version); minor += 1) {
      const atLeast = floorOf(minor);
      if (compareVersions(oldest, atLeast) < 0)
        hops.push({ version: bestOf(minor, installed), how: 'rolling', atLeast });
    }
    return [...hops, { version, how: 'rolling' }];
  }
  for (let minor = minorOf(newest); minor >= FIRST_WITH_DOWNGRADE_API; minor -= 1) {
    if (minor - 1 === minorOf(version)) return [...hops, { version, how: 'downgrade-api' }];
    hops.push({ version: bestOf(minor - 1, installed), how: 'downgrade-api' });
  }
  return [...hops, { version, how: 'offline-copy' }];
}

function floorOf(minor: number): string {
  return OLDEST_TO_LEAVE[minor] ?? `3.${minor}.0`;
}

/** The patch that most hosts have, and of those the newest. */
function bestOf(minor: number, installed: string[][]): string {
  const hosts = (version: string): number => installed.filter((each) => each.includes(version)).length;
  const [best = floorOf(minor)] = installed
    .flat()
    .filter((version) => semver.satisfies(version, `~${floorOf(minor)}`))
    .sort((a, b) => hosts(b) - hosts(a) || compareVersions(b, a));
  return best;
}

/** A fault, and the first release without it in each series that had it. From etcd's changelogs. */
type Fault = [fault: string, ...fixedIn: string[]];

const EARLY_ANSWER: Fault = ['a crash of a lone member can lose an acknowledged write', '3.4.21', '3.5.5'];

const KNOWN_FAULTS: Fault[] = [
  EARLY_ANSWER,
  ['a crash during defragmentation can make revisions diverge', '3.4.22', '3.5.6'],
  ['a watch can go back in time', '3.4.25', '3.5.8'],
  ['a watch can lose events at a compaction', '3.4.36', '3.5.18'],
  ['a watch on a future revision can get old events', '3.4.38', '3.5.22', '3.6.2'],
  ['defragmenting while a snapshot arrives can corrupt data', '3.4.38', '3.5.23', '3.6.5'],
];

function missingFix(version: string, [, ...fixedIn]: Fault): string | undefined {
  return fixedIn.find((fix) => minorOf(fix) === minorOf(version) && compareVersions(version, fix) < 0);
}

/** Whether every write that this etcd has acknowledged is in its log on disk, even when it is alone. */
export function syncsBeforeAnswering(version: string): boolean {
  return minorOf(version) > 3 && !missingFix(version, EARLY_ANSWER);
}

export function faultWarnings(version: string): string[] {
  if (minorOf(version) <= 3) return [`etcd ${version} no longer gets fixes, and has no learners`];
  const faults = KNOWN_FAULTS.flatMap((known) => {
    const fix = missingFix(version, known);
    return fix ? [{ fault: known[0], fix }] : [];
  });
  const cure = faults.at(-1)?.fix;
  if (!cure) return [];
  return [
    `etcd ${version} has known faults that ${cure} fixes: ${faults.map(({ fault }) => fault).join('; ')}`,
  ];
}
