import type { DaemonView } from './observation.js';
import { isDefragmenting } from './operations/defrag/state.js';
import type { Report } from './report.js';
import { bareVersion } from './spec.js';

/** A few words on what a daemon's member is doing, to follow its name and a colon. */
export function conditionOf(
  { report, silence }: Pick<DaemonView, 'report' | 'silence'>,
  token?: string,
): string {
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
  if (process.lastError) return `etcd fails: ${process.lastError}`;
  if (probe.error?.includes('TLS handshake failed')) return probe.error;
  return process.phase === 'running' ? 'etcd is starting or has no quorum' : 'etcd is stopped';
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

export function hasBinary(report: Report, version: string): boolean {
  return report.host.etcdVersions.includes(bareVersion(version));
}

export function installAdvice(version: string): string {
  return `put etcd ${bareVersion(version)} in etcd-v${bareVersion(version)}/ under --etcd-bin-dir on each host that lacks it`;
}
