import prettyBytes from 'pretty-bytes';
import type { Report } from './report.js';
import type { Roster } from './roster.js';

/** Shares of the quota. Status warns from the first, and an alarm is cleared only below the second. */
const NEAR_QUOTA = 0.8;
const ROOM_BELOW = 0.9;
/** etcd allocates its log in files of this size. */
const LOG_FILE_BYTES = 64e6;
const LOW_DISK = 0.1;

/** A member's database beside its limits. */
export interface SpaceUsage {
  name: string;
  sizeBytes: number;
  inUseBytes: number;
  quotaBytes: number;
  thresholdBytes: number;
  disk: { sizeBytes: number; freeBytes: number } | undefined;
}

export function usageOf(report: Report | undefined): SpaceUsage | undefined {
  const status = report?.probe.status;
  const space = report?.host.space;
  if (!status || !space) return undefined;
  return {
    name: report.name,
    sizeBytes: status.dbSizeBytes,
    inUseBytes: status.dbInUseBytes,
    quotaBytes: space.quotaBytes,
    thresholdBytes: space.defragThresholdBytes,
    disk: space.disk,
  };
}

/** Of the voters that say. */
export function usagesOf(roster: Pick<Roster, 'voters'>): SpaceUsage[] {
  return roster.voters.flatMap(({ report }) => usageOf(report) ?? []);
}

export function wasteOf({ sizeBytes, inUseBytes }: SpaceUsage): number {
  return sizeBytes - inUseBytes;
}

export function isNearQuota({
  sizeBytes,
  quotaBytes,
}: Pick<SpaceUsage, 'sizeBytes' | 'quotaBytes'>): boolean {
  return sizeBytes >= quotaBytes * NEAR_QUOTA;
}

export function hasRoom({ sizeBytes, quotaBytes }: SpaceUsage): boolean {
  return sizeBytes < quotaBytes * ROOM_BELOW;
}

/** Defragmenting writes a second copy of the live data, and etcd dies if the disk fills meanwhile. */
export function diskToDefragment(inUseBytes: number): number {
  return inUseBytes + LOG_FILE_BYTES;
}

export function diskShortage({ name, inUseBytes, disk }: SpaceUsage): string | undefined {
  const neededBytes = diskToDefragment(inUseBytes);
  if (!disk || disk.freeBytes >= neededBytes) return undefined;
  return `defragmenting ${name} needs ${prettyBytes(neededBytes)} of disk, and it has ${prettyBytes(disk.freeBytes)} free`;
}

/** One warning for the quota, from the fullest member, and one for each disk that is filling. */
export function spaceWarnings(roster: Roster): string[] {
  const usages = usagesOf(roster);
  const [fullest] = usages.filter(isNearQuota).sort((a, b) => shareOf(b) - shareOf(a));
  return [...(fullest ? [quotaWarning(fullest, roster)] : []), ...usages.filter(isDiskLow).map(diskWarning)];
}

export function fullnessOf(usage: SpaceUsage): string {
  const { name, sizeBytes, quotaBytes } = usage;
  const percent = Math.floor(shareOf(usage) * 100);
  return `${name}'s database is ${prettyBytes(sizeBytes)}, ${percent}% of its ${prettyBytes(quotaBytes)} quota`;
}

function shareOf({ sizeBytes, quotaBytes }: SpaceUsage): number {
  return sizeBytes / quotaBytes;
}

function quotaWarning(usage: SpaceUsage, { voters }: Roster): string {
  const [largest] = voters.flatMap(({ report }) => report?.host.space?.largest ?? []);
  const cause = largest
    ? `. The largest resource is ${largest.name}, with ${prettyBytes(largest.sizeBytes)}; \`etcd-manager-ctl k8s top\` shows more`
    : '';
  return `${fullnessOf(usage)}, at which etcd refuses writes; delete keys, run \`etcd-manager-ctl defrag --compact\` or raise --quota-backend-bytes${cause}`;
}

/** A tenth of a large disk may be far more than etcd could ever use. */
function isDiskLow(usage: SpaceUsage): boolean {
  const { disk, quotaBytes } = usage;
  if (!disk) return false;
  return disk.freeBytes < Math.min(disk.sizeBytes * LOW_DISK, 2 * quotaBytes) || Boolean(diskShortage(usage));
}

function diskWarning({ name, disk }: SpaceUsage): string {
  return `${name}'s disk has only ${prettyBytes(disk?.freeBytes ?? 0)} free, and etcd stops when it is full; enlarge the volume, or move what is in data-trashcan/ to another disk`;
}
