import prettyBytes from 'pretty-bytes';
import type { DaemonView } from './observation.js';
import { isDefragmenting } from './operations/defrag/state.js';
import { listOf } from './phrases.js';
import type { Report } from './report.js';
import { bareVersion } from './spec.js';

/** etcd allocates each file of its log whole, and this is their size. */
const FULL_BELOW_BYTES = 64e6;
const HANDSHAKE_FAILED = 'TLS handshake failed';

/** A few words on what a daemon's member is doing, to follow its name and a colon. */
export function conditionOf(
  { report, silence, etcdServes }: Pick<DaemonView, 'report' | 'silence' | 'etcdServes'>,
  token?: string,
): string {
  if (etcdServes) return `etcd serves, but its daemon does not answer (${silence})`;
  if (!report) return silence ? `its daemon does not answer (${silence})` : 'no daemon is known for it';
  const { disk, process, probe } = report;
  if (disk.holds === 'unknown') return disk.reason;
  if (disk.holds === 'nothing') return 'blank disk';
  if (token !== undefined && disk.token !== token) return "holds another cluster's data";
  if (disk.cloned) return 'its volume is a copy of another, so etcd is not started';
  if (disk.damage) return `its data is damaged, so etcd is not started: ${disk.damage}`;
  if (report.overtakenBy && process.phase === 'stopped')
    return `etcd is held stopped, since the store shows epoch ${report.overtakenBy}`;
  if (!probe.serving && isDefragmenting(report)) return 'defragmenting';
  if (probe.serving) return disk.quarantined ? 'serving, with clients shut out' : 'serving';
  if (probe.denied) return "etcd's auth refuses its daemon";
  if (process.removed) return 'removed from the cluster';
  if (probe.status) return probe.status.isLearner ? 'catching up' : 'running without quorum';
  // On a full disk etcd cannot even log why it ends.
  if (process.lastError && isDiskFull(report))
    return `${fullDiskOf(report)}, and etcd fails: ${process.lastError}`;
  if (process.lastError) return `etcd fails: ${process.lastError}`;
  if (isOpening(report)) return 'etcd is starting or has no quorum';
  return probe.error?.includes(HANDSHAKE_FAILED) ? probe.error : 'etcd is stopped';
}

/** etcd runs, and has neither failed nor answered. It answers only once it has read its data and found a quorum. */
export function isOpening(report: Report | undefined): boolean {
  if (report?.process.phase !== 'running' || report.process.lastError) return false;
  return !report.probe.status && !report.probe.error?.includes(HANDSHAKE_FAILED);
}

/** `etcd-a: blank disk; etcd-b: etcd is stopped`. */
export function conditionsOf(
  daemons: readonly DaemonView[],
  names: readonly string[],
  token?: string,
): string {
  return names
    .map((name) => {
      const daemon: Pick<DaemonView, 'report'> = daemons.find((each) => each.name === name) ?? {};
      const condition = conditionOf(daemon, token);
      // `serving` alone would not explain why it is waited for.
      const isBusy = condition === 'serving' && daemon.report?.busy;
      return `${name}: ${isBusy ? 'still carrying out an order' : condition}`;
    })
    .join('; ');
}

export function isDiskFull({ host }: Report): boolean {
  return (host.space?.disk?.freeBytes ?? Infinity) < FULL_BELOW_BYTES;
}

export function fullDiskOf({ host }: Report): string {
  const { freeBytes = 0, sizeBytes = 0 } = host.space?.disk ?? {};
  return `its disk is full (${prettyBytes(freeBytes)} of ${prettyBytes(sizeBytes)} free)`;
}

/** Data that was set aside may be the only copy of something, so nobody is told to delete it. */
export function roomAdvice({ name, host }: Report): string[] {
  const setAside = host.setAside?.length ? ['or move what is in data-trashcan/ there to another disk'] : [];
  return [
    `enlarge the volume of ${name}, or delete what else fills it; etcd then starts by itself`,
    ...setAside,
  ];
}

export function restartAdvice(daemons: { name: string }[]): string {
  return `start the daemon on ${listOf(daemons)}, after a SIGKILL if it is frozen; it adopts the running etcd`;
}

export function hasBinary(report: Report, version: string): boolean {
  return report.host.etcdVersions.includes(bareVersion(version));
}

export function installAdvice(version: string): string {
  return `put etcd ${bareVersion(version)} in /opt/etcd-v${bareVersion(version)}/ on each host that lacks it (--etcd-bin-dir, if set, replaces /opt)`;
}
